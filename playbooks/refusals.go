package playbooks

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"kedge/agent/containerd"
	"kedge/agent/kubeadm"
	"kedge/agent/packages"
	"kedge/agent/reset"
	"kedge/agent/system"
	"kedge/cluster/addons"
	"kedge/cluster/nodes"
	"kedge/spec"
)

// allowable has every name that --allow takes, and whether it needs a target.
func allowable() map[string]bool {
	return map[string]bool{
		"port-closed": true, "resolver": true, "leftovers": true, allowRemove: true, allowOff: true,
		"multi-minor": false, "unknown-minor": false, "old-containerd": false, "key-expired": false, "virtual-ip-taken": false,
		"stale-pods": false, "left-behind": true,
		"clock-skew": true, "unhealthy": true, "removed-api": true, "erase-edits": true,
		nodes.LosePod: true, nodes.IgnoreBudget: true, "prune": true, "addon-invalid": true, "restore": true,
		"addon-immutable": true, "addon-range": true, "addon-chart": true, "addon-busy": true,
	}
}

// allowed lists the targets that --allow gives a name.
func (c *comparison) allowed(name string) (targets []string) {
	for _, allow := range c.opts.Allow {
		if target, ok := strings.CutPrefix(allow, name+"="); ok {
			targets = append(targets, target)
		}
	}
	return targets
}

func (c *comparison) checkOptions() {
	for _, allow := range c.opts.Allow {
		name, target, _ := strings.Cut(allow, "=")
		if targeted, known := allowable()[name]; !known || targeted != (target != "") {
			c.refuse("bad-option", "--allow", "Give exactly what a refusal prints.", "no refusal is overruled by %q", allow)
		}
	}
	matches := func(n *node, limit string) bool {
		return strings.EqualFold(limit, n.Group) || strings.EqualFold(limit, n.name) || limit == n.SSH
	}
	for _, limit := range c.opts.Limit {
		if _, managed := c.api.Nodes.Record.Nodes[limit]; !managed && !slices.ContainsFunc(c.nodes, func(n *node) bool { return matches(n, limit) }) {
			c.refuse("bad-option", "--limit", "Name controlPlane, a worker group or a host.", "the cluster file has no group or host %q", limit)
		}
	}
	for _, n := range c.nodes {
		n.inScope = len(c.opts.Limit) == 0 || slices.ContainsFunc(c.opts.Limit, func(limit string) bool { return matches(n, limit) })
	}
}

// checkHosts needs no API: each host must answer, and belong to this cluster or to none.
func (c *comparison) checkHosts() {
	for _, n := range c.nodes {
		switch failure := n.Failure; {
		case failure == nil:
			c.checkMembership(n)
			continue
		case isWorker(n) && !n.inScope:
		case isWorker(n) && n.Unreachable && (n.registered || c.exists && c.have.API == nil):
			skipped := *failure
			skipped.Where, skipped.Remedy = n.name, "It is left as it is. Apply again when it is back."
			c.skipped = append(c.skipped, skipped)
		default:
			c.refusals = append(c.refusals, *failure)
		}
		n.inScope = false
	}
}

func (c *comparison) checkMembership(n *node) {
	const wipe = "Take it out of the file, or wipe it with `kubeadm reset` if that cluster no longer needs it."
	ours := n.Markers[kubeadm.InitMarker] && !c.exists || c.exists && n.sharesCA(c.first().observed)
	switch {
	case n.Markers[reset.Marker]:
		c.refuse("half-reset", n.name, "Finish that first: take it out of the file and apply, or run `kedge reset` again.", "the host's removal or reset was interrupted")
	case !c.exists && c.blocked(): // the control plane that could not be observed may have its cluster
		return
	case !c.exists && n.Joined():
		c.refuse("foreign-host", n.name, wipe, "the host is a node of a cluster whose control planes are not under controlPlane in this file")
	case !ours && (n.Joined() || c.exists && n.Kubeadm.CA.Key != ""):
		c.refuse("foreign-host", n.name, wipe, "the host belongs to another cluster: its CA is not that of %s", c.first().name)
	case n.Joined() && n.IsControlPlane() != n.Kubeadm.IsControlPlane():
		c.refuse("cannot-change", n.Field, "Move it back in the file.", "%s cannot change between control plane and worker", n.name)
	default:
		return
	}
	n.inScope = false
}

