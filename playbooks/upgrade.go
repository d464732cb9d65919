package playbooks

import (
	"fmt"
	"slices"

	"kedge/agent/kubeadm"
	"kedge/agent/kubelet"
	"kedge/cluster/access"
	"kedge/cluster/backup"
	"kedge/cluster/controlplane"
	"kedge/cluster/dns"
	"kedge/cluster/settings"
	"kedge/plan"
	"kedge/spec"
)

// upgrade takes the existing nodes through each hop. A change of settings is the last hop, with or without a new version.
func upgrade(c *comparison) (stages []plan.Stage) {
	taking := make([]map[*node]bool, len(c.hops))
	for i, h := range c.hops {
		taking[i] = map[*node]bool{}
		for _, n := range c.scope() {
			taking[i][n] = n.Joined() && c.takesPackages(n, h)
		}
	}
	for i, h := range c.hops {
		r := roll{comparison: c, hop: h, later: c.hops[i+1:], taking: taking[i]}
		if h.moves && !c.leadsControlPlane() {
			if slices.ContainsFunc(c.servers, func(n *node) bool { return n.server != h.to }) || c.stored.Version() != h.to {
				c.refuse("limit", "--limit", "Add controlPlane to --limit, or upgrade that first.", "workers cannot move to %s ahead of the control plane", h.to)
				return stages
			}
			return append(stages, r.workers()...)
		}
		stages = slices.Concat(stages, r.begin(), r.storeSettings(), r.etcd(), r.controlPlanes())
		if h.moves && slices.ContainsFunc(c.servers, func(n *node) bool { return n.server != h.to }) {
			c.note("The upgrade to %s stays open until every control plane has been in a run.", h.to)
			return stages
		}
		stages = slices.Concat(stages, r.upgradeCluster(), r.controlPlaneKubelets(), r.workers(), r.end())
	}
	return stages
}

// roll is one hop being planned.
type roll struct {
	*comparison
	hop   hop
	later []hop
	// taking has the nodes that were given the hop's packages.
	taking map[*node]bool
}

// program is the kubeadm that acts on a node in this hop.
func (r roll) program(n *node) kubeadm.Program {
	if r.taking[n] {
		return r.kubeadm(r.release(r.hop.to).Kubeadm(), r.hop.to, r.stored)
	}
	return r.kubeadm(kubeadm.Installed, r.hop.to, r.stored)
}

func (r roll) serversInScope() []*node {
	return where(r.servers, func(n *node) bool { return n.inScope })
}

// begin runs kubeadm's preflight, takes the backup and opens the record, all before the hop's first change.
func (r roll) begin() []plan.Stage {
	h := r.hop
	if !h.moves {
		return nil
	}
	lead := r.serversInScope()[0]
	record := controlplane.Operation{From: h.from, To: h.to, Backup: lead.name + ":" + backup.Path(h.from, h.to)}
	for _, later := range r.later {
		record.Later = append(record.Later, later.to)
	}
	if h.resumed {
		record = *r.operation
	}
	open := r.each("Begin "+h.to.String(), 0, r.servers, func(n *node) []plan.Step {
		if h.resumed && n.Operation != nil {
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
			step.Do = r.program(n).CheckCluster()
		}
		if step.Do == nil || !r.taking[n] {
			return nil
		}
		return []plan.Step{step}
	})
	contents := backup.Contents{Cluster: r.want.Name, CA: lead.Kubeadm.CA.Key, Kubernetes: h.from}
	for _, n := range ahead(r.nodes, func(n *node) bool { return n == lead }) {
		if n.Joined() {
			contents.Nodes = append(contents.Nodes, backup.Node{Name: n.name, ControlPlane: n.IsControlPlane()})
		}
	}
	return []plan.Stage{check, overlapping(on(lead, "Back up "+h.from.String(), backup.Take(contents, h.to))), open}
}

// settingsAt is the configuration for a hop. A removed setting goes in the first, since a later
// version may not know it, and an added one in the last, since an earlier version may not.
func (c *comparison) settingsAt(h hop) settings.Documents {
	documents, wanted := c.final, settings.Wanted(c.want)
	if !h.last {
		documents = c.api.Settings.Current().Without(c.api.Settings.Applied, wanted)
		if tolerate, set := c.want.Kubelet["failCgroupV1"]; set { // every kubelet from 1.35 needs it
			documents = documents.With(settings.Documents{Kubelet: spec.Object{"failCgroupV1": tolerate}})
		}
	}
	if slices.ContainsFunc(c.hops, func(h hop) bool { return h.moves }) {
		return documents.Graceful().Disabled(!c.api.Settings.ProxyRuns, !c.api.DNS.Runs)
	}
	return documents
}

