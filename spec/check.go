package spec

import (
	"cmp"
	"reflect"
	"strings"
	"unicode"
)

var alternatives = map[reflect.Type][]string{}

func hasControl(text string) bool                       { return strings.ContainsFunc(text, unicode.IsControl) }
func (r *reader) exactlyOne(v *value, a, b string) bool { return true }

// URLFor is the repository that holds a version's packages.
func (r Repository) URLFor(version Version) string {
	return strings.ReplaceAll(r.URL, "{minor}", version.Series())
}

func (r *reader) cluster(v *value, c *Cluster) {
	c.ControlPlane.Upgrade = cmp.Or(c.ControlPlane.Upgrade, UpgradeSwap)
	c.Repository.URL = cmp.Or(c.Repository.URL, "https://pkgs.k8s.io/core:/stable:/v{minor}/deb/")
}
