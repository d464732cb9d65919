package playbooks

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"

	"kedge/agent/kubeadm"
	"kedge/agent/kubelet"
	"kedge/cluster/certs"
	"kedge/cluster/controlplane"
	"kedge/cluster/nodes"
	"kedge/cluster/settings"
	"kedge/spec"
)

// node is one host of the cluster file, with its facts and how it will stand at this point of the plan.
type node struct {
	spec.Node
	observed
	name      string
	addresses []netip.Addr
	// api is its Node, if registered.
	api        nodes.Node
	registered bool
	// inScope: it was observed, and --limit does not leave it out.
	inScope bool

	server, etcd, kubelet spec.Version
	// installed is the kubelet's package.
	installed spec.Version
	// open: a restart was begun and has not passed its gate.
	open bool
	// held: kedge has it cordoned. hooksDue: its `ready` hooks have not passed since its restart.
	held, hooksDue bool
	// podsStale and kubeletStale: what runs was made from an older configuration.
	podsStale, kubeletStale bool
	// podsHoldOld and kubeletHoldsOld: their certificates have been renewed since they started.
	podsHoldOld, kubeletHoldsOld bool
	// outdated names the components that must restart, where that is known more closely than podsStale says.
	// rereads are the files of theirs that wait for the turn, and drift shows the edits by hand that it undoes.
	outdated, rereads []string
	drift             string
	// replaced names the components whose manifests the plan replaces.
	replaced []string
	// running is the kubelet's facts, with the drop-in as it will be.
	running kubelet.Facts
	// applyDue and proxyStale: it holds the marker of that work for the whole cluster.
	applyDue, proxyStale bool

	// The plan downloads packages to it, rewrites its kubelet's files, or drops its dead flags.
	fetches, rewritten, swept bool
	// driver and runtimeDriver are the cgroup drivers that a planned turn gives the kubelet and containerd.
	driver, runtimeDriver string
	// keepalivedRead: the plan has keepalived read its files.
	keepalivedRead bool
	// downloads counts the releases that it has yet to fetch.
	downloads int
}

// midTurn reports whether an interrupted run left some of the node's turn undone.
func (n *node) midTurn() bool { return n.open || n.held || n.hooksDue }

// machine is what the record of managed nodes says of it.
func (n *node) machine() nodes.Identity {
	return nodes.Identity{SSH: n.SSH, MachineID: n.System.MachineID, ProductUUID: n.System.ProductUUID, HostKey: n.HostKey, Group: n.Group}
}

// observed gives Host a second name, as spec.Node has a Host too.
type observed = Host

func newNodes(want spec.Cluster, have Facts) []*node {
	var api nodes.Facts
	if have.API != nil {
		api = have.API.Nodes
	}
	var all []*node
	known := knownAs(api)
	for i, wanted := range want.Nodes() {
		host := have.Hosts[i]
		n := &node{Node: wanted, observed: host, name: nameOf(wanted, host, known)}
		n.api, n.registered = api.Nodes[n.name]
		n.server, n.etcd = host.Kubeadm.Pods[kubeadm.APIServer].Version, host.Kubeadm.Pods[kubeadm.Etcd].Version
		n.kubelet, n.installed = n.api.Kubelet, host.Packages.Version("kubelet")
		n.open, n.held, n.hooksDue = host.Restarting(), n.api.Drained, host.Markers[nodes.HooksMarker]
		n.podsStale, n.kubeletStale = host.Markers[controlplane.ConfigMarker], host.Markers[kubelet.ConfigMarker]
		n.applyDue, n.proxyStale = host.Markers[applyMarker], host.Markers[settings.ProxyMarker]
		// kubeadm replaces the scheduler last, and a power loss can stop it short of that.
		n.podsStale = n.podsStale || host.Operation != nil && host.Kubeadm.Pods[kubeadm.Scheduler].Version.Less(n.server)
		n.podsHoldOld, n.kubeletHoldsOld = host.Markers[certs.PodsMarker], host.Markers[certs.KubeletMarker]
		n.running = host.Kubelet
		all = append(all, n)
	}
	return all
}

// Name is a host's name in plans, which is its Node's.
func Name(wanted spec.Node, host Host) string {
	if host.Joined() && host.Kubelet.Node != "" {
		return host.Kubelet.Node
	}
	return cmp.Or(wanted.Name, strings.ToLower(host.System.Hostname), wanted.SSH)
}