// storeSettings marks what must restart, and only then stores the change: kubeadm renders from what is stored.
func (r roll) storeSettings() []plan.Stage {
	h := r.hop
	if !h.moves && !h.last || !r.leadsControlPlane() {
		return nil
	}
	documents, applied := r.settingsAt(h), r.applied
	if h.last {
		applied = settings.Wanted(r.want)
	}
	documents.Cluster = kubeadm.AtVersion(documents.Cluster, r.stored.Version())
	change := settings.Compare(r.stored, documents)
	mark := r.each("Mark what must restart", apiWindow, where(r.nodes, (*node).Joined), func(n *node) []plan.Step {
		var marks plan.Sequence
		if change.ControlPlane && n.IsControlPlane() {
			marks, n.podsStale = append(marks, plan.Mark(controlplane.ConfigMarker)), true
		}
		if change.Kubelet {
			marks, n.kubeletStale = append(marks, plan.Mark(kubelet.ConfigMarker)), true
		}
		if change.Proxy && n == r.first() {
			marks, n.proxyStale = append(marks, plan.Mark(settings.ProxyMarker)), true
		}
		if len(marks) == 0 {
			return nil
		}
		return []plan.Step{{ID: h.id("mark"), Reason: "note that the configuration is about to change", Do: marks}}
	})
	store := settings.Store(h.id("settings"), change, documents, r.applied, applied)
	r.stored, r.applied = documents, applied
	return []plan.Stage{mark, forCluster("Store the configuration", store...)}
}

// etcdMinor is the minor of etcd 3 that a hop ends with.
func (c *comparison) etcdMinor(h hop) int {
	if local := c.settingsAt(h).Kubeadm().Etcd.Local; local != nil && local.ImageTag != "" {
		return spec.VersionOf(local.ImageTag).Minor
	}
	if !h.moves {
		return 0
	}
	return row(h.to.Minor).etcd
}

func etcdTag(version spec.Version) string { return version.String() + "-0" }

// etcd moves to a new minor in rolls of its own, ahead of the API server.
func (r roll) etcd() (stages []plan.Stage) {
	to := r.etcdMinor(r.hop)
	behind := where(r.servers, func(n *node) bool { return !n.etcd.IsZero() && n.etcd.Minor < to })
	if len(behind) == 0 {
		return nil
	}
	if len(r.serversInScope()) < len(r.servers) {
		r.refuse("limit", "--limit", "Use --limit controlPlane.", "etcd moves to 3.%d on all control planes before anything else does", to)
	}
	if behind[0].etcd.Minor+1 < to {
		r.refuse("etcd-skew", behind[0].name, "Set kubeadm.cluster.etcd.local.imageTag to a release of each minor in turn.",
			"etcd is at %s, and cannot skip a minor on its way to 3.%d", behind[0].etcd, to)
	}
	pass := func(name string, target spec.Version, tag string) {
		due := where(r.serversInScope(), func(n *node) bool { return n.etcd.Less(target) })
		if len(due) == 0 {
			return
		}
		due = r.inRestartOrder(where(r.serversInScope(), func(n *node) bool { return n.etcd.Less(target) || n.open }))
		stages = append(stages, r.each("Upgrade etcd to "+name, 1, due, func(n *node) []plan.Step {
			n.etcd = newer(n.etcd, target)
			return r.take(turn{node: n, hop: r.hop, pods: true, etcdTo: name, etcdTag: tag, irreversible: tag == "" && n == due[len(due)-1]})
		}))
	}
	floor := etcdFloor(to)
	pass(floor.String(), floor, etcdTag(floor))
	pass(fmt.Sprintf("3.%d", to), spec.Version{Major: 3, Minor: to}, "")
	r.note("Once its last member runs 3.%d, etcd cannot go back. The backup is then the only way to the older one.", to)
	return stages
}

// inRestartOrder has an interrupted or sick control plane first, as no other may stop before it
// is well, and etcd's leader last, so that there is a single change of leader.
func (c *comparison) inRestartOrder(servers []*node) []*node {
	var leader string
	for _, member := range c.health().Etcd {
		if member.Leader {
			leader = member.Host
		}
	}
	servers = ahead(servers, func(n *node) bool { return n.name != leader })
	servers = ahead(servers, func(n *node) bool { return n.held || c.health().Unready[n.name] != "" })
	return ahead(servers, func(n *node) bool { return n.open })
}

func (r roll) byKubeadm() bool {
	return r.hop.moves && r.want.ControlPlane.Upgrade == spec.UpgradeKubeadm
}

// controlPlanes brings the static pods to the hop, one control plane at a time.
func (r roll) controlPlanes() []plan.Stage {
	h := r.hop
	servers := r.inRestartOrder(r.serversInScope())
	// kubeadm renews a certificate only when it changes that manifest itself, and so would leave some or all.
	renew := r.each("Renew certificates", 0, servers, func(n *node) []plan.Step {
		if n.server == h.to {
			return nil
		}
		return []plan.Step{{
			ID: h.id("renew"), Reason: "renew the certificates, admin.conf and its copy in ~/.kube",
			Do: plan.Sequence{kubeadm.Renew{Program: r.program(n), Which: "all"}, access.RefreshCopy{}},
		}}
	})
	if r.byKubeadm() {
		return []plan.Stage{renew, r.each("Upgrade control planes to "+h.to.String(), 1, servers, r.kubeadmSwap)}
	}
	return []plan.Stage{renew, r.each(r.title("control planes"), 1, servers, r.turnOf)}
}

