package playbooks

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kedge/agent/containerd"
	"kedge/agent/kubeadm"
	"kedge/agent/packages"
	"kedge/cluster/addons"
	"kedge/cluster/controlplane"
	"kedge/cluster/settings"
	"kedge/plan"
	"kedge/spec"
)

// apiWindow bounds stages that make a request or two for every node.
const apiWindow = 50

// createMarker stays on the first control plane until the new cluster is whole,
// so that a rerun still applies the defaults that hold only at create.
const createMarker = "create"

// comparison is the cluster file beside the facts, while one plan is made.
type comparison struct {
	want spec.Cluster
	have Facts
	opts Options
	api  API // zero where there is no cluster

	nodes []*node
	// servers are the control planes that have joined, or will have by this point of the plan.
	servers []*node
	// schedulable names the Nodes, in the file or not, that take any pod which tolerates their taints.
	schedulable []string
	// exists: there is a cluster. creating: there is none, or its creation is unfinished.
	exists, creating bool
	externalEtcd     bool

	// stored is the configuration at this point of the plan, and final as it will be in the end.
	stored, applied, final settings.Documents
	// pods, services and proxyMode are read from final.
	pods, services []netip.Prefix
	proxyMode      string
	direct         containerd.Proxy // see proxy

	operation, abandoned *controlplane.Operation
	from                 spec.Version
	hops                 []hop
	required             []spec.Version // see require
	addons               addons.Steps
	// network has the default network, where the cluster is to have it.
	network []addons.Addon

	// leavers have yet to go at this point of the plan, and removed names those that have gone.
	leavers    []*leaver
	removed    []string
	leaveFirst bool // see mustLeaveFirst

	// What the plan has turned out to do.
	serversRestart bool
	restarted      []*node
	drained        []*node

	refusals, skipped []plan.Problem
	notes             []string
	byHand            []Change
	needs             Needs
}

// survey is as much of a comparison as holds whatever else the file asks for: who the nodes are, and which can be used.
func survey(want spec.Cluster, have Facts, opts Options) *comparison {
	c := glance(want, have, opts)
	c.checkHosts()
	c.checkRestoreClosed()
	if c.unconfigured() {
		c.refuse("not-kubeadm", "", "Store it again with `kubeadm init phase upload-config`.", "the cluster has no ConfigMap kube-system/kubeadm-config")
	}
	return c
}

// glance is a survey that holds nothing against the hosts.
func glance(want spec.Cluster, have Facts, opts Options) *comparison {
	c := &comparison{want: want, have: have, opts: opts, externalEtcd: ExternalEtcd(want, have)}
	if have.API != nil {
		c.api = *have.API
		c.have.Addons = c.api.Addons.Rendered(have.Addons)
	}
	c.nodes = newNodes(want, have)
	for _, n := range c.nodes {
		if n.Serves() && n.IsControlPlane() {
			c.servers = append(c.servers, n)
			c.operation = cmp.Or(c.operation, n.Operation)
		}
		c.creating = c.creating || n.Markers[createMarker]
	}
	for name, registered := range c.api.Nodes.Nodes {
		if registered.TakesPods(registered) {
			c.schedulable = append(c.schedulable, name)
		}
	}
	c.exists = len(c.servers) > 0
	c.creating = c.creating || !c.exists

	c.checkOptions()
	c.stored = c.api.Settings.Current()
	return c
}

func compare(want spec.Cluster, have Facts, opts Options) *comparison {
	c := survey(want, have, opts)
	c.refusals = append(c.refusals, have.AddonProblems...)
	if c.blocked() || c.exists && have.API == nil {
		return c
	}
	c.compareSettings()
	all := Addons(want, have.Addons, have.Creating(), c.api.Addons.Records, c.final)
	c.network, c.addons = all[:len(all)-len(have.Addons)], addons.Plan(all, c.api.Addons, c.creating)
	c.checkNodes()
	c.checkNetwork()
	c.checkVirtualIP()
	c.route()
	c.refusals = slices.Concat(c.refusals, c.addons.Refusals, addons.Ranges(have.Addons, c.api.Addons, c.pods))
	return c
}

// blocked reports that too little is known to plan: a control plane could not be observed, or kubeadm's configuration is gone.
func (c *comparison) blocked() bool {
	return c.unconfigured() || c.restoreOpen() || slices.ContainsFunc(c.nodes, func(n *node) bool { return n.IsControlPlane() && n.Failure != nil })
}

func (c *comparison) unconfigured() bool {
	return c.exists && c.have.API != nil && len(c.api.Settings.Stored.Cluster) == 0
}

func (c *comparison) compareSettings() {
	wanted := settings.Wanted(c.want)
	if c.exists {
		c.applied = c.api.Settings.Applied
		c.final = c.certifyVirtualIP(c.stored.Without(c.applied, wanted).With(wanted).WithEndpoint(c.want.Endpoint))
		c.refusals = append(c.refusals, settings.Refusals(c.want, c.stored, c.final)...)
		c.checkAddonSettings()
		c.checkFixedFlags()
	} else {
		c.defaultFamily()
		c.final = settings.New(c.want, "")
		c.checkNewProxy()
	}
	c.pods, c.services = c.final.Ranges()
	c.proxyMode = c.final.ProxyMode()
	c.assignAddresses()
	if !c.exists {
		c.final = c.certifyVirtualIP(settings.New(c.want, cmp.Or(c.want.Endpoint, c.virtualEndpoint(), c.first().endpoint().String())))
		c.stored, c.applied = c.final, wanted
	}
}

