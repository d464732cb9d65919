package playbooks

import (
	"fmt"
	"slices"
	"time"

	"kedge/agent/kubeadm"
	"kedge/agent/kubelet"
	"kedge/cluster/backup"
	"kedge/cluster/controlplane"
	"kedge/cluster/dns"
	"kedge/cluster/settings"
	"kedge/plan"
)

// upgrade takes the existing nodes through each hop. A change of settings is the last hop, with or without a new version.
func upgrade(c *comparison) (stages []plan.Stage) {
	for i, h := range c.hops {
		r := roll{comparison: c, hop: h, later: c.hops[i+1:]}
		switch {
		case !h.moves || c.leadsControlPlane():
		case h.stalls || c.stored.Version() != h.to:
			c.refuse("limit", "--limit", "Add controlPlane to --limit, or upgrade that first.", "other hosts cannot move to %s ahead of the control plane", h.to)
			return stages
		default:
			c.note("The upgrade to %s stays open until a control plane is in a run.", h.to)
			return append(stages, r.workers()...)
		}
		stages = slices.Concat(stages, r.begin(), r.storeSettings(), r.etcd(), r.keys(), r.beforeKubeadm(), r.controlPlanes())
		if h.stalls {
			c.note("The upgrade to %s stays open until every control plane has been in a run.", h.to)
			return stages
		}
		stages = slices.Concat(stages, r.upgradeCluster(), r.afterKubeadm(), r.controlPlaneKubelets(), r.workers(), r.end())
	}
	c.checkLegacy(stages)
	return stages
}

// roll is one hop being planned.
type roll struct {
	*comparison
	hop   hop
	later []hop
}

// program is the kubeadm that acts on a node in this hop.
func (r roll) program(n *node) kubeadm.Program {
	if r.hop.taking[n] {
		return r.kubeadm(r.release(r.hop.to).Kubeadm(), r.hop.to, r.stored)
	}
	return r.kubeadm(kubeadm.Installed, r.hop.to, r.stored)
}

// begin runs kubeadm's preflight, takes the backup and opens the record, all before the hop's first change.
func (r roll) begin() []plan.Stage {
	h := r.hop
	if !h.moves {
		return nil
	}
	lead := r.lead()
	record := controlplane.Operation{From: h.from, To: h.to, Backup: lead.name + ":" + backup.Path(h.from, h.to)}
	for _, later := range r.later {
		record.Later = append(record.Later, later.to)
	}
	if h.resumed {
		record = *r.operation
	}
	open := r.each("Begin "+h.to.String(), 0, r.servers, func(n *node) []plan.Step {
		// With the version stored, a missing record may be one that was already closed.
		if h.resumed && (n.Operation != nil || r.stored.Version() == h.to) {
			return nil
		}
		return []plan.Step{{ID: h.id("open"), Reason: "record that the upgrade has begun", Do: record}}
	})
	if h.resumed {
		return []plan.Stage{open}
	}

	check := r.each("Check for "+h.to.String(), apiWindow, where(r.scope(), (*node).Joined), func(n *node) []plan.Step {
		step := plan.Step{ID: h.id("preflight"), Reason: "run kubeadm's preflight checks", Do: r.program(n).CheckNode()}
		if n == lead {
			step.Do = controlplane.Preflight{Program: r.kubeadm(r.program(n).Path, h.to, h.settings)}
		}
		if step.Do == nil || !r.hop.taking[n] {
			return nil
		}
		return []plan.Step{step}
	})
	return []plan.Stage{check, overlapping(r.backUp()), open}
}

func (r roll) backUp() plan.Stage {
	h, lead := r.hop, r.lead()
	step := backup.Take(r.contents(lead, h.from), h.to)
	if r.externalEtcd {
		step.Reason = "back up certificates and configuration"
		r.note("etcd is external, so the backup does not hold its data. Take a snapshot of it first.")
	}
	return on(lead, "Back up "+h.from.String(), step)
}

