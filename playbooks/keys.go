package playbooks

import (
	"strings"
	"time"

	"kedge/agent/packages"
	"kedge/spec"
)

const newerKey = "Name a newer copy in repository.key. Kubernetes extends one key, and the newest minor's Release.key has the latest date."

// checkKey reports whether the key that a minor's repository is checked with may be used, and refuses it if not.
func (c *comparison) checkKey(version spec.Version, index packages.Index) bool {
	release := c.release(version)
	source := release.URL() + "Release.key"
	if c.want.Repository.Key != "" {
		source = "repository.key"
	}
	if index.Key.Expired(c.have.Now) {
		c.refuse("key-expired", source, newerKey, "the signing key expired on %s", index.Key.Expires.Format(time.DateOnly))
		return false
	}
	for _, n := range c.scope() {
		if known := n.Packages.Key(release); c.want.Repository.Key == "" && known.Differs(index.Key) {
			c.refuse("key-changed", source, "Check the new fingerprint with the repository's owners, and name a copy of the key in repository.key.",
				"the signing key is now %s, and the hosts trust %s", strings.Join(index.Key.Fingerprints, ", "), strings.Join(known.Fingerprints, ", "))
			return false
		}
	}
	return true
}

// refreshesKey reports whether a node's copy of the key has expired, and a newer one can be had.
func (c *comparison) refreshesKey(n *node, version spec.Version) bool {
	own := n.Packages.Key(c.release(version))
	if !own.Expired(c.have.Now) {
		return false
	}
	index, observed := c.index(version)
	switch {
	case !observed || n.fetches: // the fetch has a key of its own, and has been checked
	case index.Error == "" && !index.Key.Expired(c.have.Now):
		return c.checkKey(version, index)
	default:
		// No package is needed, so the run can go on without trusting anything.
		c.refuseUnless("key-expired", "", "repository", newerKey, "the hosts' signing key expired on %s, and no newer copy verifies %s",
			own.Expires.Format(time.DateOnly), c.release(version).URL())
	}
	return false
}
