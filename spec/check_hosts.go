package spec

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/util/validation"
)

// inventory is what hosts must not share or collide with, across all groups.
type inventory struct {
	destinations, names, addresses claims
	ranges                         []netip.Prefix
	hosts                          int
}

func (r *reader) groups(v *value, c *Cluster) {
	seen := inventory{destinations: claims{}, names: claims{}, addresses: claims{}}
	if v.at("network", "pods").isSound() && v.at("network", "services").isSound() {
		seen.ranges = slices.Concat(c.Network.Pods, c.Network.Services)
	}
	if len(c.ControlPlane.Hosts) == 0 {
		r.refuse(v.at("controlPlane", "hosts"), "a cluster needs a control plane", "list one host, or three to survive the loss of one")
	}
	r.group(v.at("controlPlane"), &c.ControlPlane.Group, &seen)
	c.ControlPlane.Upgrade = cmp.Or(c.ControlPlane.Upgrade, UpgradeSwap)

	names := claims{}
	for i := range c.Workers {
		at, workers := v.at("workers").item(i), &c.Workers[i]
		if strings.EqualFold(workers.Name, ControlPlaneGroup) {
			r.refuse(at.at("name"), "this name is reserved for the control planes", "choose another")
		}
		r.dnsLabel(at.at("name"), workers.Name)
		r.unique(names, at.at("name"), "group name", workers.Name)
		if limit := at.at("maxUnavailable"); limit.isGiven() && !countOrPercentage.MatchString(workers.MaxUnavailable) {
			r.refuse(limit, quote(workers.MaxUnavailable)+" is not a count or a percentage", "write a number from 1, or 1% to 100%")
		}
		r.group(at, &workers.Group, &seen)
	}
}

var countOrPercentage = regexp.MustCompile(`^([1-9][0-9]{0,5}|[1-9][0-9]?%|100%)$`)

func (r *reader) group(v *value, g *Group, seen *inventory) {
	for i, host := range g.Hosts {
		r.host(v.at("hosts").item(i), host, seen)
	}
	r.labels(v.at("labels"))
	r.annotations(v.at("annotations"))
	taints := claims{}
	for i, taint := range g.Taints {
		at := v.at("taints").item(i)
		r.taint(at, taint)
		r.unique(taints, at, "taint", taint.Key+":"+taint.Effect)
	}
	r.settings(v, &g.Settings)
}

func (r *reader) host(v *value, h Host, seen *inventory) {
	if seen.hosts++; seen.hosts == maxHosts+1 {
		r.refuse(v, fmt.Sprintf("the file has more than %d hosts", maxHosts), "split the cluster")
	}
	r.unique(seen.destinations, v.at("ssh"), "host", r.destination(v.at("ssh"), h.SSH))
	if h.Name != "" {
		r.dnsName(v.at("name"), h.Name, "node name")
		r.unique(seen.names, v.at("name"), "node name", h.Name)
	}
	for i, address := range h.Addresses {
		at := v.at("addresses").item(i)
		if !address.IsGlobalUnicast() {
			r.refuse(at, "other nodes cannot reach "+address.String(), "give the address of one of the host's network interfaces")
		}
		if j := slices.IndexFunc(seen.ranges, func(p netip.Prefix) bool { return p.Contains(address) }); j >= 0 {
			r.refuse(at, fmt.Sprintf("%s is inside %s, which is for pods or services", address, seen.ranges[j]), "choose ranges under network that no host is in")
		}
		r.unique(seen.addresses, at, "address", address.String())
	}
	r.onePerFamily(v.at("addresses"), h.Addresses, "address")
	r.hostKey(v.at("hostKey"), h.HostKey)
	r.labels(v.at("labels"))
}

// destinationPattern is [ssh://][user@]host[:port], or an IPv6 address in place of host.
var destinationPattern = regexp.MustCompile(`^(?:ssh://)?(?:[^-\s\pC:][^\s\pC:]*@)?([\pL\pN_\[:][\pL\pN_.:%+\[\]-]*)$`)

