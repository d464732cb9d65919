package playbooks

import (
	"slices"
	"strings"

	"kedge/agent/packages"
	"kedge/spec"
)

// applyMarker stands for a `kubeadm upgrade apply` that has stored the version and may not have finished.
const applyMarker = "upgrade-apply"

// route finds the hops from the cluster's version to the wanted one.
func (c *comparison) route() {
	want := c.want.Kubernetes
	c.checkVersion()
	if !c.exists {
		return
	}
	oldest, newest := c.stored.Version(), c.stored.Version()
	for _, n := range c.servers {
		if !n.server.IsZero() {
			oldest, newest = older(oldest, n.server), newer(newest, n.server)
		}
	}
	c.from = oldest
	first := hop{from: oldest, to: newest, moves: oldest != newest || slices.ContainsFunc(c.servers, func(n *node) bool { return n.applyDue })}
	pinned := c.opts.Hops
	if c.operation != nil && c.abandons(oldest, newest) {
		c.abandoned, c.operation = c.operation, nil
	}
	if open := c.operation; open != nil {
		first = hop{from: open.From, to: newer(newest, open.To), moves: true, resumed: true}
		c.from, pinned = open.From, slices.Concat(pinned, open.Later)
		c.note("The upgrade to %s was interrupted, and is finished first. Its backup is %s.", open.To, open.Backup)
	}
	if !c.checkRoute(first) {
		return
	}

	c.hops = []hop{first}
	for at := first.to; at != want; {
		next := want
		if at.Minor+1 < want.Minor {
			next = c.newestPatch(spec.Version{Major: at.Major, Minor: at.Minor + 1}, pinned)
		}
		c.hops, at = append(c.hops, hop{from: at, to: next, moves: true}), next
	}
	c.furnishHops()

	if want.Minor > c.from.Minor+1 && want.Minor > first.to.Minor {
		var way []string
		for _, h := range c.hops {
			if h.moves {
				way = append(way, h.to.String())
			}
		}
		c.refuseUnless("multi-minor", "", "kubernetes", "Check that your addons suit every one of them, or upgrade one minor at a time.",
			"from %s the way leads through several minors: %s", c.from, strings.Join(way, ", then "))
	}
}

// abandons reports whether the open operation was overtaken by hand, or has left no trace while the file now asks for something else.
func (c *comparison) abandons(oldest, newest spec.Version) bool {
	untouched := newest == c.operation.From && !slices.ContainsFunc(c.nodes, func(n *node) bool { return n.open })
	return c.operation.To.Less(oldest) || untouched && c.goal() != c.want.Kubernetes
}

// goal is the version that the open operation was checked for, or else the cluster's own.
func (c *comparison) goal() spec.Version {
	if c.operation == nil {
		return c.from
	}
	return slices.MaxFunc(append([]spec.Version{c.operation.To}, c.operation.Later...), spec.Version.Compare)
}

func (c *comparison) checkVersion() {
	switch want := c.want.Kubernetes; {
	case c.exists && want == c.stored.Version() && want.Minor == oldestMinor-1: // see checkLegacy
	case want.Major != 1 || want.Minor < oldestMinor:
		c.refuse("unsupported-version", "kubernetes", "Choose one of those. A 1.30 cluster can be upgraded to 1.31.",
			"kedge manages 1.%d to 1.%d, and the file asks for %s", oldestMinor, newestMinor, want)
	case want.Minor > newestMinor && (!c.exists || c.stored.Version().Minor < want.Minor):
		c.refuseUnless("unknown-minor", "", "kubernetes", "Use a newer kedge, or read that release's notes and allow it.",
			"kedge knows what each minor removes only up to 1.%d, and the file asks for %s", newestMinor, want)
	}
}

// farthest keeps a mistyped version from sending kedge to read a hundred repositories.
const farthest = newestMinor + 8

func (c *comparison) checkRoute(first hop) bool {
	switch want := c.want.Kubernetes; {
	case want.Less(first.to):
		c.refuse("downgrade", "kubernetes", "Set it to "+first.to.String()+" or later. Kubernetes has no downgrade.",
			"the cluster has reached %s, and the file asks for %s", first.to, want)
	case first.from.Minor < oldestMinor-1:
		c.refuse("unsupported-version", "kubernetes", "Upgrade it to 1.30 with kubeadm first.", "the cluster is at %s, which is too old for kedge", first.from)
	case first.to.Minor > first.from.Minor+1:
		c.refuse("skew", "", "Bring them within one minor of each other with kubeadm.", "the control planes range from %s to %s", first.from, first.to)
	case want.Major != 1 || want.Minor > farthest:
		c.require(want)
	default:
		return true
	}
	return false
}

func (c *comparison) newestPatch(series spec.Version, pinned []spec.Version) spec.Version {
	if i := slices.IndexFunc(pinned, func(v spec.Version) bool { return v.Minor == series.Minor }); i >= 0 {
		return pinned[i]
	}
	if index, _ := c.index(series); len(index.Versions) > 0 {
		return index.Versions[len(index.Versions)-1]
	}
	return series // which `require` refuses
}

// index is a minor's packages. If they have not been observed, the plan needs them.
func (c *comparison) index(version spec.Version) (packages.Index, bool) {
	index, observed := c.have.Indexes[version.Series()]
	if !observed && !slices.ContainsFunc(c.needs.Indexes, func(r packages.Release) bool { return r.Version.Series() == version.Series() }) {
		c.needs.Indexes = append(c.needs.Indexes, c.release(version))
	}
	return index, observed
}

// require refuses a version whose packages cannot be had.
func (c *comparison) require(version spec.Version) {
	if slices.Contains(c.required, version) { // each node asks, and the check is of all nodes
		return
	}
	c.required = append(c.required, version)
	index, observed := c.index(version)
	if !observed || !c.checkKey(version, index) || slices.Contains(index.Versions, version) {
		return
	}
	url := c.release(version).URL()
	if index.Error != "" || len(index.Versions) == 0 {
		c.refuse("repository-unusable", "kubernetes", "Check that "+version.Series()+" has been released, and `repository` if you set it.",
			"there are no usable packages for %s at %s\n%s", version.Series(), url, index.Error)
		return
	}
	var offered []string
	for _, v := range index.Versions[max(0, len(index.Versions)-5):] {
		offered = append(offered, v.String())
	}
	c.refuse("version-not-found", "kubernetes", "Choose a version that it has: "+strings.Join(offered, ", ")+".", "%s is not in %s", version, url)
}

func older(a, b spec.Version) spec.Version {
	return slices.MinFunc([]spec.Version{a, b}, spec.Version.Compare)
}

func newer(a, b spec.Version) spec.Version {
	return slices.MaxFunc([]spec.Version{a, b}, spec.Version.Compare)
}
