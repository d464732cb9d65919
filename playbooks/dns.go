package playbooks

import (
	"slices"

	"kedge/cluster/dns"
	"kedge/cluster/settings"
	"kedge/plan"
)

// dnsGate holds cluster DNS, after a node's restart, to no more than it did before.
func (c *comparison) dnsGate(n *node) []plan.Gate {
	switch {
	case c.health().Resolves[n.name] && c.dnsCrossesNodes():
		return []plan.Gate{c.dnsQuery()}
	case c.api.DNS.Ready:
		return []plan.Gate{dns.Available{}}
	}
	return nil
}

// dnsCrossesNodes reports whether an answer on a node can be expected wherever drains move the replicas.
// Some networks and policies let a host reach only its own pods.
func (c *comparison) dnsCrossesNodes() bool {
	for name, resolves := range c.health().Resolves {
		if resolves && !slices.Contains(c.health().Resolvers, name) {
			return true
		}
	}
	return len(c.api.Nodes.Nodes) == 1
}

func (c *comparison) dnsQuery() dns.Query { return DNSQuery(c.stored) }

// DNSQuery asks the server that pods are given.
func DNSQuery(stored settings.Documents) dns.Query {
	query := dns.Query{}
	query.Domain, _ = stored.Kubelet["clusterDomain"].(string)
	if servers, _ := stored.Kubelet["clusterDNS"].([]any); len(servers) > 0 {
		query.Server, _ = servers[0].(string)
	}
	return query
}
