package playbooks

import (
	"slices"

	"kedge/agent/kubeadm"
	"kedge/agent/packages"
	"kedge/cluster/addons"
	"kedge/cluster/controlplane"
	"kedge/cluster/dns"
	"kedge/cluster/nodes"
	"kedge/cluster/settings"
	"kedge/plan"
	"kedge/spec"
)

// firstControlPlane creates the cluster. The other hosts are prepared meanwhile.
func firstControlPlane(c *comparison) []plan.Stage {
	n := c.first()
	if c.exists {
		if !c.creating || !n.inScope {
			return nil
		}
		return []plan.Stage{on(n, "Create the cluster", c.furnish(c.api.DNS)...)}
	}
	if !n.inScope {
		c.refuse("limit", "--limit", "Add it to --limit.", "there is no cluster yet, and %s is where it starts", n.name)
	}
	steps := append(c.install(n), plan.Step{
		ID: "init", Reason: "create the cluster with kubeadm init", Diff: c.describeNew(),
		Do: plan.Sequence{plan.Mark(createMarker), n.withStaticPods(nodes.Init{
			Node: c.registration(n), CA: c.want.PKI.CA,
			Configuration: []spec.Object{c.final.Cluster, c.final.Kubelet, c.final.Proxy},
		})},
		Gate: controlplane.Serving{Name: n.name, Members: []string{n.name}},
	})
	steps = append(steps, c.furnish(dns.Facts{Runs: !c.final.Kubeadm().DNS.Disabled})...)
	c.joined(n)
	// It installs alone, while the others download. A fault then touches one host, and where hosts
	// share a processor, the others' installs fall into the time that kubeadm init spends waiting.
	alone := slices.IndexFunc(steps, func(step plan.Step) bool { return step.ID == packages.InstallID }) + 1
	return []plan.Stage{
		on(n, "Install the first control plane", steps[:alone]...),
		overlapping(c.each("Fetch packages", 0, c.newcomers(), c.download)),
		on(n, "Create the cluster", steps[alone:]...),
	}
}

// furnish follows kubeadm init. An interrupted creation goes on with the same steps, which a saved plan has.
func (c *comparison) furnish(coreDNS dns.Facts) []plan.Step {
	c.applied = c.applied.With(settings.Wanted(c.want))
	steps := settings.Store("settings", settings.Change{}, c.final, c.api.Settings.Applied, c.applied)
	for _, network := range c.network {
		apply, _ := addons.Network(network, c.api.Addons)
		steps = append(steps, apply...)
	}
	return append(steps, dns.Budget(coreDNS)...)
}

func (c *comparison) describeNew() string {
	cluster := c.final.Kubeadm()
	return "+ endpoint " + cluster.ControlPlaneEndpoint + "\n+ pods " + cluster.Networking.PodSubnet +
		", services " + cluster.Networking.ServiceSubnet + ", domain " + cluster.Networking.DNSDomain + "\n"
}

func (c *comparison) joined(n *node) {
	n.installed, n.kubelet = c.want.Kubernetes, c.want.Kubernetes
	if n.IsControlPlane() {
		c.servers = append(c.servers, n)
	}
}

// newcomers are the hosts in scope that have yet to join.
func (c *comparison) newcomers() []*node {
	return where(c.scope(), func(n *node) bool { return !n.Joined() && !slices.Contains(c.servers, n) })
}