// checkNodes holds each host against the cluster and the others.
func (c *comparison) checkNodes() {
	byName, byAddress := map[string]*node{}, map[netip.Addr]*node{}
	for _, n := range c.checkMachines() {
		if other := byName[n.name]; other != nil {
			c.refuse("duplicate-name", n.Field, "Give one of them a `name`, or list the machine once.", "%s and %s would both be named %s", other.SSH, n.SSH, n.name)
			continue
		}
		byName[n.name] = n
		for _, address := range n.addresses {
			if other := byAddress[address]; other != nil {
				c.refuse("duplicate-address", n.Field, "Give each its `addresses` on the network that the nodes share.", "%s and %s would both use %s", other.name, n.name, address)
			}
			byAddress[address] = n
		}
		if n.inScope {
			c.checkNode(n)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.api.Nodes.Nodes)) {
		_, managed := c.api.Nodes.Record.Nodes[name]
		if byName[name] == nil && !managed && c.api.Nodes.Nodes[name].IsControlPlane() && !c.removesUnlisted(name) {
			c.refuseUnlisted(name)
		}
	}
	c.checkCluster()
}

func (c *comparison) checkNode(n *node) {
	if unsupported := system.Refusals(n.name, c.wantSystem(n), n.System); len(unsupported) > 0 {
		c.refusals = append(c.refusals, unsupported...)
		return
	}
	c.refusals = append(c.refusals, packages.Refusals(n.name, c.wantPackages(n), n.Packages)...)
	c.refusals = append(c.refusals, containerd.Refusals(n.name, c.wantContainerd(n), n.Containerd)...)
	if n.Joined() {
		c.checkJoined(n)
	} else {
		c.checkNewcomer(n)
	}
}

func (c *comparison) checkJoined(n *node) {
	const replace = "Put the node's own back in the file, or replace the node."
	switch {
	case n.Name != "" && n.Name != n.name:
		c.refuse("cannot-change", n.Field+".name", replace, "the node is named %s, and cannot become %s", n.name, n.Name)
	case !n.registered:
		c.refuse("not-registered", n.name, "Restart its kubelet, which then registers, or wipe it with `kubeadm reset`.", "the host has joined, but the cluster has no Node of that name")
	case slices.ContainsFunc(n.Addresses, func(a netip.Addr) bool { return !slices.Contains(n.addresses, a) }):
		c.refuse("cannot-change", n.Field+".addresses", replace, "%s uses %v, and cannot move to %v", n.name, n.addresses, n.Addresses)
	case n.installed.IsZero() && !n.open:
		c.refuse("not-packaged", n.name, "Install the kubelet, kubeadm and kubectl packages at the node's version.", "its kubelet does not come from an apt package")
	case c.want.Kubernetes.Less(n.kubelet) && !c.want.Kubernetes.Less(newer(c.stored.Version(), n.server)):
		c.refuse("downgrade", n.name, "Ask for that version, or replace the node.", "its kubelet is at %s, and the file asks for %s", n.kubelet, c.want.Kubernetes)
	}
}

