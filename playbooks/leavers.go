package playbooks

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"kedge/agent/reset"
	"kedge/cluster/controlplane"
	"kedge/cluster/nodes"
	"kedge/plan"
	"kedge/remote/kube"
	"kedge/spec"
)

// The refusals that --allow NAME=NODE overrules.
const (
	allowRemove = "remove"
	allowOff    = "powered-off"
)

// Leaving is what a change of the cluster's members needs to know beyond the file's hosts.
type Leaving struct {
	// Hosts has, by node, whatever answers where kedge last reached it.
	Hosts map[string]Host `json:",omitempty"`
	// Etcd has the members on the control planes, in the file or among Hosts.
	Etcd []kube.Member `json:",omitempty"`
	// Endpoint has the addresses of the endpoint's name.
	Endpoint []netip.Addr `json:",omitempty"`
}

// LeavingNeeds says where to look for Leaving.
type LeavingNeeds struct {
	Hosts    map[string]nodes.Identity
	Members  []string
	Endpoint string
}

// leaver is a node that is to go: the file no longer has it, or has a blank host in its place.
type leaver struct {
	*node
	identity  nodes.Identity
	successor *node
	// present: its own machine answers, and is in no other cluster. Nothing else is ever reset.
	present bool
	// member: etcd has it. healthy: that member works.
	member, healthy bool
}

// runs reports whether it is still a working node, which can be drained.
func (l *leaver) runs() bool { return l.present && l.Joined() && !l.Markers[reset.Marker] }

// findLeavers is nil until Leaving has been observed.
func (c *comparison) findLeavers() []*leaver {
	newcomers := where(c.newcomers(), func(n *node) bool { return !n.begun() })
	var all []*leaver
	for _, name := range c.unlisted() {
		_, managed := c.api.Nodes.Record.Nodes[name]
		switch {
		case !managed && !c.removesUnlisted(name):
		case c.opts.Partial && !c.api.Nodes.Nodes[name].IsControlPlane():
		case len(c.opts.Limit) > 0 && !slices.Contains(c.opts.Limit, name):
			c.note("%s is no longer in the file, and is left for a run without --limit.", name)
		default:
			all = append(all, c.newLeaver(name, newcomers))
		}
	}
	for _, n := range newcomers {
		if c.replaces(n, n.name) {
			all = append(all, c.newLeaver(n.name, []*node{n}))
		}
	}
	grows := !c.creating && slices.ContainsFunc(c.newcomers(), (*node).IsControlPlane)
	if len(all) == 0 && !grows {
		return nil
	}
	if c.have.Leaving == nil {
		c.needs.Leaving = c.leavingNeeds(all)
		return nil
	}
	for _, l := range all {
		c.identify(l)
	}
	// Where an earlier run has cleared the way, a successor is a newcomer like any other.
	return slices.DeleteFunc(all, func(l *leaver) bool {
		return l.successor != nil && l.successor.name == l.name && !l.registered && !l.member
	})
}

// unlisted names the Nodes and the recorded nodes that the file does not have.
func (c *comparison) unlisted() []string {
	all := map[string]bool{}
	for name := range c.api.Nodes.Nodes {
		all[name] = true
	}
	for name := range c.api.Nodes.Record.Nodes {
		all[name] = true
	}
	for _, n := range c.nodes {
		delete(all, n.name)
	}
	return slices.Sorted(maps.Keys(all))
}

func (c *comparison) refuseUnlisted(name string) {
	remedy := "Add it under controlPlane.hosts."
	if !c.api.Nodes.Nodes[name].Ready {
		remedy += " If it is dead, --allow remove=" + name + " takes it out."
	}
	c.refuse("unlisted-control-plane", name, remedy, "the cluster has this control plane, and the file does not")
}

// removesUnlisted is for a control plane that died before kedge knew it, and so can never be put in the file.
func (c *comparison) removesUnlisted(name string) bool {
	registered := c.api.Nodes.Nodes[name]
	return registered.IsControlPlane() && !registered.Ready && slices.Contains(c.allowed(allowRemove), name)
}

