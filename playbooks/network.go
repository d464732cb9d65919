package playbooks

import (
	"net/netip"
	"slices"
	"strings"

	"kedge/cluster/settings"
	"kedge/plan"
	"kedge/spec"
)

// checkNetwork holds the hosts that are to join against the network that they will share.
func (c *comparison) checkNetwork() {
	newcomers := where(c.scope(), func(n *node) bool { return !n.Joined() })
	// Without a name and an address of its own for each host, the answers would be about the wrong ones.
	muddled := slices.ContainsFunc(c.refusals, func(p plan.Problem) bool {
		return slices.Contains([]string{"same-machine", "duplicate-name", "duplicate-address", "bad-address", "unsupported-os"}, p.Name)
	})
	switch {
	case len(newcomers) == 0 || muddled:
	case c.have.Network == nil:
		c.needs.Network = c.networkQuestions(newcomers)
	default:
		c.checkPorts(newcomers)
		runsDNS := !c.final.Kubeadm().DNS.Disabled
		for _, n := range newcomers {
			if runsDNS {
				c.checkResolver(n)
			}
			c.checkLeftovers(n)
		}
	}
}

func (c *comparison) checkLeftovers(n *node) {
	left := slices.DeleteFunc(slices.Clone(c.have.Network[n.name].Leftovers), func(path string) bool {
		return slices.ContainsFunc(n.OS.Files, func(f spec.File) bool { return f.Path == path })
	})
	if len(left) > 0 && !n.begun() {
		c.refuseUnless("leftovers", n.name, n.name, "If that cluster is gone, remove them: paths with `rm -r`, and interfaces with `ip link delete`.",
			"an earlier cluster has left %s", strings.Join(left, ", "))
	}
}

// checkMachines finds entries that are one machine, which it then leaves out, and machines that are clones.
func (c *comparison) checkMachines() (distinct []*node) {
	byID, byMachine := map[string][]*node{}, map[string]*node{}
	for _, n := range c.nodes {
		id, machine := n.System.MachineID, n.System.Machine()
		if first := byMachine[machine]; first != nil && machine != "" {
			c.refuse("same-machine", n.Field, "List it once.", "%s and %s are one machine", first.SSH, n.SSH)
			continue
		}
		byMachine[machine], byID[id], distinct = n, append(byID[id], n), append(distinct, n)
	}
	for _, n := range distinct {
		clones := byID[n.System.MachineID]
		if n.System.MachineID != "" && len(clones) > 1 && n == clones[0] && slices.ContainsFunc(clones, func(n *node) bool { return !n.Joined() }) {
			c.note("%s and %s have the same /etc/machine-id, from which DHCP leases and MAC addresses are derived. On all but one, run "+
				"`rm -f /etc/machine-id /var/lib/dbus/machine-id; systemd-machine-id-setup` and reboot.", n.name, abridge(names(clones[1:])))
		}
	}
	return distinct
}

// assignAddresses gives each node its addresses, having counted how many hosts have each.
func (c *comparison) assignAddresses() {
	holders := map[netip.Addr]int{}
	for _, n := range c.nodes {
		for _, prefix := range n.System.Addresses {
			holders[prefix.Addr()]++
		}
	}
	for _, n := range c.nodes {
		n.chooseAddresses(slices.Concat(c.services, c.pods), func(a netip.Addr) bool { return holders[a] > 1 })
	}
}

// defaultFamily makes a new cluster IPv6 only, where the file names no range and its first host has no IPv4.
func (c *comparison) defaultFamily() {
	own := c.first().System.Addresses
	if len(c.want.Network.Pods)+len(c.want.Network.Services) == 0 && len(own) > 0 && !slices.ContainsFunc(own, is4) {
		c.want.Network.Pods = []netip.Prefix{netip.MustParsePrefix(settings.DefaultPods6)}
	}
}

func is4(prefix netip.Prefix) bool { return prefix.Addr().Is4() }

// checkFamilies is for a new cluster, whose ranges cannot change later.
func (c *comparison) checkFamilies() {
	if !slices.EqualFunc(c.pods, c.services, func(a, b netip.Prefix) bool { return is4(a) == is4(b) }) {
		c.refuse("range-family", "network", "Give both the same families in the same order, or leave one out.",
			"the pod ranges %v and the service ranges %v differ in their families", c.pods, c.services)
	}
	endpoint, _ := netip.ParseAddrPort(c.sharedEndpoint())
	for _, prefix := range slices.Concat(c.pods, c.services) {
		if prefix.Contains(endpoint.Addr()) {
			c.refuse("range-overlap", "network", "Choose a range that no host's network uses.", "%s holds the endpoint %s", prefix, endpoint)
		}
	}
}

// checkLinks is for flannel, which carries both families over one interface.
func (c *comparison) checkLinks(n *node) {
	if links := n.System.Links; len(c.network) > 0 && len(n.addresses) == 2 && links[n.addresses[0]] != links[n.addresses[1]] &&
		n.has(n.addresses[0]) && n.has(n.addresses[1]) {
		c.refuse("bad-address", n.Field, "Give it `addresses` on one interface, or use another network plugin.", "%s has %s on %s and %s on %s, and flannel needs both on one interface",
			n.name, n.addresses[0], links[n.addresses[0]], n.addresses[1], links[n.addresses[1]])
	}
}
