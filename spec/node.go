package spec

// ControlPlaneGroup is the name that the control planes go by among the groups.
const ControlPlaneGroup = "controlPlane"

// Node is a host with all that its group and the top of the file say of it.
type Node struct {
	Host // Labels has the group's labels too
	// Settings is the group's over the top's, with defaults filled in. Kubelet
	// alone is only the group's own, since the top's is stored for the whole cluster.
	Settings
	Field  string // such as workers[0].hosts[2]
	Group  string
	Taints []Taint
}

// IsControlPlane reports whether the node runs etcd and the API.
func (n Node) IsControlPlane() bool { return n.Group == ControlPlaneGroup }
