package playbooks

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"kedge/agent/kubeadm"
	"kedge/agent/packages"
	"kedge/cluster/controlplane"
	"kedge/cluster/settings"
	"kedge/plan"
	"kedge/spec"
)

// prepare does all that can fail for want of a package, an image or a valid flag, before anything restarts.
func prepare(c *comparison) []plan.Stage {
	stage := c.each("Prepare hosts", 0, c.scope(), func(n *node) []plan.Step {
		switch {
		case n.Joined():
			return append(packages.FetchRuntime(c.wantPackages(n), n.Packages), c.fetch(n)...)
		case slices.Contains(c.servers, n) || c.installsLate(n): // the first creates the cluster
			return nil
		}
		return c.install(n)
	})
	stage.Overlaps = !c.exists
	return []plan.Stage{stage}
}

func (c *comparison) fetch(n *node) (steps []plan.Step) {
	etcd := n.etcd
	for _, h := range c.hops {
		release := c.release(h.to)
		if !h.taking[n] {
			continue
		}
		download := packages.Fetch(release, n.Packages)
		if len(download) > 0 {
			c.require(h.to)
			n.downloads++
		}
		steps = append(steps, download...)
		if !n.fetches && !n.open { // in an open turn it is there, though a power loss may have left it half installed
			steps = append(steps, packages.Crictl(release, n.Packages)...)
		}
		n.fetches = true

		pull := kubeadm.Pull{Program: c.kubeadm(release.Kubeadm(), h.to, h.settings), ControlPlane: n.IsControlPlane()}
		if n.IsControlPlane() {
			pull.EtcdTag, etcd = etcdOnTheWay(etcd, h)
		}
		steps = append(steps, plan.Step{ID: h.id("pull"), Reason: fmt.Sprintf("pull the %s images", h.to), Do: pull})
		if h.moves && n == c.lead() {
			steps = append(steps, c.validate(n, h, pull.Program))
		}
	}
	return steps
}

// etcdOnTheWay gives the tag of a further release that etcd passes through in a hop, if any, and where it ends.
func etcdOnTheWay(from spec.Version, h hop) (tag string, to spec.Version) {
	if from.Minor >= h.etcdMinor {
		return "", from
	}
	if floor := etcdFloor(h.etcdMinor); from.Less(floor) {
		tag = etcdTag(floor)
	}
	return tag, spec.Version{Major: 3, Minor: h.etcdMinor}
}

func (c *comparison) validate(n *node, h hop, program kubeadm.Program) plan.Step {
	documents := h.settings
	check := controlplane.Validate{Program: program, Node: c.registration(n)}
	// kedge's own flags need no trial.
	own := settings.Documents{}.Graceful().Kubeadm().APIServer.ExtraArgs
	for component, extra := range components(documents) {
		patched := slices.ContainsFunc(slices.Collect(maps.Keys(c.patches(n))), func(name string) bool { return strings.HasPrefix(name, component) })
		if patched || len(extra.ExtraArgs) > 0 && !slices.Equal(extra.ExtraArgs, own) {
			check.Components = append(check.Components, component)
		}
	}
	slices.Sort(check.Components)

	configs := []spec.Object{documents.Kubelet, documents.Proxy}
	for _, other := range c.scope() {
		configs = append(configs, other.Node.Kubelet)
		flags := slices.Concat(slices.Collect(maps.Values(other.Kubelet.Flags))...)
		for _, flag := range append(flags, "--feature-gates="+other.KubeletArgs["feature-gates"]) {
			if gates, ok := strings.CutPrefix(flag, "--feature-gates="); ok && gates != "" && h.last {
				check.Gates = append(check.Gates, strings.Split(gates, ",")...)
			}
		}
	}
	if !h.last {
		configs = configs[:2] // a group's gate may be one that only the last hop knows
	}
	for _, config := range configs {
		gates, _ := config["featureGates"].(spec.Object)
		for name, on := range gates {
			check.Gates = append(check.Gates, fmt.Sprintf("%s=%v", name, on))
		}
	}
	slices.Sort(check.Gates)
	check.Gates = slices.Compact(check.Gates)
	return plan.Step{ID: h.id("validate"), Reason: fmt.Sprintf("render the %s static pods, and try their flags", h.to), Do: check}
}
