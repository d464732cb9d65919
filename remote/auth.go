package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// credentials are the keys for one login, in the order in which they are offered.
type credentials struct {
	signers []ssh.Signer
	notes   []string // what was offered or passed over, for a refusal's message
	asked   bool     // the host has asked for keys
}

// gather orders keys as ssh does, except that the options' key is always
// first: sshd hangs up after six wrong ones. The agent can sign until ctx ends.
func (c *credentials) gather(ctx context.Context, h *hop, k *keyring) ([]ssh.Signer, error) {
	inAgent := agentSigners(ctx, h.agentSocket())
	*c = credentials{asked: true}
	if h.key != "" {
		file, err := k.read(h.key)
		if err != nil {
			return nil, err
		}
		c.add(h.key, k.signer(file, inAgent))
	}

	var onDisk []string
	for _, path := range h.files("identityfile") {
		switch file, err := k.read(path); {
		case errors.Is(err, fs.ErrNotExist) || path == h.key:
		case err != nil:
			c.notes = append(c.notes, err.Error())
		case holding(inAgent, file.public) != nil:
			c.add(path, holding(inAgent, file.public))
		default:
			onDisk = append(onDisk, path)
		}
	}
	if !h.isOn("identitiesonly") && len(inAgent) > 0 {
		c.signers = append(c.signers, inAgent...)
		c.notes = append(c.notes, fmt.Sprintf("the agent's keys (%d)", len(inAgent)))
	}
	for _, path := range onDisk {
		// Without its public half a locked key must be unlocked before it is offered, so it is a last resort.
		if file, _ := k.read(path); file.public != nil || len(c.signers) == 0 {
			c.add(path, k.signer(file, nil))
		}
	}
	c.certify(h)
	return c.signers, nil
}

// signer returns nil for a key that cannot be used without an agent or a terminal.
func (k *keyring) signer(file *keyFile, inAgent []ssh.Signer) ssh.Signer {
	if held := holding(inAgent, file.public); held != nil {
		return held
	}
	if file.unlock == nil || file.locked && !k.user.present() {
		return nil
	}
	if file.public == nil {
		signer, _ := file.unlock()
		return signer
	}
	return file
}

func (c *credentials) add(path string, signer ssh.Signer) {
	if signer == nil {
		c.notes = append(c.notes, "not "+path+", which needs a passphrase or ssh-add")
		return
	}
	c.signers = append(c.signers, signer)
	c.notes = append(c.notes, path)
}

// certify puts each key's certificates ahead of it, and drops repeats.
func (c *credentials) certify(h *hop) {
	paths := h.files("certificatefile")
	for _, key := range append(h.files("identityfile"), h.key) {
		if key != "" {
			paths = append(paths, key+"-cert.pub")
		}
	}
	var certificates []*ssh.Certificate
	for _, path := range paths {
		if certificate, ok := readPublicKey(path).(*ssh.Certificate); ok {
			certificates = append(certificates, certificate)
		}
	}

	var offered []ssh.Signer
	offer := func(signer ssh.Signer) {
		if holding(offered, signer.PublicKey()) == nil {
			offered = append(offered, signer)
		}
	}
	for _, signer := range c.signers {
		for _, certificate := range certificates {
			if certified, err := ssh.NewCertSigner(certificate, signer); err == nil { // it is for this key
				offer(certified)
			}
		}
		offer(signer)
	}
	c.signers = offered
}

func holding(signers []ssh.Signer, key ssh.PublicKey) ssh.Signer {
	if i := slices.IndexFunc(signers, func(s ssh.Signer) bool { return key != nil && sameKey(s.PublicKey(), key) }); i >= 0 {
		return signers[i]
	}
	return nil
}

// agentSigners treats an agent that is gone as an empty one, as ssh does.
func agentSigners(ctx context.Context, socket string) []ssh.Signer {
	if socket == "" {
		return nil
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	signers, _ := agent.NewClient(conn).Signers()
	return signers
}

// methods adds to the keys what ssh would ask for on a terminal. A key in the
// options means that a password is not the way in, but a second factor may be.
func (c *credentials) methods(ctx context.Context, h *hop, k *keyring) []ssh.AuthMethod {
	methods := []ssh.AuthMethod{ssh.PublicKeysCallback(func() ([]ssh.Signer, error) { return c.gather(ctx, h, k) })}
	user := k.user
	if !user.present() || h.isOn("batchmode") {
		return methods
	}
	who := h.get("user") + " on " + h.name
	if h.key == "" && h.get("passwordauthentication") != "no" {
		methods = append(methods, ssh.PasswordCallback(func() (string, error) { return user.secretOnce("Password of " + who) }))
	}
	if h.get("kbdinteractiveauthentication") != "no" {
		methods = append(methods, ssh.KeyboardInteractive(func(_, _ string, questions []string, _ []bool) (answers []string, err error) {
			answers = make([]string, len(questions))
			for i := 0; i < len(questions) && err == nil; i++ {
				answers[i], err = user.secret(fmt.Sprintf("%q for %s", strings.TrimRight(questions[i], ": "), who))
			}
			return answers, err
		}))
	}
	return methods
}

func (c *credentials) denied(h *hop, why error) *Error {
	offered := cmp.Or(strings.Join(c.notes, ", "), "no key was found")
	return &Error{
		Name:   "ssh-denied",
		Cause:  fmt.Sprintf("%s refused user %s (offered: %s): %s", h.name, h.get("user"), offered, strings.TrimPrefix(why.Error(), "ssh: handshake failed: ssh: ")),
		Remedy: "set ssh.user and ssh.key to what you log in with, or load the key with ssh-add",
	}
}
