// Package remote runs commands, moves files, starts systemd units and opens TCP
// connections on hosts over SSH. Everything on a host runs as root.
//
// A Pool hands out Hosts. A Host holds a link: one or more SSH connections and
// the root sessions on them. A lost link fails the calls in flight with ErrLost,
// and the next call makes a new one.
package remote

import (
	"context"
	"io"
	"sync"

	"golang.org/x/crypto/ssh"
)

// Options say how to reach hosts. What they leave out comes from ssh_config.
type Options struct {
	User          string // for destinations that name none
	Key           string // a private key file, offered first
	Config        string // read instead of the user's ssh_config
	KnownHosts    string // used instead of the user's known_hosts
	HostKeyPolicy string // "strict", "accept-new", or empty for what ssh_config says
	SudoPassword  string
	Jump          *Target
	Keys          map[string]string // private keys that are in no file, by the name that stands for them as a Key
	Prompt        Prompter          // nil when there is no terminal
	Log           io.Writer         // commands and their output
}

// Prompter asks the user. A Pool asks one question at a time.
type Prompter interface {
	Confirm(question string) (bool, error)
	Secret(question string) (string, error)
}

// Target names one host.
type Target struct {
	Destination string // anything that ssh takes, or user@host:port
	Key         string // instead of Options.Key
	HostKey     string // the only key that the host may show, as in a .pub file
}

// Pool holds what hosts share: bastions, keys, the user's answers and the log.
type Pool struct {
	options Options
	life    context.Context
	end     context.CancelCauseFunc
	log     *logger
	user    *terminal
	trust   *trust
	keys    *keyring

	settings     memo[destination, settings]
	hosts        table[Target, *Host]
	bastions     table[string, *bastion]
	proxied      slots // handshakes in flight through a ProxyCommand
	proxyRetries slots // those of them that are not first tries
}

// NewPool returns a pool that has not dialled anything yet.
func NewPool(options Options) *Pool {
	user := &terminal{prompt: options.Prompt}
	log := &logger{out: options.Log}
	p := &Pool{
		options:      options,
		log:          log,
		user:         user,
		trust:        &trust{user: user, log: log, accepted: map[string]ssh.PublicKey{}},
		keys:         &keyring{user: user, given: options.Keys},
		proxied:      make(slots, maxHandshakes),
		proxyRetries: make(slots, 1),
	}
	p.life, p.end = context.WithCancelCause(context.Background())
	return p
}

// Host returns the one Host for a target. It dials when first used.
func (p *Pool) Host(target Target) *Host {
	return p.hosts.get(target, func() *Host { return &Host{pool: p, target: target} })
}

// Close ends every connection and fails the calls in flight. Units go on running.
func (p *Pool) Close() error {
	p.end(errClosed)
	return nil
}

// terminal puts questions to the user, one at a time and each only once.
type terminal struct {
	prompt  Prompter
	mu      sync.Mutex
	answers memo[string, string]
}

func (t *terminal) present() bool { return t.prompt != nil }

func (t *terminal) confirm(question string) (bool, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.prompt.Confirm(question)
}

// secret asks anew, for answers such as one-time codes.
func (t *terminal) secret(question string) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.prompt.Secret(question)
}

func (t *terminal) secretOnce(question string) (string, error) {
	return t.answers.get(question, func() (string, error) { return t.secret(question) })
}