// join adds control planes one at a time, since etcd takes one learner, and the workers meanwhile.
func join(c *comparison) []plan.Stage {
	newcomers := c.newcomers()
	if c.exists && len(newcomers) > 0 && c.stored.Version() != c.want.Kubernetes && len(c.hops) > 0 {
		c.refuse("limit", "--limit", "Add controlPlane to --limit.", "%s can join only once the control plane is at %s", newcomers[0].name, c.want.Kubernetes)
	}
	step := func(n *node) plan.Step {
		return plan.Step{
			ID: "join", Reason: "join the cluster",
			Do:   plan.Sequence{plan.Await{Gate: controlplane.Controlling{}}, c.joinAction(n)},
			Gate: nodes.Reporting{Name: n.name, Version: c.want.Kubernetes},
		}
	}
	controlPlanes := ahead(where(newcomers, (*node).IsControlPlane), c.joinsFirst)
	return []plan.Stage{
		c.each("Join control planes", 1, controlPlanes, func(n *node) []plan.Step {
			joining := step(n)
			if !n.halfJoined() {
				joining.Do = plan.Sequence{plan.Await{Gate: c.mayGrow()}, joining.Do}
			}
			c.joined(n)
			return c.byDetour(n, joining)
		}),
		overlapping(c.each("Join workers", apiWindow, where(newcomers, isWorker), func(n *node) []plan.Step {
			var steps []plan.Step
			if c.installsLate(n) {
				steps = c.install(n)
			}
			c.joined(n)
			return append(steps, step(n))
		})),
		c.each("Wait for control planes", 0, controlPlanes, func(n *node) []plan.Step {
			return []plan.Step{{ID: "serving", Reason: "wait for the control plane to serve", Gate: controlplane.Serving{Name: n.name, Members: c.members()}}}
		}),
	}
}

// halfJoined is for a control plane whose join has got so far that etcd may have it as a member.
func (n *node) halfJoined() bool {
	return n.Markers[kubeadm.JoinMarker] && !n.Kubeadm.Pods[kubeadm.APIServer].Version.IsZero()
}

// installsLate is for the workers of a new cluster with three control planes or more. Those join one
// by one and so take longest, and the workers install meanwhile rather than compete with them beforehand.
func (c *comparison) installsLate(n *node) bool {
	return !c.exists && isWorker(n) && len(c.want.ControlPlane.Hosts) >= 3
}

// mayGrow is the gate ahead of a control plane's join. A cluster with no users yet need not wait for each API server.
func (c *comparison) mayGrow() plan.Gate {
	if c.creating {
		return controlplane.Voting(names(c.servers))
	}
	return controlplane.OthersHealthy{Members: c.members()}
}

func isWorker(n *node) bool { return !n.IsControlPlane() }

// ahead moves some nodes to the front, and otherwise keeps the order.
func ahead(nodes []*node, first func(*node) bool) []*node {
	return append(where(nodes, first), where(nodes, func(n *node) bool { return !first(n) })...)
}

// awaitReady comes after the addons, one of which may be what nodes need to become ready.
func awaitReady(c *comparison) []plan.Stage {
	networked := len(c.network) > 0 && (len(c.opts.Limit) == 0 || !c.exists) || c.anyReady()
	ready := c.each("Wait for nodes", apiWindow, c.scope(), func(n *node) []plan.Step {
		if !networked || n.Joined() && !c.creating {
			return nil
		}
		return []plan.Step{{ID: "ready", Reason: "wait for the node to be Ready", Gate: nodes.Reporting{Name: n.name, Ready: true}}}
	})
	if !c.creating || len(c.opts.Limit) > 0 && c.exists {
		return []plan.Stage{ready}
	}
	done := plan.Step{ID: "created", Reason: "finish the creation", Then: plan.Unmark(createMarker)}
	for _, network := range c.network {
		_, pods := addons.Network(network, addons.Facts{})
		gate := plan.All{pods, settings.ProxyRolled{}}
		if c.anyNodeTakesDNS() {
			gate = append(gate, dns.Rolled{})
		}
		done.Reason, done.Gate = "wait for the pod network, kube-proxy and CoreDNS", gate
	}
	marked := append(where(c.servers, func(n *node) bool { return n.Markers[createMarker] }), c.first())
	return []plan.Stage{ready, on(marked[0], "Wait for the network", done)}
}

func (c *comparison) anyReady() bool {
	for _, registered := range c.api.Nodes.Nodes {
		if registered.Ready {
			return true
		}
	}
	return false
}

// anyNodeTakesDNS is false where CoreDNS must wait for a cloud controller, or tolerates no node's taints.
func (c *comparison) anyNodeTakesDNS() bool {
	return slices.ContainsFunc(c.scope(), func(n *node) bool {
		return n.KubeletArgs["cloud-provider"] != "external" && !slices.ContainsFunc(n.Taints, func(t spec.Taint) bool {
			return t.Key != nodes.ControlPlaneRole && t.Effect != "PreferNoSchedule"
		})
	})
}