// replaces reports whether a host that has not joined stands where the named node did.
func (c *comparison) replaces(n *node, name string) bool {
	return c.api.Nodes.Record.Nodes[name].SSH == n.SSH ||
		slices.ContainsFunc(c.api.Nodes.Nodes[name].Addresses, func(a netip.Addr) bool { return slices.Contains(n.addresses, a) })
}

func (c *comparison) newLeaver(name string, newcomers []*node) *leaver {
	l := &leaver{node: &node{name: name}, identity: c.api.Nodes.Record.Nodes[name]}
	l.api, l.registered = c.api.Nodes.Nodes[name]
	group := l.identity.Group
	if l.api.IsControlPlane() {
		group = spec.ControlPlaneGroup
	}
	l.Node, _ = c.want.NodeOf(group)
	l.addresses, l.held = l.api.Addresses, l.api.Drained
	if i := slices.IndexFunc(newcomers, func(n *node) bool { return c.replaces(n, name) }); i >= 0 {
		l.successor = newcomers[i]
	}
	return l
}

func (c *comparison) leavingNeeds(leavers []*leaver) *LeavingNeeds {
	needs := &LeavingNeeds{Hosts: map[string]nodes.Identity{}}
	for _, l := range leavers {
		if l.successor == nil && l.identity.SSH != "" {
			needs.Hosts[l.name] = l.identity
		}
	}
	if c.stored.Kubeadm().Etcd.External == nil {
		needs.Members = names(c.servers)
	}
	if host := hostOf(c.stored.Kubeadm().ControlPlaneEndpoint); len(literal(host)) == 0 {
		needs.Endpoint = host
	}
	return needs
}

// identify holds what answered against the record, since the address may be another machine's by now.
func (c *comparison) identify(l *leaver) {
	host, asked := c.have.Leaving.Hosts[l.name]
	same := asked && host.Failure == nil && host.System.MachineID == l.identity.MachineID && host.System.ProductUUID == l.identity.ProductUUID
	// Clones share their IDs, and a machine can have joined again as another node, or another cluster.
	ours := host.Kubeadm.CA.Key == "" || host.sharesCA(c.first().observed) && cmp.Or(host.Kubelet.Node, l.name) == l.name
	l.present, l.observed = same && ours, host
	for _, member := range c.have.Leaving.Etcd {
		if slices.Contains(names(c.servers), member.Host) {
			l.member = l.member || slices.Contains(member.Peers, l.name)
		}
	}
	l.healthy = l.member && l.present && slices.ContainsFunc(c.have.Leaving.Etcd, func(m kube.Member) bool { return m.Host == l.name && m.Problem == "" })
}

func (c *comparison) checkLeavers(leavers []*leaver) {
	for _, l := range leavers {
		if l.successor != nil {
			c.refuseUnless("remove", l.name, l.name, "If the machine was wiped or replaced, allow its old node to be removed. The host then joins in its place.",
				"%s stands where this node did, and has not joined the cluster", l.successor.SSH)
			continue
		}
		if l.present && !l.hasCluster() && !l.registered && !l.member { // only kedge's record of it is left
			continue
		}
		c.refuseUnless("remove", l.name, l.name, "Put it back in the file, or allow it to be removed from the cluster.", "the node is no longer in the cluster file")
		if !l.present && (l.registered || l.member) {
			c.refusals = append(c.refusals, plan.Problem{
				Name: "may-be-running", Where: l.name, Allow: allowOff + "=" + l.name,
				Cause:  l.absence() + ", so it can be neither drained nor reset. If it is only cut off, its pods would run twice",
				Remedy: "Bring it back, or make sure that the machine is off and say so.",
			})
		}
	}
	c.checkEndpointStays(leavers)
	if i := slices.IndexFunc(leavers, func(l *leaver) bool { return l.member || l.IsControlPlane() }); i >= 0 {
		staying := slices.DeleteFunc(c.withoutMembers(c.have.Leaving.Etcd, leavers), func(m kube.Member) bool { return !slices.Contains(names(c.servers), m.Host) })
		halfJoined := slices.ContainsFunc(c.newcomers(), func(n *node) bool { return n.IsControlPlane() && n.halfJoined() })
		for _, problem := range controlplane.EtcdProblems(staying, "") {
			if problem.Name != "etcd-members" || !halfJoined {
				c.refuse("quorum", leavers[i].name, "Mend that first. A control plane that is beyond mending can be removed in the same run.",
					"removing it could cost etcd its quorum. On %s", problem.Error())
			}
		}
	}
}