// storeSettings marks what must restart, and only then stores the change: kubeadm renders from what is stored.
func (r roll) storeSettings() []plan.Stage {
	h := r.hop
	if !h.moves && !h.last {
		return nil
	}
	documents, applied := h.settings, r.applied
	if h.last {
		applied = settings.Wanted(r.want)
	}
	documents.Cluster = kubeadm.AtVersion(documents.Cluster, r.stored.Version())
	change := settings.Compare(r.stored, documents)
	if !r.leadsControlPlane() {
		if change.Diff != "" {
			r.note("Changes to the cluster's settings are left for a run with a control plane in it.")
		}
		return nil
	}
	ahead := r.beforeStoring(documents, change)
	mark := r.each("Mark what must restart", apiWindow, where(r.nodes, (*node).Joined), func(n *node) []plan.Step {
		var marks plan.Sequence
		if change.ControlPlane && n.IsControlPlane() && r.outdate(n) {
			marks = append(marks, plan.Mark(controlplane.ConfigMarker))
		}
		if change.Kubelet && !r.kubeletFollows(n) {
			marks, n.kubeletStale = append(marks, plan.Mark(kubelet.ConfigMarker)), true
		}
		if change.Proxy && n == r.lead() {
			marks, n.proxyStale = append(marks, plan.Mark(settings.ProxyMarker)), true
		}
		if len(marks) == 0 {
			return nil
		}
		return []plan.Step{{ID: h.id("mark"), Reason: "note that the configuration is about to change", Do: marks}}
	})
	store := settings.Store(h.id("settings"), change, documents.For(h.to), r.applied, applied)
	r.stored, r.applied = documents, applied
	return append(ahead, mark, forCluster("Store the configuration", store...))
}

func (r roll) title(what string) string {
	if r.hop.moves || len(r.hop.taking) > 0 {
		return fmt.Sprintf("Upgrade %s to %s", what, r.hop.to)
	}
	return "Reconfigure " + what
}

// workers rolls each group in turn: one node first, and then a sliding window.
func (r roll) workers() (stages []plan.Stage) {
	byGroup, interrupted := map[string][]*node{}, slices.ContainsFunc(r.nodes, (*node).midTurn)
	for _, n := range r.scope() {
		if n.Joined() {
			byGroup[n.Group] = append(byGroup[n.Group], n)
		}
	}
	for _, group := range r.want.Workers {
		members := ahead(byGroup[group.Name], (*node).midTurn)
		stages = append(stages, oneFirst(r.each(r.title(group.Name), group.Window(), members, r.turnOf))...)
	}
	// A node in the middle of its turn may run no pod until that is finished.
	if !r.hop.moves || interrupted || plan.Of(nil, stages).Empty() {
		return stages
	}
	return append([]plan.Stage{r.awaitProxy()}, stages...)
}

// awaitProxy keeps drains out of kube-proxy's rollout: a node that is between two of its pods goes on sending requests to evicted ones.
func (r roll) awaitProxy() plan.Stage {
	return forCluster("Wait for kube-proxy at "+r.hop.to.String(), plan.Step{
		ID: r.hop.id("proxy-rolled"), Reason: "wait for kube-proxy", Gate: r.proxyRolled(),
		Timeout: wellTimeout + time.Duration(len(r.api.Nodes.Nodes))*30*time.Second, // it moves one node at a time
	})
}

// oneFirst has a wide stage tried on one node before the rest.
func oneFirst(stage plan.Stage) (stages []plan.Stage) {
	if stage.Window > 1 && len(stage.Tasks) > 1 {
		stages = append(stages, plan.Stage{Name: stage.Name + ": one node first", Window: 1, Tasks: stage.Tasks[:1]})
		stage.Tasks = stage.Tasks[1:]
	}
	return append(stages, stage)
}

func (c *comparison) proxyRolled() settings.ProxyRolled {
	down := 0
	for _, registered := range c.api.Nodes.Nodes {
		if !registered.Ready {
			down++
		}
	}
	return settings.ProxyRolled{Down: max(down, len(c.skipped))}
}

// end waits for kubeadm's addons, and closes the record. No hop starts before the last has ended.
func (r roll) end() (stages []plan.Stage) {
	h, rolled := r.hop, r.proxyRolled()
	stages = append(stages, r.each("Restart kube-proxy", 1, r.serversInScope(), func(n *node) []plan.Step {
		if !n.proxyStale || !h.last {
			return nil
		}
		return []plan.Step{settings.RestartProxy(h.id("kube-proxy"), rolled)}
	}))
	if !h.moves {
		return stages
	}
	gate := plan.All{rolled}
	if !r.stored.Kubeadm().DNS.Disabled && (r.api.DNS.Ready || h.resumed && r.anyReady()) {
		gate = append(gate, dns.Rolled{})
	}
	return append(stages,
		forCluster("Wait for kubeadm's addons at "+h.to.String(), plan.Step{ID: h.id("addons"), Reason: "wait for CoreDNS and kube-proxy", Gate: gate}),
		r.each("End "+h.to.String(), 0, r.servers, func(*node) []plan.Step {
			return []plan.Step{{ID: h.id("close"), Reason: "record that the upgrade is done", Do: controlplane.CloseOperation()}}
		}))
}
