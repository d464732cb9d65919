package remote

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"
	"golang.org/x/sync/errgroup"
)

func TestNoisyLoginWithSudo(t *testing.T) { // ssh-09
	t.Parallel()
	s := startServer(t, setup{files: map[string]string{".bashrc": "echo Welcome; printf 'no newline'; printf oops >&2; umask 077; export LC_ALL=POSIX PATH=/usr/bin NOISE=1"}})
	h := s.pool().Host(Target{Destination: "ops@" + s.address})
	works(t, h)
	login, err := h.Login(t.Context())
	must(t, err)
	equal(t, fmt.Sprint(login), fmt.Sprintf("{ops %s 4242 4243 127.0.0.1}", s.dir))
	out, err := h.Run(t.Context(), "sh", "-c", "echo $(umask) $LC_ALL $PWD $NOISE")
	must(t, err)
	equal(t, string(out), "0022 C /\n")
}

func TestIPv6(t *testing.T) {
	t.Parallel()
	login, err := startServer(t, setup{listen: "::1"}).host().Login(t.Context())
	must(t, err)
	equal(t, login.Address.String(), "::1")
}

func TestSudoPassword(t *testing.T) { // ssh-07
	t.Parallel()
	s := startServer(t, setup{sudoers: "ops ALL=(ALL) ALL"})
	refused(t, s.host(asOps), "sudo-password", "needs a password")
	refused(t, s.host(asOps, func(o *Options) { o.SudoPassword = opsPassword + "\nid" }), "sudo-password", "more than one line")

	var log syncBuffer
	works(t, s.host(asOps, log.asLog, func(o *Options) { o.SudoPassword = opsPassword }))
	equal(t, strings.Contains(log.String(), opsPassword), false)

	user := &person{secret: opsPassword}
	works(t, s.host(asOps, user.atTerminal))
	equal(t, user.asked.Load(), 1)

	refused(t, s.host(asOps, func(o *Options) { o.SudoPassword = "wrong" }), "sudo-password", "refused the password")
}

func TestAccountsThatCannotBeUsed(t *testing.T) { // ssh-06, ssh-12
	t.Parallel()
	for name, set := range map[string]setup{
		"sudo-tty":         {sudoers: "Defaults requiretty\nops ALL=(ALL) NOPASSWD: ALL"},
		"sudo-denied":      {sudoers: "Defaults !authenticate\nops ALL=(ALL) /usr/bin/true"},
		"password-expired": {sshd: "UsePAM yes", files: map[string]string{"shadow": "ops:" + opsPasswordHash + ":0::::::\n"}},
		"ssh-session":      {sshd: "ForceCommand echo Please login as the user ubuntu"},
	} {
		t.Run(name, func(t *testing.T) { refused(t, startServer(t, set).host(asOps), name, "ops") })
	}
}

func TestBootingHostIsUnreachable(t *testing.T) {
	t.Parallel()
	s := startServer(t, setup{sshd: "UsePAM yes", files: map[string]string{"run/nologin": "System is booting up.\n"}})
	h := s.host(asOps)
	refused(t, h, "unreachable", "booting")
	must(t, os.Remove(s.path("run/nologin")))
	works(t, h)
}

