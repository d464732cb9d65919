package spec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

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

	Annotations map[string]string
}

// IsControlPlane reports whether the node runs etcd and the API.
func (n Node) IsControlPlane() bool { return n.Group == ControlPlaneGroup }

// SSHHost is the ssh string without its user and port.
func (h Host) SSHHost() string {
	host, _, _ := splitHostPort(strings.TrimPrefix(h.SSH[strings.LastIndex(h.SSH, "@")+1:], "ssh://"), "22")
	return host
}

// Nodes lists the control planes, then each group of workers, in the file's order.
// The nodes of a group share their Settings' maps and slices: treat them as read-only.
func (c Cluster) Nodes() []Node {
	if c.VirtualIP.IsValid() {
		c.ControlPlane.OS.Packages = slices.Concat(c.ControlPlane.OS.Packages, virtualIPPackages())
	}
	nodes := c.ControlPlane.nodes(ControlPlaneGroup, "controlPlane", c.Settings)
	for i, workers := range c.Workers {
		nodes = append(nodes, workers.nodes(workers.Name, fmt.Sprintf("workers[%d]", i), c.Settings)...)
	}
	return nodes
}

// NodeOf is any node of a group, with no host. If the file has no such group, it has the top's settings alone.
func (c Cluster) NodeOf(group string) (node Node, found bool) {
	of := Group{}
	if i := slices.IndexFunc(c.Workers, func(w Workers) bool { return strings.EqualFold(w.Name, group) }); i >= 0 {
		of, group, found = c.Workers[i].Group, c.Workers[i].Name, true
	} else if group == ControlPlaneGroup {
		of, found = c.ControlPlane.Group, true
	}
	of.Hosts = []Host{{}}
	return of.nodes(group, group, c.Settings)[0], found
}

func (g Group) nodes(name, field string, top Settings) []Node {
	settings := g.over(top)
	nodes := make([]Node, len(g.Hosts))
	for i, host := range g.Hosts {
		host.Labels = mergeMaps(g.Labels, host.Labels)
		nodes[i] = Node{Host: host, Settings: settings, Field: fmt.Sprintf("%s.hosts[%d]", field, i), Group: name, Taints: g.Taints, Annotations: g.Annotations}
	}
	return nodes
}

func (s Settings) over(top Settings) Settings {
	return Settings{
		Kubelet:     s.Kubelet,
		KubeletArgs: mergeMaps(top.KubeletArgs, s.KubeletArgs),
		OS: OS{
			Sysctl:   mergeMaps(top.OS.Sysctl, s.OS.Sysctl),
			Modules:  mergeLists(top.OS.Modules, s.OS.Modules, itself),
			Packages: mergeLists(top.OS.Packages, s.OS.Packages, itself),
			Services: mergeLists(top.OS.Services, s.OS.Services, itself),
			Files:    mergeLists(top.OS.Files, s.OS.Files, func(f File) string { return f.Path }),
			Swap:     cmp.Or(s.OS.Swap, top.OS.Swap, "disable"),
		},
		Drain: Drain{
			Timeout:  cmp.Or(s.Drain.Timeout, top.Drain.Timeout, 10*time.Minute),
			EmptyDir: cmp.Or(s.Drain.EmptyDir, top.Drain.EmptyDir, "delete"),
		},
		Hooks: Hooks{
			BeforeDrain: mergeLists(top.Hooks.BeforeDrain, s.Hooks.BeforeDrain, Hook.command),
			Ready:       mergeLists(top.Hooks.Ready, s.Hooks.Ready, Hook.command),
		},
	}
}

func (h Hook) command() [2]string { return [2]string{h.Run, h.Local} }

func itself(name string) string { return name }

func mergeMaps(under, over map[string]string) map[string]string {
	if len(under)+len(over) == 0 {
		return nil
	}
	merged := make(map[string]string, len(under)+len(over))
	maps.Copy(merged, under)
	maps.Copy(merged, over)
	return merged
}

// mergeLists appends over to under. An entry that repeats an earlier one takes its place.
func mergeLists[T any, ID comparable](under, over []T, identify func(T) ID) []T {
	var merged []T
	places := map[ID]int{}
	for _, entry := range slices.Concat(under, over) {
		if i, ok := places[identify(entry)]; ok {
			merged[i] = entry
			continue
		}
		places[identify(entry)] = len(merged)
		merged = append(merged, entry)
	}
	return merged
}

// Window is how many of the group's hosts may be out of service at once. A percentage rounds down, to at least 1.
func (w Workers) Window() int {
	digits, isPercentage := strings.CutSuffix(w.MaxUnavailable, "%")
	n, _ := strconv.Atoi(digits) // 0 when it is left out
	if isPercentage {
		n = n * len(w.Hosts) / 100
	}
	return max(n, 1)
}