func (r roll) title(what string) string {
	if r.hop.moves || slices.ContainsFunc(r.nodes, func(n *node) bool { return r.taking[n] }) {
		return fmt.Sprintf("Upgrade %s to %s", what, r.hop.to)
	}
	return "Reconfigure " + what
}

// kubeadmSwap has kubeadm replace a node's static pods. The first to do so stores the version.
func (r roll) kubeadmSwap(n *node) []plan.Step {
	h := r.hop
	if n.server == h.to && r.stored.Version() == h.to {
		return nil
	}
	step := plan.Step{
		ID: h.id("kubeadm-upgrade"), Reason: "replace the static pods with kubeadm upgrade node", Impact: plan.Restart,
		Do: r.program(n).UpgradeControlPlane(), Gate: controlplane.Serving{Name: n.name, Members: names(r.servers)},
		Then: plan.Unmark(controlplane.ConfigMarker),
	}
	if r.stored.Version() != h.to {
		step.Reason, step.Do, step.Marker = "replace the static pods with kubeadm upgrade apply", r.program(n).UpgradeCluster(false), applyMarker
		r.stored.Cluster, n.applyDue = kubeadm.AtVersion(r.stored.Cluster, h.to), false
	}
	step.Do = plan.Sequence{plan.Await{Gate: controlplane.OthersHealthy{Name: n.name, Members: names(r.servers)}}, step.Do}
	n.server, n.podsStale, r.serversRestart = h.to, false, true
	r.restarted = append(r.restarted, n)
	r.note("With controlPlane.upgrade: kubeadm, going back from a failed static pod is left to kubeadm.")
	return []plan.Step{step}
}

// upgradeCluster leaves to kubeadm the rest of its work: configuration, RBAC, CoreDNS and kube-proxy.
func (r roll) upgradeCluster() []plan.Stage {
	h := r.hop
	due := where(r.servers, func(n *node) bool { return n.applyDue })
	proxyLags := h.resumed && r.api.Settings.ProxyRuns && r.api.Settings.ProxyVersion != h.to
	// After kubeadm's own swaps it runs once more, as it skips the addons if a mirror pod was late.
	if !h.moves || r.stored.Version() == h.to && len(due) == 0 && !proxyLags && (h.resumed || !r.byKubeadm()) {
		return nil
	}
	lead := append(due, r.serversInScope()[0])[0]
	r.stored.Cluster, lead.applyDue = kubeadm.AtVersion(r.stored.Cluster, h.to), false
	return []plan.Stage{on(lead, "Upgrade the cluster to "+h.to.String(), plan.Step{
		ID: h.id("apply"), Reason: "store the version and update CoreDNS and kube-proxy, with kubeadm upgrade apply", Impact: plan.Restart,
		Marker: applyMarker,
		Do: plan.Sequence{
			plan.Await{Gate: controlplane.Mirrored{Members: names(r.servers), Version: h.to}},
			r.program(lead).UpgradeCluster(true),
		},
	})}
}

// controlPlaneKubelets is for kubeadm's own swap alone. In kedge's, each kubelet moves with its API server.
func (r roll) controlPlaneKubelets() []plan.Stage {
	if !r.byKubeadm() {
		return nil
	}
	return []plan.Stage{r.each(r.title("the control planes' kubelets"), 1, r.inRestartOrder(r.serversInScope()), r.turnOf)}
}

// workers rolls each group in turn: one node first, and then a sliding window.
func (r roll) workers() (stages []plan.Stage) {
	byGroup := map[string][]*node{}
	for _, n := range r.scope() {
		if n.Joined() {
			byGroup[n.Group] = append(byGroup[n.Group], n)
		}
	}
	for _, group := range r.want.Workers {
		members := ahead(byGroup[group.Name], func(n *node) bool { return n.open || n.held })
		stage := r.each(r.title(group.Name), group.Window(), members, r.turnOf)
		if stage.Window > 1 && len(stage.Tasks) > 1 {
			stages = append(stages, plan.Stage{Name: stage.Name + ": one node first", Window: 1, Tasks: stage.Tasks[:1]})
			stage.Tasks = stage.Tasks[1:]
		}
		stages = append(stages, stage)
	}
	return stages
}

// end waits for kubeadm's addons, and closes the record. No hop starts before the last has ended.
func (r roll) end() (stages []plan.Stage) {
	h := r.hop
	down := 0
	for _, registered := range r.api.Nodes.Nodes {
		if !registered.Ready {
			down++
		}
	}
	rolled := settings.ProxyRolled{Down: max(down, len(r.skipped))}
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
	if r.api.DNS.Ready || h.resumed && r.anyReady() {
		gate = append(gate, dns.Rolled{})
	}
	return append(stages,
		forCluster("Wait for kubeadm's addons at "+h.to.String(), plan.Step{ID: h.id("addons"), Reason: "wait for CoreDNS and kube-proxy", Gate: gate}),
		r.each("End "+h.to.String(), 0, r.servers, func(*node) []plan.Step {
			return []plan.Step{{ID: h.id("close"), Reason: "record that the upgrade is done", Do: controlplane.CloseOperation()}}
		}))
}
