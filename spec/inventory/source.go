package inventory

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"kedge/spec"
)

// source is what a reader found, in terms that all kinds of inventory share.
type source struct {
	kind     string
	machines []*machine
	// controlPlanes and workers name the groups that have those roles by the format's own definition.
	controlPlanes, workers []string
	// ordered is for a mere list of machines: if no name tells a role, the first is the control plane.
	ordered bool
	// sharesRoles is for formats in which a control plane among the workers is meant to run pods.
	sharesRoles bool
	// describe fills in the nodes and the settings once the roles are known, so that other machines cannot be at fault.
	describe func(nodes []*machine) error

	// settings has what is said of the whole cluster.
	settings spec.Cluster
	// sshConfig is a file that says how to reach the machines. Blocks and includes are for one that has to be written.
	sshConfig string
	blocks    []SSHHost
	includes  []string

	notes notes
}

// machine is one host of an inventory.
type machine struct {
	name   string // the inventory's word for it, if it has one
	at     place
	groups []string // the most specific last

	login
	jumps []login // its bastions, from the nearest to the user
	// behind is where an ssh_config leads the address, which is then an alias.
	behind login

	nodeName  string
	addresses []netip.Addr
	labels    map[string]string
	taints    []spec.Taint

	isControlPlane bool
}

func (m *machine) String() string {
	if m.name != "" {
		return m.name
	}
	return m.address
}

// login is how to reach one sshd. Only the address must be there.
type login struct {
	address, user string
	port          int
	key, hostKey  string
}

// destination is the login as ssh takes it.
func (l login) destination() string {
	text := l.address
	if l.port != 0 {
		text = net.JoinHostPort(l.address, strconv.Itoa(l.port))
	}
	if l.user != "" {
		text = l.user + "@" + text
	}
	return text
}

// parseLogin reads [ssh://][user@]host[:port], and leaves judging the parts to check.
func parseLogin(text string) login {
	l := login{address: strings.TrimPrefix(text, "ssh://")}
	if at := strings.LastIndex(l.address, "@"); at >= 0 {
		l.user, l.address = l.address[:at], l.address[at+1:]
	}
	if host, digits, err := net.SplitHostPort(l.address); err == nil {
		if port, ok := parsePort(digits); ok {
			l.address, l.port = host, port
		}
	} else if inner := strings.Trim(l.address, "[]"); isIP(inner) {
		l.address = inner
	}
	return l
}

var (
	hostName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.+-]*$`)
	userName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.@+\\-]*$`)
)

// check lets nothing through that could mean more than a name to ssh or in its configuration.
func (l login) check(at place, whose string) error {
	bare, zone, _ := strings.Cut(l.address, "%")
	isAddress := isIP(bare) && (zone == "" || hostName.MatchString(zone))
	if !isAddress && (!hostName.MatchString(l.address) || strings.Trim(l.address, "0123456789.") == "") {
		return at.refuse(fmt.Sprintf("the address of %s, %.60q, is not a host name or an IP address", whose, l.address), "put the real address there")
	}
	if l.user != "" && !userName.MatchString(l.user) { // not shown: it may be user:password
		return at.refuse("the user of "+whose+" is not a plain user name", "put the name that you log in with there, and no password")
	}
	return nil
}

func isIP(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

var keyMaterial = regexp.MustCompile(`PRIVATE KEY|^(ssh|ecdsa)-\S+ AAAA|^[A-Za-z0-9+/=]{64,}$|^LS0tLS1|[\pC"]`)

// keyPath returns "" for a key that stands where its path should.
func (s *source) keyPath(text, whose string) string {
	if keyMaterial.MatchString(text) {
		s.notes.add("What is given as the path of an SSH key is no path, and was not copied. Put the key in a file and set ssh.key, for", whose)
		return ""
	}
	for _, home := range []string{"$HOME/", "${HOME}/"} {
		if rest, ok := strings.CutPrefix(text, home); ok {
			return "~/" + rest
		}
	}
	return text
}