// nameOf also finds the Node of a host that does not answer.
func nameOf(wanted spec.Node, host Host, known map[string]string) string {
	if host.Failure == nil || wanted.Name != "" {
		return Name(wanted, host)
	}
	target := wanted.SSH[strings.LastIndex(wanted.SSH, "@")+1:]
	return cmp.Or(known[wanted.SSH], known[target], wanted.SSH)
}

// knownAs has each Node's name under its addresses, that name, and the SSH target that kedge last used. The later wins.
func knownAs(api nodes.Facts) map[string]string {
	known := map[string]string{}
	for name, registered := range api.Nodes {
		for _, address := range registered.Addresses {
			known[address.String()] = name
		}
	}
	for name := range api.Nodes {
		known[name] = name
	}
	for name, identity := range api.Record.Nodes {
		known[identity.SSH] = name
	}
	return known
}

// chooseAddresses takes one address for each family of the cluster's ranges:
// the file's, else the one that SSH reached, else the default route's.
// One that other hosts have too, as behind a hypervisor's NAT, comes last.
func (n *node) chooseAddresses(ranges []netip.Prefix, shared func(netip.Addr) bool) {
	if n.Joined() {
		n.addresses = n.api.Addresses
		return
	}
	candidates := slices.Clone(n.Addresses)
	if len(candidates) == 0 {
		if n.has(n.Reached) {
			candidates = append(candidates, n.Reached)
		}
		candidates = append(candidates, n.System.DefaultRoute...)
		for _, prefix := range n.System.Addresses {
			candidates = append(candidates, prefix.Addr())
		}
		prefer := func(better func(netip.Addr) bool) {
			candidates = append(slices.DeleteFunc(slices.Clone(candidates), func(a netip.Addr) bool { return !better(a) }), candidates...)
		}
		prefer(func(a netip.Addr) bool { return !shared(a) })
		// Both families are best taken from one interface.
		prefer(func(a netip.Addr) bool { return !shared(a) && n.System.Links[a] == n.System.Links[candidates[0]] })
	}
	for _, prefix := range ranges {
		sameFamily := func(a netip.Addr) bool { return a.Is4() == prefix.Addr().Is4() }
		if i := slices.IndexFunc(candidates, sameFamily); i >= 0 && !slices.ContainsFunc(n.addresses, sameFamily) {
			n.addresses = append(n.addresses, candidates[i])
		}
	}
}

func (n *node) has(address netip.Addr) bool {
	return slices.ContainsFunc(n.System.Addresses, func(p netip.Prefix) bool { return p.Addr() == address })
}

// endpoint is where its API server listens, and is zero for a worker.
func (n *node) endpoint() netip.AddrPort {
	switch {
	case !n.IsControlPlane() || !n.Kubeadm.Endpoint.IsValid() && len(n.addresses) == 0:
		return netip.AddrPort{}
	case n.Joined() && n.Kubeadm.Endpoint.IsValid():
		return n.Kubeadm.Endpoint
	}
	return netip.AddrPortFrom(n.addresses[0], kubeadm.DefaultPort)
}

func (c *comparison) registration(n *node) kubeadm.Node {
	taints := n.Taints
	// With no workers the control planes run the pods.
	if taints == nil && n.IsControlPlane() && !c.nodes[len(c.nodes)-1].IsControlPlane() {
		taints = []spec.Taint{{Key: nodes.ControlPlaneRole, Effect: "NoSchedule"}}
	}
	return kubeadm.Node{
		Name: n.name, Addresses: n.addresses, Endpoint: n.endpoint(),
		Taints: nodes.Taints(taints), IgnorePreflight: c.want.Kubeadm.IgnorePreflightErrors,
	}
}

// patches are the files that kubeadm is given on this node, a group's kubelet settings among them.
func (c *comparison) patches(n *node) map[string]string {
	files := c.resolverPatches(n)
	for name, data := range c.want.Kubeadm.PatchFiles {
		if n.IsControlPlane() || isKubeletPatch(name) {
			files[name] = string(data)
		}
	}
	if len(n.Node.Kubelet) > 0 {
		data, _ := json.MarshalIndent(n.Node.Kubelet, "", "  ") // it came from JSON
		files[kubeadm.GroupPatch] = string(data) + "\n"
	}
	return files
}

func isKubeletPatch(name string) bool { return strings.HasPrefix(name, kubeadm.KubeletTarget) }

func names(nodes []*node) []string {
	list := make([]string, len(nodes))
	for i, n := range nodes {
		list[i] = n.name
	}
	return list
}

func where(nodes []*node, keep func(*node) bool) []*node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return !keep(n) })
}