func (l *leaver) absence() string {
	switch {
	case l.identity.SSH == "":
		return "kedge has never reached its host"
	case l.Failure != nil:
		return "its host cannot be used (" + l.Failure.Cause + ")"
	}
	return "what answers at " + l.identity.SSH + " is no longer this node's machine"
}

// withoutMembers is etcd as it will be once these nodes have left it.
func (c *comparison) withoutMembers(members []kube.Member, leavers []*leaver) []kube.Member {
	members = slices.Clone(members)
	for i := range members {
		members[i].Peers = slices.DeleteFunc(slices.Clone(members[i].Peers), func(peer string) bool {
			return slices.ContainsFunc(leavers, func(l *leaver) bool { return l.name == peer })
		})
	}
	return members
}

// endpointAddresses are known for a name only once Leaving is.
func (c *comparison) endpointAddresses() []netip.Addr {
	if addresses := literal(hostOf(c.stored.Kubeadm().ControlPlaneEndpoint)); len(addresses) > 0 || c.have.Leaving == nil {
		return addresses
	}
	return c.have.Leaving.Endpoint
}

// checkEndpointStays refuses to take away the address by which every node reaches the API.
func (c *comparison) checkEndpointStays(leavers []*leaver) {
	endpoint, addresses := c.stored.Kubeadm().ControlPlaneEndpoint, c.endpointAddresses()
	left := slices.Clone(addresses)
	var holders []*leaver
	for _, l := range leavers {
		before := len(left)
		left = slices.DeleteFunc(left, l.owns)
		// A public address is on no interface, and is known only as the way in.
		target := hostOf(l.identity.SSH)
		named := target != "" && target == hostOf(endpoint) && !slices.ContainsFunc(c.nodes, func(n *node) bool { return hostOf(n.SSH) == target })
		if named {
			left = nil
		}
		if (named || len(left) < before) && (l.successor == nil || !l.successor.IsControlPlane()) {
			holders = append(holders, l)
		}
	}
	for _, l := range holders {
		if len(left) > 0 {
			c.note("Take %s out of the addresses of %s.", l.name, hostOf(endpoint))
			continue
		}
		c.refuse("endpoint-host", l.name, "Keep it in the file, or replace it at the same address. An endpoint that is a name can be pointed at another control plane first.",
			"every node reaches the API at %s, which is this host", endpoint)
	}
}

// owns leaves out an address with no network of its own, as a virtual one is, which moves to another host.
func (l *leaver) owns(address netip.Addr) bool {
	return slices.Contains(l.addresses, address) ||
		l.present && address != l.Keepalived.Address() && slices.ContainsFunc(l.System.Addresses, func(p netip.Prefix) bool { return p.Addr() == address && !p.IsSingleIP() })
}

// hostOf strips an endpoint or an SSH target of its user and port.
func hostOf(target string) string {
	target = target[strings.LastIndex(target, "@")+1:]
	if len(literal(target)) == 0 && strings.Contains(target, ":") && !strings.HasSuffix(target, "]") {
		target = target[:strings.LastIndex(target, ":")]
	}
	return strings.Trim(target, "[]")
}

func literal(host string) []netip.Addr {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}
	}
	return nil
}

// noteUnmanaged reports the nodes that someone else, such as an autoscaler, looks after.
func (c *comparison) noteUnmanaged() {
	const most = 5
	var shown []string
	count := 0
	for _, name := range c.unlisted() {
		if _, managed := c.api.Nodes.Record.Nodes[name]; !managed && !c.removesUnlisted(name) {
			if count++; count <= most {
				shown = append(shown, name+" at "+c.api.Nodes.Nodes[name].Kubelet.String())
			}
		}
	}
	if count > most {
		c.note("Nodes that are not in the file are left alone: %s, and %d more.", strings.Join(shown, ", "), count-most)
	} else if count > 0 {
		c.note("Nodes that are not in the file are left alone: %s.", strings.Join(shown, ", "))
	}
}