func TestUnreachable(t *testing.T) {
	t.Parallel()
	s := startServer(t, setup{})
	s.configure("ConnectTimeout 1")
	mute := serve(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	refused(t, s.pool().Host(Target{Destination: freeAddress(t, "127.0.0.1")}), "unreachable", "refused")
	refused(t, s.pool().Host(Target{Destination: mute}), "unreachable", "no answer")
}

func TestKeys(t *testing.T) {
	t.Parallel()
	s := startServer(t, setup{})
	writeKey(t, s.path("wrong"), "")
	refused(t, s.host(func(o *Options) { o.Key = s.path("wrong") }), "ssh-denied", s.path("wrong"))
	refused(t, s.host(func(o *Options) { o.Key = s.path("missing") }), "ssh-key", s.path("missing"))

	s.write("authorized_keys", authorized(writeKey(t, s.path("locked-ops"), "sesame").PublicKey()))
	writeKey(t, s.path("unwanted"), "other")
	s.configure("IdentityFile DIR/unwanted\nIdentityFile DIR/locked-%r")
	refused(t, s.host(asOps, noKey), "ssh-denied", "needs a passphrase")
	user := &person{secret: "sesame"}
	p := s.pool(asOps, noKey, user.atTerminal)
	works(t, p.Host(Target{Destination: s.address}))
	works(t, p.Host(Target{Destination: "ops@" + s.address}))
	equal(t, user.asked.Load(), 1)
}

func TestLockedRSAKeyInPEM(t *testing.T) {
	t.Parallel()
	s := startServer(t, setup{})
	must(t, exec.CommandContext(t.Context(), "ssh-keygen", "-q", "-t", "rsa", "-b", "2048", "-m", "PEM", "-N", "sesame", "-f", s.path("rsa")).Run())
	s.write("authorized_keys", s.read("rsa.pub"))
	s.key = s.path("rsa")
	works(t, s.host((&person{secret: "sesame"}).atTerminal))
	must(t, os.Remove(s.path("rsa.pub")))
	works(t, s.host((&person{secret: "sesame"}).atTerminal))
}

func TestLoginPassword(t *testing.T) {
	t.Parallel()
	s := startServer(t, setup{sshd: "PasswordAuthentication yes"})
	works(t, s.host(asOps, noKey, (&person{secret: opsPassword}).atTerminal))
}

func TestAgent(t *testing.T) {
	t.Parallel()
	s := startServer(t, setup{})
	keys := agent.NewKeyring()
	var last ssh.Signer
	for range 8 {
		key, signer := newKey(t)
		must(t, keys.Add(agent.AddedKey{PrivateKey: key}))
		last = signer
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", s.path("agent"))
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _ = agent.ServeAgent(keys, conn) }()
		}
	}()
	s.configure("IdentityAgent DIR/agent")
	works(t, s.host()) // the options' key comes before the agent's

	s.write("authorized_keys", authorized(last.PublicKey()))
	refused(t, s.host(noKey), "ssh-denied", "Too many authentication failures")
	s.write("last.pub", authorized(last.PublicKey()))
	s.configure("IdentityFile DIR/last.pub")
	works(t, s.host(noKey))
}

func certify(t *testing.T, authority ssh.Signer, key ssh.PublicKey, kind uint32, principal string) string {
	certificate := &ssh.Certificate{Key: key, CertType: kind, ValidPrincipals: []string{principal}, ValidBefore: ssh.CertTimeInfinity}
	must(t, certificate.SignCert(rand.Reader, authority))
	return authorized(certificate)
}

func TestCertificates(t *testing.T) {
	t.Parallel()
	_, authority := newKey(t)
	hostKey := t.TempDir() + "/key"
	s := startServer(t, setup{
		sshd: "TrustedUserCAKeys DIR/ca.pub\nHostCertificate DIR/host-cert.pub\nHostKey " + hostKey,
		files: map[string]string{
			"ca.pub":        authorized(authority.PublicKey()),
			"host-cert.pub": certify(t, authority, writeKey(t, hostKey, "").PublicKey(), ssh.HostCert, "127.0.0.1"),
			"known_hosts":   "@cert-authority * " + authorized(authority.PublicKey()),
		},
	})
	s.key = s.path("certified")
	s.write("certified-cert.pub", certify(t, authority, writeKey(t, s.key, "").PublicKey(), ssh.UserCert, "root"))
	works(t, s.host(noPolicy))

	s.configure("Host other\nHostName 127.0.0.1\nHostKeyAlias other")
	refused(t, s.pool(noPolicy).Host(Target{Destination: "other:" + s.port()}), "host-key-unknown")
	s.write("known_hosts", s.read("known_hosts")+"@revoked * "+authorized(authority.PublicKey()))
	refused(t, s.host(), "host-key-revoked")
}

func TestHostKeys(t *testing.T) {
	t.Parallel()
	s := startServer(t, setup{})
	shown := ssh.FingerprintSHA256(s.hostKey.PublicKey())
	_, other := newKey(t)

	refused(t, s.host(noPolicy), "host-key-unknown", shown)
	refused(t, s.host(noPolicy, (&person{}).atTerminal), "host-key-unknown")
	works(t, s.pool(noPolicy).Host(Target{Destination: s.address, HostKey: authorized(s.hostKey.PublicKey())}))
	refused(t, s.pool().Host(Target{Destination: s.address, HostKey: authorized(other.PublicKey())}), "host-key-changed", shown)
	equal(t, s.read("known_hosts"), "")

	s.configure("HashKnownHosts yes")
	s.write("known_hosts", "a line that is not a key, and has no end")
	works(t, s.host(noPolicy, (&person{agrees: true}).atTerminal))
	equal(t, strings.Contains(s.read("known_hosts"), "\n|1|"), true)
	must(t, exec.CommandContext(t.Context(), "ssh", "-F", s.path("ssh_config"), "-o", "BatchMode=yes", "-i", s.key, "ssh://root@"+s.address, "true").Run())
	works(t, s.host(noPolicy))

	s.write("known_hosts", "# old\n"+knownhosts.HashHostname(s.knownName())+" "+authorized(other.PublicKey()))
	refused(t, s.host(), "host-key-changed", shown, ssh.FingerprintSHA256(other.PublicKey()), "known_hosts:2")

	s.configure("StrictHostKeyChecking no\nUserKnownHostsFile /dev/null")
	works(t, s.host(noPolicy))
	refused(t, s.host(func(o *Options) { o.HostKeyPolicy = policyStrict }), "host-key-unknown")
}

