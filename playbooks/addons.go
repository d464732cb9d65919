package playbooks

import (
	"slices"

	"kedge/cluster/addons"
	"kedge/cluster/dns"
	"kedge/plan"
)

// beforeKubeadm precedes a hop's first run of kubeadm's upgrade.
func (r roll) beforeKubeadm() []plan.Stage {
	if !r.hop.moves || !r.api.DNS.Customised {
		return nil
	}
	r.api.DNS.Guarded = true
	return []plan.Stage{forCluster("Keep the Corefile", dns.Guard(r.hop.id("corefile")))}
}

// afterKubeadm follows its last, which has rewritten CoreDNS and kube-proxy.
func (r roll) afterKubeadm() []plan.Stage {
	if !r.hop.moves {
		return nil
	}
	var steps []plan.Step
	if r.api.DNS.Guarded {
		steps, r.api.DNS.Guarded = append(steps, dns.Unguard(r.hop.id("corefile-kept"))), false
	}
	for _, step := range r.addons.Again {
		step.ID = r.hop.id(step.ID)
		steps = append(steps, step)
	}
	return []plan.Stage{forCluster("Keep what is customised in CoreDNS and kube-proxy", steps...)}
}

// tendDNS clears up after an upgrade that stopped short of afterKubeadm, and spreads CoreDNS over nodes that have
// joined or been drained. Replicas that share a node are no drift, since the scheduler may have had no choice.
// Spreading sooner gains nothing: in its first 10 s, a kubelet puts off a new pod's probes by up to as long again.
func tendDNS(c *comparison) []plan.Stage {
	var stages []plan.Stage
	if c.api.DNS.Guarded {
		stages = append(stages, forCluster("Clear up the Corefile", dns.Unguard(plan.Recovery+"corefile")))
	}
	fresh := where(c.scope(), func(n *node) bool {
		return c.creating || slices.Contains(c.drained, n) || !n.Joined() && (c.api.DNS.Together || len(c.drained) > 0)
	})
	networked := len(c.network) > 0 || slices.ContainsFunc(c.have.Addons, func(a addons.Addon) bool { return a.Wait && a.IsNetwork() })
	placed := c.anyNodeTakesDNS() || slices.ContainsFunc(c.have.Addons, func(a addons.Addon) bool { return a.Wait && a.IsCloudController() })
	starts := c.creating && networked && placed && len(c.opts.Limit) == 0 && !c.final.Kubeadm().DNS.Disabled
	if len(fresh) > 0 && len(c.nodes) > 1 && (starts || c.api.DNS.Ready) {
		stages = append(stages, forCluster("Spread CoreDNS", dns.Spread(names(fresh))))
	}
	return stages
}
