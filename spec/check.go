package spec

import (
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"
)

// cluster runs every check. Each takes a part of the cluster and the value that it came from,
// refuses what the types cannot, reads the files named there, and fills in defaults.
func (r *reader) cluster(v *value, c *Cluster) {
	r.baseDir(v.at("baseDir"), &c.BaseDir)
	r.dnsLabel(v.at("name"), c.Name)
	r.ssh(v.at("ssh"), &c.SSH)
	r.settings(v, &c.Settings)
	r.endpoint(v.at("endpoint"), &c.Endpoint)
	r.network(v.at("network"), c)
	r.groups(v, c)
	r.virtualIP(v.at("virtualIP"), c)
	r.repository(v.at("repository"), &c.Repository)
	r.registries(v.at("registries"), c.Registries)
	r.httpProxy(v.at("httpProxy"), &c.HTTPProxy)
	r.kubeadm(v.at("kubeadm"), &c.Kubeadm, c.Kubernetes)
	if version := c.Containerd.Version; !version.IsZero() && (version.Less(Version{1, 6, 0}) || version.Major > 2) {
		r.refuse(v.at("containerd", "version"), "kedge manages containerd 1.6 to 2.x", "choose one of those")
	}
	r.addons(v.at("addons"), c.Addons)
	r.users(v.at("users"), c.Users)
	r.joinToken(v.at("joinToken"), &c.JoinToken)
	if c.PKI.CA != nil {
		r.authority(v.at("pki", "ca"), c.PKI.CA)
	}
}

// alternatives are the structs that take exactly one of some keys.
var alternatives = map[reflect.Type][]string{
	reflect.TypeFor[Secret](): {"env", "file", "secret"},
	reflect.TypeFor[File]():   {"content", "source"},
	reflect.TypeFor[Hook]():   {"run", "local"},
}

// exactlyOne reports whether v, which gave part, has one of its alternatives.
func (r *reader) exactlyOne(v *value, part any) bool {
	keys := alternatives[reflect.TypeOf(part)]
	switch written := given(v, slices.Clone(keys)...); {
	case v.kind == scalar || len(written) == 1:
		return true
	case len(written) > 1:
		r.refuse(v.at(written[1]), written[0]+" is given too", "keep one of the two")
	case !slices.ContainsFunc(v.children, func(child *value) bool { return child.faulty }):
		r.refuse(v.at(keys[0]), "neither "+strings.Join(keys, " nor ")+" is given", "add one of them")
	}
	return false
}

// claims remembers where each thing that must be unique first stood.
type claims map[string]*value

func (r *reader) unique(taken claims, v *value, what, id string) {
	if !v.isSound() {
		return
	}
	if first, ok := taken[id]; ok {
		place := first.field()
		if first.line > 0 {
			place += fmt.Sprintf(" (line %d)", first.line)
		}
		r.refuse(v, fmt.Sprintf("the %s %s is already given at %s", what, quote(id), place), "remove or change one of the two")
		return
	}
	taken[id] = v
}

// valid refuses text in which Kubernetes' own validation found problems.
func (r *reader) valid(v *value, text, what string, problems []string, remedy string) {
	if len(problems) > 0 {
		r.refuse(v, quote(text)+" is not a valid "+what, remedy)
	}
}

func (r *reader) dnsLabel(v *value, name string) {
	r.valid(v, name, "name", validation.IsDNS1123Label(name), "use up to 63 lower-case letters, digits and hyphens, with no hyphen at either end")
}

func (r *reader) dnsName(v *value, name, what string) {
	r.valid(v, name, what, validation.IsDNS1123Subdomain(name), "use lower-case letters, digits, hyphens and dots, with a letter or digit at each end")
}

func (r *reader) oneLine(v *value, text string) {
	if hasControl(text) {
		r.refuse(v, "the value has a line break or another control character", "write it on one line")
	}
}

// webURL refuses all but a URL with one of the schemes. It never shows the text, which may hold a password.
func (r *reader) webURL(v *value, text string, schemes ...string) {
	parsed, err := url.Parse(text)
	switch {
	case err != nil || !slices.Contains(schemes, parsed.Scheme) || !strings.HasPrefix(text, parsed.Scheme) || parsed.Hostname() == "":
		r.refuse(v, "this is not an "+oneOf(schemes)+" URL", "write one such as https://example.com/path")
	case parsed.User != nil:
		r.refuse(v, "a user name or password in a URL is not supported", "use an address that needs no login")
	case strings.ContainsFunc(text, unicode.IsSpace):
		r.refuse(v, "the URL has a space in it", "remove it, or write it as %20")
	}
}

func hasControl(text string) bool { return strings.ContainsFunc(text, unicode.IsControl) }

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}
