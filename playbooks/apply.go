package playbooks

import (
	"maps"
	"slices"

	"kedge/cluster/access"
	"kedge/cluster/addons"
	"kedge/cluster/dns"
	"kedge/cluster/nodes"
	"kedge/plan"
	"kedge/spec"
)

// Apply plans the way from what is to what is wanted. There is no "create" and
// no "upgrade": it is one list, whose empty stages vanish.
//
// Each part moves the comparison on to how things will stand after it, so the order of the calls matters.
func Apply(want spec.Cluster, have Facts, opts Options) Result {
	if revival, needed := survey(want, have, opts).revival(); needed {
		return revival
	}
	return apply(compare(want, have, opts))
}

func apply(c *comparison) Result {
	want, have := c.want, c.have // as they were given
	if c.blocked() {
		return c.result()
	}
	if c.exists && have.API == nil {
		return c.result(awaitAPI(c))
	}
	c.findDrift()
	stages := [][]plan.Stage{
		heal(c),
		adminAccess(c), // kubeadm's upgrade needs it
		vacate(c),
		configureHosts(c),
		startVirtualIP(c),
		firstControlPlane(c),
		prepare(c), // harmless: install on new hosts; fetch, pull and validate for every hop
		addonsBefore(c),
		upgrade(c), // each hop: check, back up, control planes, kubeadm upgrade apply, workers
		releaseInputs(c),
		join(c),
		label(c),
		renewDue(c),
		addonsAfter(c),
		bindUsers(c),
		tendDNS(c),
		awaitReady(c),
		approveServing(c),
		settle(c),
	}
	if c.mustLeaveFirst() {
		again := compare(want, have, c.opts)
		again.leaveFirst = true
		return apply(again)
	}
	stages = append(stages, remove(c), settleVirtualIP(c))
	c.checkRotation()
	c.preflight()
	return c.result(append(stages, record(c, stages))...)
}

// adminAccess mends what stands between kubeadm's admin and the API.
func adminAccess(c *comparison) []plan.Stage {
	if !c.exists {
		return nil
	}
	renew := c.each("Renew admin access", 0, c.servers, func(n *node) []plan.Step {
		switch {
		case n.Kubeadm.Admin.Key != "" && n.Kubeadm.Admin.NotAfter.Before(c.have.Now):
			return []plan.Step{access.Renew(c.installedKubeadm())}
		case n.StaleCopy:
			return []plan.Step{access.Refresh()}
		}
		return nil
	})
	// A server that is down for its own turn cannot be asked, and is proven after it.
	settled := slices.DeleteFunc(slices.Clone(c.servers), func(n *node) bool { return n.open })
	return []plan.Stage{renew, forCluster("Repair admin access", access.Repair(c.api.Binding, names(settled))...)}
}

func addonsBefore(c *comparison) []plan.Stage {
	if c.creating { // there may be no node to run them yet
		return nil
	}
	var steps []plan.Step
	if c.leadsControlPlane() {
		steps, c.addons.Before = c.addons.Before, nil
	}
	return []plan.Stage{forCluster("Apply what goes first", append(steps, dns.Budget(c.api.DNS)...)...)}
}

// addonsAfter waits for proof of access where a server has restarted: one that is starting answers Forbidden.
func addonsAfter(c *comparison) []plan.Stage {
	var prove []plan.Step
	if c.serversRestart {
		prove = append(prove, access.Prove(names(c.servers)))
	}
	stages := []plan.Stage{forCluster("Prove admin access", prove...)}
	steps := slices.Concat(c.addons.Before, c.addons.After)
	if len(c.network) > 0 && !c.creating {
		apply, _ := addons.Network(c.network[0], c.api.Addons)
		steps = append(apply, steps...)
	}
	if len(c.opts.Limit) > 0 && len(steps) > 0 {
		c.note("Addons are left for a run without --limit.")
		return stages
	}
	return append(stages, forCluster("Apply addons", steps...))
}

func label(c *comparison) []plan.Stage {
	return []plan.Stage{c.each("Label nodes", apiWindow, c.scope(), func(n *node) []plan.Step {
		steps := nodes.Label(n.name, n.Node, n.api)
		if slices.ContainsFunc(steps, disrupts) { // a NoExecute taint costs what a drain does
			c.drained = append(c.drained, n)
		}
		return steps
	})}
}

// record comes last, and says who applied whenever anything else is done.
func record(c *comparison, before [][]plan.Stage) []plan.Stage {
	had := c.api.Nodes.Record.Nodes
	managed := maps.Collect(maps.All(had))
	for _, name := range c.removed {
		delete(managed, name)
	}
	changed := false
	for _, n := range c.nodes {
		if n.inScope {
			managed[n.name] = n.machine()
			changed = changed || !had[n.name].Says(managed[n.name])
		}
	}
	if !changed && len(managed) == len(had) && plan.Of(nil, before...).Empty() {
		return nil
	}
	return []plan.Stage{forCluster("Finish", plan.Step{
		ID: "record", Reason: "record the managed nodes, and who applied", Do: nodes.Record{Nodes: managed, By: c.opts.Who},
	})}
}