func TestOnlyOneKindOfHostKeyIsKnown(t *testing.T) { // ssh-01
	t.Parallel()
	key := t.TempDir() + "/ecdsa"
	if exec.CommandContext(t.Context(), "ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-f", key).Run() != nil {
		t.Skip("needs ssh-keygen")
	}
	s := startServer(t, setup{sshd: "HostKey " + key})
	for _, known := range []ssh.PublicKey{readPublicKey(key + ".pub"), s.hostKey.PublicKey()} {
		s.write("known_hosts", s.knownName()+" "+authorized(known))
		works(t, s.host(noPolicy))
	}
}

func TestOneConnectionToEachBastion(t *testing.T) { // ssh-04
	t.Parallel()
	outer, inner, s := startServer(t, setup{sshd: "MaxStartups 2"}), startServer(t, setup{sshd: "MaxStartups 2"}), startServer(t, setup{})
	s.configure(fmt.Sprintf("Host node*\nProxyJump outer,root@%s\nPort %s\nHost outer\nPort %s\nUser ops\nHost *\nHostName 127.0.0.1\nIdentityFile %s\nIdentityFile %s",
		inner.address, s.port(), outer.port(), outer.key, inner.key))
	p := s.pool()
	var group errgroup.Group
	for i := range 5 {
		group.Go(func() error {
			_, err := p.Host(Target{Destination: fmt.Sprint("node", i)}).Login(t.Context())
			return err
		})
	}
	must(t, group.Wait())
	eventually(t, "sshd has logged the logins", func() bool { return s.logins() == 5 })
	equal(t, []int{outer.logins(), inner.logins()}, []int{1, 1})
}

func TestJumpOption(t *testing.T) {
	t.Parallel()
	s := startServer(t, setup{sshd: "Match User ops\nDisableForwarding yes\nMatch all"})
	w := s.wire()
	via := func(destination string) func(*Options) {
		return func(o *Options) { o.Jump = &Target{Destination: destination} }
	}
	refused(t, s.host(via("ops@"+s.address)), "bastion-forwarding", "forbids TCP forwarding")
	refused(t, s.host(via(freeAddress(t, "127.0.0.1"))), "unreachable", "bastion")
	refused(t, s.pool(via(s.address)).Host(Target{Destination: freeAddress(t, "127.0.0.1")}), "unreachable", "from bastion")

	h := s.host(via(w.address))
	works(t, h)
	w.cut()
	eventually(t, "the bastion is redialled", func() bool {
		_, err := h.Run(t.Context(), "true")
		return err == nil
	})
}

func TestProxyCommand(t *testing.T) {
	t.Parallel()
	s := startServer(t, setup{})
	s.configure("Host broken\nHostName 127.0.0.1\nProxyCommand sh -c 'echo no way to %n >&2'\n" +
		"Host node\nHostName 127.0.0.1\nProxyCommand ssh -F DIR/ssh_config -i DIR/id -o StrictHostKeyChecking=accept-new -p %p -W %h:%p %r@%h")
	works(t, s.pool().Host(Target{Destination: "node:" + s.port()}))
	refused(t, s.pool().Host(Target{Destination: "broken"}), "unreachable", "no way to broken")
}

// Each ProxyCommand makes a connection of its own to the bastion, which kedge cannot share.
func TestProxyCommandsPastMaxStartups(t *testing.T) { // ssh-04
	t.Parallel()
	bastion, s := startServer(t, setup{sshd: "MaxStartups 2"}), startServer(t, setup{})
	s.configure(fmt.Sprintf("Host node*\nHostName 127.0.0.1\nPort %s\nProxyCommand ssh -F DIR/ssh_config -i %s -o StrictHostKeyChecking=accept-new -p %s -W %%h:%%p root@%%h",
		s.port(), bastion.key, bastion.port()))
	p := s.pool()
	var group errgroup.Group
	for i := range 12 {
		group.Go(func() error {
			_, err := p.Host(Target{Destination: fmt.Sprint("node", i)}).Login(t.Context())
			return err
		})
	}
	must(t, group.Wait())
}