// first is the control plane on which work for the whole cluster runs.
func (c *comparison) first() *node {
	if len(c.servers) > 0 {
		return c.servers[0]
	}
	if i := slices.IndexFunc(c.nodes, func(n *node) bool { return n.Markers[kubeadm.InitMarker] }); i >= 0 {
		return c.nodes[i]
	}
	return c.nodes[0]
}

// Addons is the cluster file's addons with the default network, where the cluster is to have that.
func Addons(want spec.Cluster, listed []addons.Addon, creating bool, records map[string]addons.Record, documents settings.Documents) []addons.Addon {
	pods, _ := documents.Ranges()
	_, recorded := records[addons.FlannelName]
	if plugin := want.Network.Plugin; len(pods) > 0 && (plugin == addons.FlannelName || plugin == "" && (creating || recorded)) {
		return append([]addons.Addon{addons.Flannel(pods, documents.Kubeadm().ControlPlaneEndpoint)}, listed...)
	}
	return listed
}

func (c *comparison) release(version spec.Version) packages.Release {
	return packages.Release{Version: version, Repository: c.want.Repository, Proxy: c.want.HTTPProxy}
}

func (c *comparison) kubeadm(path string, version spec.Version, documents settings.Documents) kubeadm.Program {
	return kubeadm.Program{
		Path: path, Version: version, Cluster: kubeadm.AtVersion(documents.Cluster, version),
		IgnorePreflight: c.want.Kubeadm.IgnorePreflightErrors,
	}
}

// installedKubeadm acts on the configuration exactly as it is stored, which is a form that it reads.
func (c *comparison) installedKubeadm() kubeadm.Program {
	return kubeadm.Program{Path: kubeadm.Installed, Cluster: c.api.Settings.Stored.Cluster}
}

// scope is the nodes that this run may touch.
func (c *comparison) scope() []*node { return where(c.nodes, func(n *node) bool { return n.inScope }) }

func (c *comparison) serversInScope() []*node {
	return where(c.servers, func(n *node) bool { return n.inScope })
}

// lead is the control plane that does a hop's work for the whole cluster, or nil if this run may touch none.
func (c *comparison) lead() *node {
	if servers := c.serversInScope(); len(servers) > 0 {
		return servers[0]
	}
	return nil
}

// leadsControlPlane reports whether this run may touch a running control plane, and with it the cluster's settings.
func (c *comparison) leadsControlPlane() bool { return c.lead() != nil }

func (c *comparison) each(name string, window int, nodes []*node, steps func(*node) []plan.Step) plan.Stage {
	stage := plan.Stage{Name: name, Window: window}
	for _, n := range nodes {
		if planned := steps(n); len(planned) > 0 {
			stage.Tasks = append(stage.Tasks, plan.Task{Host: n.name, Steps: planned})
		}
	}
	return stage
}

func forCluster(name string, steps ...plan.Step) plan.Stage {
	return plan.Stage{Name: name, Tasks: []plan.Task{{Steps: steps}}}
}

func on(n *node, name string, steps ...plan.Step) plan.Stage {
	return plan.Stage{Name: name, Tasks: []plan.Task{{Host: n.name, Steps: steps}}}
}

func overlapping(stage plan.Stage) plan.Stage {
	stage.Overlaps = true
	return stage
}

func (c *comparison) refuse(name, where, remedy, cause string, args ...any) {
	c.refusals = append(c.refusals, plan.Problem{Name: name, Where: where, Cause: fmt.Sprintf(cause, args...), Remedy: remedy})
}

// refuseUnless is a refusal that --allow NAME, or NAME=TARGET, overrules.
func (c *comparison) refuseUnless(name, target, where, remedy, cause string, args ...any) {
	c.refuse(name, where, remedy, cause, args...)
	c.refusals[len(c.refusals)-1].Allow = strings.TrimSuffix(name+"="+target, "=")
}

func (c *comparison) note(format string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf(format, args...))
}

// distinct keeps the first of each value.
func distinct[T comparable](values []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(slices.Clone(values), func(value T) bool {
		again := seen[value]
		seen[value] = true
		return again
	})
}

func (c *comparison) result(stages ...[]plan.Stage) Result {
	refusals := slices.DeleteFunc(distinct(c.refusals), func(p plan.Problem) bool {
		return p.Allow != "" && slices.Contains(c.opts.Allow, p.Allow)
	})
	result := Result{Plan: plan.Of(refusals, stages...), From: c.from, Names: names(c.nodes), Needs: c.needs, ByHand: c.byHand}
	for _, h := range c.hops {
		result.Hops = append(result.Hops, h.to)
	}
	if record := c.api.Nodes.Record; record.By != "" && !result.Empty() {
		c.note("Last applied by %s at %s.", record.By, record.At.Format("2006-01-02 15:04 MST"))
	}
	result.Skipped, result.Notes = c.skipped, distinct(c.notes)
	result.Continues = c.exists && c.have.API == nil && !result.Empty()
	return result
}
