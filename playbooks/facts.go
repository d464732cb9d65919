// Package playbooks decides what an apply does, in what order, and when it refuses. It does no I/O.
package playbooks

import (
	"net/netip"
	"slices"
	"time"

	"kedge/agent/containerd"
	"kedge/agent/keepalived"
	"kedge/agent/kubeadm"
	"kedge/agent/kubelet"
	"kedge/agent/network"
	"kedge/agent/packages"
	"kedge/agent/system"
	"kedge/cluster/access"
	"kedge/cluster/addons"
	"kedge/cluster/certs"
	"kedge/cluster/controlplane"
	"kedge/cluster/dns"
	"kedge/cluster/encryption"
	"kedge/cluster/nodes"
	"kedge/cluster/settings"
	"kedge/cluster/users"
	"kedge/plan"
	"kedge/remote/kube"
	"kedge/spec"
)

// Facts is everything that was observed.
type Facts struct {
	Now time.Time
	// Assumed says that nothing was observed: these are the hosts that Offline makes up.
	Assumed bool `json:",omitempty"`
	// Hosts is in the order of the cluster file's Nodes.
	Hosts []Host
	// API is nil where there is no cluster, or where it does not answer, and then APIError says why.
	API      *API   `json:",omitempty"`
	APIError string `json:",omitempty"`

	// Addons are the cluster file's, loaded.
	Addons        []addons.Addon `json:"-"`
	AddonProblems []plan.Problem `json:",omitempty"`

	// These are dear, and are observed only when a plan Needs them. Indexes is by minor, such as "1.32".
	Indexes map[string]packages.Index `json:",omitempty"`
	Health  *Health                   `json:",omitempty"`
	// Vitals are observed for a diagnosis alone.
	Vitals *Vitals `json:",omitempty"`
	// Network is by node, and only for a plan that joins a host.
	Network map[string]network.Facts `json:",omitempty"`
	Leaving *Leaving                 `json:",omitempty"`
	// Recovery is observed in place of the API, for a restore.
	Recovery *Recovery `json:",omitempty"`
	// Pods are those that hold the cluster's CA, and are only for its rotation.
	Pods []certs.Pod `json:",omitempty"`
}

// Host is one machine's facts.
type Host struct {
	// Failure is why the host could not be observed. With Unreachable, it did not answer at all.
	Failure     *plan.Problem `json:",omitempty"`
	Unreachable bool          `json:",omitempty"`

	// Reached is the host's own end of the SSH connection.
	Reached    netip.Addr `json:",omitzero"`
	System     system.Facts
	Packages   packages.Facts
	Containerd containerd.Facts
	Kubeadm    kubeadm.Facts
	Kubelet    kubelet.Facts
	Keepalived keepalived.Facts        `json:",omitzero"`
	Markers    plan.Markers            `json:",omitempty"`
	Operation  *controlplane.Operation `json:",omitempty"`
	// Encryption has the keys in the file that its API server is given.
	Encryption encryption.Config `json:",omitempty"`
	// StaleCopy says that ~/.kube/config has an older copy of admin.conf's credential.
	StaleCopy bool `json:",omitempty"`

	Certificates certs.Facts `json:",omitzero"`
}

// Joined reports whether kubeadm has finished making the host a node.
func (h Host) Joined() bool {
	return (h.Kubelet.Joined || h.Kubeadm.IsControlPlane()) && !h.Markers[kubeadm.InitMarker] && !h.Markers[kubeadm.JoinMarker]
}

// Restarting reports whether a restart was begun on the host, and has not passed its gate.
func (h Host) Restarting() bool { return h.Markers[kubelet.TurnMarker] }

// Serves reports whether the host is one of a cluster's control planes.
func (h Host) Serves() bool { return h.Joined() && h.Kubeadm.IsControlPlane() }

// Creating reports whether there is no cluster yet, or its creation was cut short.
func (f Facts) Creating() bool {
	return !slices.ContainsFunc(f.Hosts, Host.Serves) || slices.ContainsFunc(f.Hosts, func(h Host) bool { return h.Markers[createMarker] })
}

// API is the facts that come from the cluster.
type API struct {
	Binding  access.Binding `json:",omitempty"`
	Settings settings.Facts
	Nodes    nodes.Facts
	DNS      dns.Facts
	Addons   addons.Facts

	Users users.Facts `json:",omitzero"`
	// Requests are the pending ones for kubelets' serving certificates.
	Requests []certs.Request `json:",omitempty"`
}

// Health is how the cluster stands before anything is restarted.
type Health struct {
	Etcd []kube.Member
	// Unready says, by control plane, why its API server is not ready.
	Unready    map[string]string              `json:",omitempty"`
	Edits      map[string][]controlplane.Edit `json:",omitempty"`
	Deprecated []controlplane.DeprecatedAPI   `json:",omitempty"`
	Workloads  nodes.Workloads
	Scratch    map[string]kubeadm.Scratch `json:",omitempty"`
	// Differences has, for each control plane that was compared with a Preview, how it differs from that.
	Differences map[string][]controlplane.Difference `json:",omitempty"`
	// Resolves has the nodes on which cluster DNS answers, and Resolvers those that run its replicas.
	Resolves  map[string]bool `json:",omitempty"`
	Resolvers []string        `json:",omitempty"`
}

// Needs is the further facts without which a plan must not run.
type Needs struct {
	Indexes []packages.Release
	Health  *HealthNeeds
	Network map[string]network.Questions
	Leaving *LeavingNeeds
	Pods    bool
}

// HealthNeeds says where to look for Health.
type HealthNeeds struct {
	ControlPlanes []string
	// Compare has the control planes whose manifests are to be compared with what Kubeadm renders.
	Compare []kubeadm.Node
	Kubeadm kubeadm.Program
	Preview *Preview
	// Deprecated asks for the API servers' metrics.
	Deprecated bool
	// Restarted has the nodes on which to try DNS.
	Restarted []string
	DNS       dns.Query
}

// Preview is how to render the static pods that the cluster file asks for.
type Preview struct {
	Kubeadm kubeadm.Program
	Patches map[string]string
}

// Met reports whether nothing more is needed.
func (n Needs) Met() bool {
	return len(n.Indexes) == 0 && n.Health == nil && n.Network == nil && n.Leaving == nil && !n.Pods
}

// A Playbook plans one command's work. Apply is one.
type Playbook func(want spec.Cluster, have Facts, opts Options) Result

// Options are the operator's choices for one run.
type Options struct {
	Allow []string
	Limit []string
	// Hops fixes the patch of each minor on the way, as a saved plan does.
	Hops []spec.Version
	Who  string
	// Partial says that the file lacks workers whose addresses are not known yet. No worker is then taken to have left it.
	Partial bool
}

// Result is a plan and what it was made on.
type Result struct {
	plan.Plan
	// From is the cluster's version, or zero if there is no cluster.
	From spec.Version
	Hops []spec.Version
	// Names has each host's name in the plan, in the order of Facts.Hosts.
	Names []string
	Needs Needs
	// ByHand has the edits on hosts that the plan only notes.
	ByHand []Change
}