func (c *comparison) checkNewcomer(n *node) {
	if faults := validation.IsDNS1123Subdomain(n.name); len(faults) > 0 {
		c.refuse("bad-name", n.Field, "Give the host a `name`.", "its hostname %q cannot be a node's name", n.name)
	}
	if n.registered && !n.Markers[kubeadm.JoinMarker] && !c.replaces(n, n.name) {
		c.refuse("name-taken", n.Field, "Give the host another `name`, or remove that node in an apply of its own first.",
			"the cluster already has a node %s, at another address", n.name)
	}
	if c.exists && n.IsControlPlane() && c.final.Endpoint() == "" {
		c.refuse("no-endpoint", n.Field, "Set `endpoint` to a balancer or a name that leads to the present control plane. kedge moves the nodes to it first.",
			"the cluster was made without a controlPlaneEndpoint, and so cannot take a second control plane")
	}
	c.checkLinks(n)
	for _, address := range n.Addresses {
		if !n.has(address) {
			c.refuse("bad-address", n.Field+".addresses", "Give an address of one of its own interfaces.", "%s does not have the address %s", n.name, address)
		}
	}
	for _, prefix := range slices.Concat(c.pods, c.services) {
		if !slices.ContainsFunc(n.addresses, func(a netip.Addr) bool { return a.Is4() == prefix.Addr().Is4() }) {
			c.refuse("bad-address", n.Field, "Give the host one, or take that family out of `network`.", "%s has no address of the same family as %s", n.name, prefix)
			break
		}
		for _, own := range n.System.Addresses {
			if prefix.Overlaps(own.Masked()) {
				c.refuse("range-overlap", "network", "Choose a range that no host's network uses.", "%s overlaps the hosts' own network %s", prefix, own.Masked())
			}
		}
	}
}

func (c *comparison) checkCluster() {
	for _, prefix := range c.pods {
		if i := slices.IndexFunc(c.services, prefix.Overlaps); i >= 0 && !c.exists {
			c.refuse("range-overlap", "network", "Set both network.pods and network.services, apart.", "the pod range %s overlaps the service range %s", prefix, c.services[i])
		}
	}
	if !c.exists {
		c.checkFamilies()
	}
	c.checkWantedCA()
	c.checkExternalEtcd()
	c.checkInputs()
	_, installed := c.api.Addons.Records[addons.FlannelName]
	switch {
	case c.want.Network.Plugin == addons.FlannelName && !c.creating && !installed && c.anyReady():
		c.refuse("cannot-change", "network.plugin", "Leave network.plugin out.", "the cluster already has another pod network")
	case c.want.Network.Plugin == "" && !c.exists:
		if i := slices.IndexFunc(c.have.Addons, addons.Addon.IsNetwork); i >= 0 {
			c.refuse("two-networks", "network.plugin", "Set it to none, or to flannel if the addon only adds to a network.",
				"the addon %s installs a network plugin, and by default so would kedge", c.have.Addons[i].Name)
		}
	}
}

// clockTolerance is well inside the five minutes by which kubeadm backdates certificates.
const clockTolerance = time.Minute

func (c *comparison) checkClocks(hosts []*node) {
	reference := c.first()
	for _, n := range hosts {
		offset, way := n.System.ClockOffset-reference.System.ClockOffset, "ahead of"
		if offset < 0 {
			way = "behind"
		}
		if offset.Abs() > clockTolerance {
			c.refuseUnless("clock-skew", n.name, n.name, "Turn on time synchronisation there.", "its clock is %s %s that of %s", offset.Abs().Round(time.Second), way, reference.name)
		}
	}
}

func (c *comparison) checkSkew(target spec.Version) {
	moved := map[string]spec.Version{}
	for _, n := range c.scope() {
		moved[n.name] = n.kubelet
	}
	for _, name := range slices.Sorted(maps.Keys(c.api.Nodes.Nodes)) {
		if _, follows := moved[name]; !follows && c.api.Nodes.Nodes[name].Kubelet.Minor+kubeletSkew < target.Minor {
			c.refuse("skew", name, "Upgrade or remove that node first.", "its kubelet stays at %s in this run, more than %d minors behind %s",
				c.api.Nodes.Nodes[name].Kubelet, kubeletSkew, target)
		}
	}
}