// destination checks what is given to ssh, and returns the part that tells hosts apart.
func (r *reader) destination(v *value, text string) string {
	const remedy = "write one host an entry: an alias, a name, an address, or user@host:port"
	match := destinationPattern.FindStringSubmatch(text)
	if match == nil { // not shown if it may be user:password@host
		r.refuse(v, quote(text[strings.LastIndex(text, "@")+1:])+" is not an SSH destination, or has no plain user name before it", remedy)
		return ""
	}
	host, port, ok := splitHostPort(match[1], "22")
	switch {
	case !ok:
		r.refuse(v, quote(match[1])+" is not a host, or a host and a port from 1 to 65535", remedy)
	case port != "22":
		return net.JoinHostPort(host, port)
	}
	return host
}

// splitHostPort reads host or host:port, and spells the host in its one usual way.
func splitHostPort(text, defaultPort string) (host, port string, ok bool) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = text, defaultPort
		if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
			host = text[1 : len(text)-1]
		}
	}
	if address, err := netip.ParseAddr(host); err == nil {
		return address.String(), port, isPort(port)
	}
	return strings.ToLower(host), port, isPort(port) && host != "" && !strings.ContainsAny(host, ":[]")
}

func (r *reader) hostKey(v *value, text string) {
	if text == "" {
		return
	}
	if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text)); err != nil {
		r.refuse(v, "this is not an SSH public key", `copy the host's /etc/ssh/ssh_host_ed25519_key.pub, which reads "ssh-ed25519 AAAA..."`)
	}
}

func (r *reader) ssh(v *value, s *SSH) {
	if strings.HasPrefix(s.User, "-") || strings.ContainsAny(s.User, " :") || hasControl(s.User) {
		r.refuse(v.at("user"), "this is not a user name", "give the name that you log in with")
	}
	s.Key = r.sshKey(v.at("key"), &s.KeySecret)
	s.Config, s.KnownHosts = r.localPath(v.at("config")), r.localPath(v.at("knownHosts"))
	if s.Jump != nil {
		r.destination(v.at("jump", "ssh"), s.Jump.SSH)
		r.hostKey(v.at("jump", "hostKey"), s.Jump.HostKey)
		if v.at("jump").kind == mapping {
			s.Jump.Key = r.sshKey(v.at("jump", "key"), &s.Jump.KeySecret)
		}
	}
	r.password(v.at("sudoPassword"), &s.SudoPassword)
}

// sshKey gives the key's path, unless it is a secret.
func (r *reader) sshKey(v *value, secret *Secret) string {
	if !r.secretInstead(v, secret) {
		return r.localPath(v)
	}
	if _, err := ssh.ParsePrivateKey([]byte(secret.Reveal())); err != nil && secret.value != nil {
		r.refuse(v, "this is not a private key in OpenSSH or PEM form, with no passphrase", "give such a key; one with a passphrase goes in the agent")
	}
	return ""
}

func (r *reader) annotations(v *value) {
	for _, annotation := range v.children {
		r.valid(annotation, annotation.name, "annotation key", validation.IsQualifiedName(strings.ToLower(annotation.name)), keyRemedy)
		if strings.HasPrefix(annotation.name, "kedge/") {
			r.refuse(annotation, "annotations that start with kedge/ are kedge's own", "choose another key")
		}
	}
}

const (
	keyRemedy   = "use up to 63 letters, digits and -_. with a letter or digit at each end, after an optional prefix such as example.com/"
	valueRemedy = "leave it empty, or use up to 63 letters, digits and -_. with a letter or digit at each end"
)

func (r *reader) labels(v *value) {
	for _, label := range v.children {
		r.valid(label, label.name, "label key", validation.IsQualifiedName(label.name), keyRemedy)
		r.valid(label, label.text, "label value", validation.IsValidLabelValue(label.text), valueRemedy)
	}
}

func (r *reader) taint(v *value, t Taint) {
	if t.Effect == "" {
		r.refuse(v.at("effect"), "the taint has no effect", "write key=value:NoSchedule")
	}
	r.choice(v.at("effect"), t.Effect, taintEffects)
	r.valid(v.at("key"), t.Key, "taint key", validation.IsQualifiedName(t.Key), keyRemedy)
	r.valid(v.at("value"), t.Value, "taint value", validation.IsValidLabelValue(t.Value), valueRemedy)
}

var taintEffects = func() []string {
	effect, _ := reflect.TypeFor[Taint]().FieldByName("Effect")
	return strings.Split(effect.Tag.Get("choices"), ",")
}()
