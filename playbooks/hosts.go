package playbooks

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"kedge/agent/containerd"
	"kedge/agent/kubeadm"
	"kedge/agent/kubelet"
	"kedge/agent/packages"
	"kedge/agent/system"
	"kedge/cluster/controlplane"
	"kedge/cluster/nodes"
	"kedge/plan"
	"kedge/spec"
)

func (c *comparison) wantSystem(n *node) system.Want {
	want := system.Want{
		OS: n.OS, ProxyMode: c.proxyMode,
		IPv6: slices.ContainsFunc(c.pods, func(p netip.Prefix) bool { return p.Addr().Is6() }),
	}
	if len(c.network) > 0 {
		want.Modules = []string{"vxlan"}
	}
	return want
}

func (c *comparison) wantPackages(n *node) packages.Want {
	return packages.Want{Runtime: c.want.Containerd.Package, RuntimeVersion: c.want.Containerd.Version, Further: n.OS.Packages}
}

func (c *comparison) wantContainerd(n *node) containerd.Want {
	want := containerd.Want{CRI: c.want.Containerd.CRI, Registries: c.want.Registries, Logins: spec.Logins(c.want.Registries), Proxy: c.proxy(), InUse: n.Joined()}
	want.Version = cmp.Or(c.want.Containerd.Version, n.Packages.Version(n.Packages.Runtime()))
	if !n.Joined() {
		want.Installing, want.Cgroupfs = n.Packages.Runtime() == "" || c.movesRuntime(n), c.joiningDriver(n) == cgroupfsDriver
		want.Sandbox = c.kubeadm(kubeadm.Installed, c.want.Kubernetes, c.final)
	}
	return want
}

// configureHosts brings the systems of existing nodes to the file, one at a time where that restarts something.
func configureHosts(c *comparison) []plan.Stage {
	joined := where(c.scope(), (*node).Joined)
	all := c.each("Configure hosts", 0, joined, func(n *node) []plan.Step {
		steps := slices.Concat(
			system.Kernel(c.wantSystem(n), n.System, n.Markers),
			c.readyApt(n),
			packages.Add(n.OS.Packages, n.Packages),
			c.hostFiles(n),
			system.Kept(c.wantSystem(n), n.System),
			containerd.Plan(c.wantContainerd(n), n.Containerd, n.Markers),
			c.patchSteps(n),
			c.adoptFlags(n),
		)
		if slices.ContainsFunc(steps, disrupts) {
			steps = append(steps, plan.Step{
				ID: "configured", Reason: "wait for the node to be well",
				Gate: plan.All{kubelet.Running{}, nodes.Reporting{Name: n.name, Ready: n.api.Ready}},
			})
		}
		return steps
	})
	if slices.ContainsFunc(all.Tasks, func(t plan.Task) bool { return slices.ContainsFunc(t.Steps, disrupts) }) {
		all.Window = 1
	}
	return []plan.Stage{all}
}

// readyApt comes before a host's first install.
func (c *comparison) readyApt(n *node) []plan.Step {
	return append(packages.Sources(c.release(c.want.Kubernetes), n.OS.Files, n.Packages), packages.HoldRuntime(c.wantPackages(n), n.Packages)...)
}

func disrupts(step plan.Step) bool { return step.Impact.Disrupts() }

// patchSteps writes an existing node's patches, and orders the restarts that apply them.
func (c *comparison) patchSteps(n *node) []plan.Step {
	markers := map[string]bool{}
	for _, name := range kubeadm.ChangedPatches(c.patches(n), n.Kubeadm) {
		switch {
		case name == kubeadm.GroupPatch && c.kubeletFollows(n):
		case isKubeletPatch(name):
			markers[kubelet.ConfigMarker], n.kubeletStale = true, true
		case strings.HasPrefix(name, "coredns") || strings.HasPrefix(name, "kubeproxy"):
			c.note("The patch %s takes effect at an upgrade, when kubeadm next writes that addon.", name)
		case n.IsControlPlane() && c.outdate(n):
			markers[controlplane.ConfigMarker] = true
		}
	}
	return kubeadm.Patches(c.patches(n), n.Kubeadm, slices.Sorted(maps.Keys(markers))...)
}

// download takes the fetch out of a blank host's install, to do it sooner.
func (c *comparison) download(n *node) []plan.Step {
	version := c.want.Kubernetes
	if n.Packages.Has(version) {
		return nil
	}
	steps := packages.Fetch(c.release(version), n.Packages)
	n.downloads += len(steps)
	n.Packages.Fetched = append(slices.Clone(n.Packages.Fetched), version.String())
	return steps
}

// install makes a blank host ready for kubeadm.
func (c *comparison) install(n *node) []plan.Step {
	version := c.want.Kubernetes
	if n.fetches = !n.Packages.Has(version); n.fetches {
		c.require(version)
		n.downloads += len(packages.Fetch(c.release(version), n.Packages))
	}
	pull := kubeadm.Pull{Program: c.kubeadm(kubeadm.Installed, version, c.final), ControlPlane: n.IsControlPlane(), Joining: true}
	for _, network := range c.network {
		pull.Further = network.Images()
	}
	return slices.Concat(
		system.Kernel(c.wantSystem(n), n.System, n.Markers),
		c.readyApt(n),
		packages.Install(c.release(version), c.wantPackages(n), n.Packages),
		c.checkNewRuntime(n),
		system.Files(c.wantSystem(n), n.System, n.Markers),
		system.Kept(c.wantSystem(n), n.System),
		harmless(containerd.Plan(c.wantContainerd(n), n.Containerd, n.Markers)),
		kubeadm.Patches(c.patches(n), n.Kubeadm),
		kubelet.Args(n.KubeletArgs, n.Kubelet),
		c.keepalivedSteps("virtual-ip", n, true),
		[]plan.Step{{ID: "pull", Reason: "pull the images", Do: pull}},
	)
}

// harmless is for steps on a host that runs no pods.
func harmless(steps []plan.Step) []plan.Step {
	for i := range steps {
		steps[i].Impact = plan.None
	}
	return steps
}

// settle leaves the packages of each node that is at the wanted version whole, pinned and held.
func settle(c *comparison) []plan.Stage {
	version := c.want.Kubernetes
	return []plan.Stage{c.each("Pin packages", 0, c.scope(), func(n *node) []plan.Step {
		if n.installed != version {
			return nil
		}
		var complete []plan.Step
		if n.Joined() && !n.fetches && !n.Packages.Has(version) {
			c.require(version)
			complete = packages.Install(c.release(version), packages.Want{}, n.Packages)
		}
		return append(complete, packages.Settle(c.release(version), n.Packages, n.fetches || len(complete) > 0, c.refreshesKey(n, version))...)
	})}
}
