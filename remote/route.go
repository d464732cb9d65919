package remote

import (
	"cmp"
	"fmt"
	"strings"

	"golang.org/x/crypto/ssh"
)

const maxJumps = 8

// hop is all that is needed to log in to one sshd.
type hop struct {
	settings
	name       string        // for messages
	via        *hop          // its bastion, if any
	key        string        // the key file that the options name
	pinned     ssh.PublicKey // the only host key allowed, if any
	knownHosts []string      // the user's files; new keys go in the first
	policy     string        // Options.HostKeyPolicy
}

// id is equal for hops that can share a connection.
func (h *hop) id() string {
	id := fmt.Sprintf("%q", []string{h.name, h.get("user"), h.address(), h.get("proxycommand"), h.key})
	if h.via != nil {
		id += h.via.id()
	}
	return id
}

// route resolves a target and the bastions before it, without connecting.
func (p *Pool) route(target Target) (*hop, error) {
	if err := p.options.check(); err != nil {
		return nil, err
	}
	target.Key = cmp.Or(target.Key, p.options.Key)
	h, err := p.resolve(target, p.options.User)
	if err != nil {
		return nil, err
	}
	if p.options.Jump == nil {
		return h, p.addConfiguredJumps(h, 0)
	}
	h.via, err = p.resolveJump(*p.options.Jump)
	return h, err
}

func (o Options) check() error {
	if o.User != "" && !isUserName(o.User) {
		return &Error{"ssh-config", fmt.Sprintf("%q is not a user name", o.User), "mend ssh.user"}
	}
	if o.HostKeyPolicy != "" && o.HostKeyPolicy != policyStrict && o.HostKeyPolicy != policyAcceptNew {
		return &Error{"ssh-config", fmt.Sprintf("%q is not a host key policy", o.HostKeyPolicy), "set ssh.hostKeyPolicy to strict or accept-new"}
	}
	return nil
}

// resolveJump resolves Options.Jump. The hosts' user and key are its defaults,
// but a user that ssh_config gives the bastion comes first.
func (p *Pool) resolveJump(jump Target) (*hop, error) {
	jump.Key = cmp.Or(jump.Key, p.options.Key)
	h, err := p.resolve(jump, "")
	if err == nil && p.options.User != "" && h.get("user") == localUser().Username {
		h, err = p.resolve(jump, p.options.User)
	}
	if err != nil {
		return nil, err
	}
	h.name = "bastion " + h.name
	return h, p.addConfiguredJumps(h, 1)
}

// addConfiguredJumps follows ProxyJump. As in ssh, only the first bastion of a
// list is reached by its own ProxyJump or ProxyCommand.
func (p *Pool) addConfiguredJumps(h *hop, depth int) error {
	list := h.expand(h.get("proxyjump"))
	if list == "" || list == "none" {
		return nil
	}
	if depth >= maxJumps {
		return &Error{"ssh-config", "ProxyJump leads in a circle at " + h.name, "set `ProxyJump none` for the first bastion"}
	}
	jumps := strings.Split(list, ",")
	for i := len(jumps) - 1; i >= 0; i-- {
		via, err := p.resolve(Target{Destination: jumps[i]}, "")
		if err != nil {
			return err
		}
		via.name = "bastion " + via.name
		h.via, h = via, via
	}
	return p.addConfiguredJumps(h, depth+1)
}

func (p *Pool) resolve(target Target, defaultUser string) (*hop, error) {
	d, err := parseDestination(target.Destination)
	if err != nil {
		return nil, err
	}
	d.user = cmp.Or(d.user, defaultUser)
	s, err := p.settings.get(d, func() (settings, error) { return readSettings(p.life, expandHome(p.options.Config), d) })
	if err != nil {
		return nil, err
	}

	h := &hop{
		settings:   s,
		name:       target.Destination,
		key:        expandHome(target.Key),
		knownHosts: s.fileList("userknownhostsfile"),
		policy:     p.options.HostKeyPolicy,
	}
	if p.options.KnownHosts != "" {
		h.knownHosts = []string{expandHome(p.options.KnownHosts)}
	}
	if h.key != "" {
		if _, err := p.keys.read(h.key); err != nil {
			return nil, &Error{"ssh-key", fmt.Sprintf("cannot read the key for %s: %v", h.name, err), "name a private key file in OpenSSH or PEM format"}
		}
	}
	if target.HostKey != "" {
		if h.pinned, _, _, _, err = ssh.ParseAuthorizedKey([]byte(target.HostKey)); err != nil {
			return nil, &Error{"ssh-config", "the hostKey of " + h.name + " is not a public key", "copy the line from /etc/ssh/ssh_host_ed25519_key.pub on the host"}
		}
	}
	return h, nil
}
