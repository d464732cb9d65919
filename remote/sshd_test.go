package remote

import (
	"bufio"
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/crypto/ssh"
)

const (
	opsPassword     = `o p$s%'pw`
	opsPasswordHash = "$6$kedgetest$RPz4yvr2JJpVyJ67n6iiojZQNOZv5MdJDwdcQKrxhjOVE10PIinMEj/v/muNbHMNFN67t.fnZKm5XQBURtb1E."
)

// isolate gives sshd its own accounts, sudoers, /run and systemd, in a mount namespace.
const isolate = `set -e
for file in passwd shadow group sudoers; do mount --bind "$1/$file" /etc/$file; done
mount --bind "$1/run" /run
mount --bind testdata/systemd /usr/local/sbin
exec /usr/sbin/sshd -D -e -f "$1/sshd_config"`

// server is a real sshd on loopback, with the accounts root and ops.
type server struct {
	t       *testing.T
	dir     string
	address string
	key     string // a file that both accounts accept
	hostKey ssh.Signer
	log     syncBuffer
}

// setup is how a server differs from the usual.
type setup struct {
	sshd    string // lines of sshd_config, in which DIR is the server's folder
	sudoers string
	listen  string
	files   map[string]string
}

func startServer(t *testing.T, set setup) *server {
	t.Helper()
	for _, program := range []string{"/usr/sbin/sshd", "ssh", "sudo", "unshare"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("needs %s", program)
		}
	}
	if exec.CommandContext(t.Context(), "unshare", "--mount", "true").Run() != nil {
		t.Skip("needs root, to give sshd a mount namespace")
	}
	if set.listen == "" {
		set.listen = "127.0.0.1"
	}
	if set.sudoers == "" {
		set.sudoers = "ops ALL=(ALL) NOPASSWD: ALL"
	}

	s := &server{t: t, dir: t.TempDir(), address: freeAddress(t, set.listen)}
	must(t, os.Chmod(filepath.Dir(s.dir), 0o755))
	must(t, os.MkdirAll(s.path("run/sshd"), 0o755))
	s.key, s.hostKey = s.path("id"), writeKey(t, s.path("host_key"), "")
	files := map[string]string{
		"authorized_keys": authorized(writeKey(t, s.key, "").PublicKey()),
		"passwd":          "root:x:0:0::DIR:/bin/sh\nops:x:4242:4243::DIR:/bin/bash\nsshd:x:101:65534::/run/sshd:/bin/false\n",
		"shadow":          "root:*:19000::::::\nops:" + opsPasswordHash + ":19000::::::\n",
		"group":           "root:x:0:\nops:x:4243:\n",
		"sudoers":         "Defaults !fqdn\n" + set.sudoers + "\n",
		"ssh_config":      "IdentityAgent none\nIdentityFile DIR/absent\nUserKnownHostsFile DIR/known_hosts\nGlobalKnownHostsFile none\n",
		"sshd_config": set.sshd + "\nListenAddress " + s.address + "\nHostKey DIR/host_key\nAuthorizedKeysFile DIR/authorized_keys\n" +
			"PidFile none\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n",
	}
	maps.Copy(files, set.files)
	for name, content := range files {
		s.write(name, content)
	}
	must(t, os.Chmod(s.path("sudoers"), 0o440))

	sshd := exec.CommandContext(t.Context(), "unshare", "--mount", "sh", "-c", isolate, "sh", s.dir)
	stderr, err := sshd.StderrPipe()
	must(t, err)
	must(t, sshd.Start())
	t.Cleanup(func() { _ = sshd.Wait() })
	lines := bufio.NewReader(io.TeeReader(stderr, &s.log))
	if _, _, err := readUntil(lines, "Server listening"); err != nil {
		t.Fatalf("sshd did not start: %s", s.log.String())
	}
	go func() { _, _ = io.Copy(io.Discard, lines) }()
	return s
}

func (s *server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *server) write(name, content string) {
	must(s.t, os.WriteFile(s.path(name), []byte(strings.ReplaceAll(content, "DIR", s.dir)), 0o644))
}

func (s *server) read(name string) string {
	content, _ := os.ReadFile(s.path(name))
	return string(content)
}

// configure puts lines ahead of the client's ssh_config.
func (s *server) configure(lines string) {
	s.write("ssh_config", lines+"\nHost *\n"+s.read("ssh_config"))
}

func (s *server) port() string {
	_, port, _ := net.SplitHostPort(s.address)
	return port
}

func (s *server) knownName() string { return "[127.0.0.1]:" + s.port() }

func (s *server) logins() int { return strings.Count(s.log.String(), "Accepted ") }

// pool returns a pool that logs in as root and trusts new hosts, unless changed.
func (s *server) pool(changes ...func(*Options)) *Pool {
	options := Options{User: "root", Key: s.key, Config: s.path("ssh_config"), HostKeyPolicy: policyAcceptNew}
	for _, change := range changes {
		change(&options)
	}
	p := NewPool(options)
	s.t.Cleanup(func() { _ = p.Close() })
	return p
}

func (s *server) host(changes ...func(*Options)) *Host {
	return s.pool(changes...).Host(Target{Destination: s.address})
}

func asOps(o *Options)    { o.User = "ops" }
func noKey(o *Options)    { o.Key = "" }
func noPolicy(o *Options) { o.HostKeyPolicy = "" }

func newKey(t *testing.T) (ed25519.PrivateKey, ssh.Signer) {
	_, key, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	must(t, err)
	return key, signer
}

func writeKey(t *testing.T, path, passphrase string) ssh.Signer {
	key, signer := newKey(t)
	block, err := ssh.MarshalPrivateKey(key, "")
	if passphrase != "" {
		block, err = ssh.MarshalPrivateKeyWithPassphrase(key, "", []byte(passphrase))
	}
	must(t, err)
	must(t, os.WriteFile(path, pem.EncodeToMemory(block), 0o600))
	return signer
}

func authorized(key ssh.PublicKey) string { return string(ssh.MarshalAuthorizedKey(key)) }

func listen(t *testing.T, host string) net.Listener {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		t.Skipf("cannot listen on %s: %v", host, err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func freeAddress(t *testing.T, host string) string {
	listener := listen(t, host)
	must(t, listener.Close())
	return listener.Addr().String()
}

func serve(t *testing.T, handle func(net.Conn)) (address string) {
	listener := listen(t, "127.0.0.1")
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				handle(conn)
				_ = conn.Close()
			}()
		}
	}()
	return listener.Addr().String()
}

// wire is a TCP relay to a server that can be cut, refuse, or fall silent.
type wire struct {
	address      string
	down, silent atomic.Bool
	conns        sync.Map
}

func (s *server) wire() *wire {
	w := &wire{}
	s.t.Cleanup(w.cut)
	w.address = serve(s.t, func(client net.Conn) {
		if w.down.Load() {
			return
		}
		sshd, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", s.address)
		if err != nil {
			return
		}
		w.conns.Store(client, nil)
		w.conns.Store(sshd, nil)
		go w.carry(sshd, client)
		w.carry(client, sshd)
	})
	return w
}

func (w *wire) carry(to, from net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			_ = to.Close()
			return
		}
		if !w.silent.Load() {
			_, _ = to.Write(buffer[:n])
		}
	}
}

func (w *wire) cut() {
	for conn := range w.conns.Range {
		_ = conn.(net.Conn).Close()
	}
}

// person answers every question the same way.
type person struct {
	agrees bool
	secret string
	asked  atomic.Int32
}

func (p *person) Confirm(string) (bool, error) {
	p.asked.Add(1)
	return p.agrees, nil
}

func (p *person) Secret(string) (string, error) {
	p.asked.Add(1)
	return p.secret, nil
}

func (p *person) atTerminal(o *Options) { o.Prompt = p }

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

func (b *syncBuffer) asLog(o *Options) { o.Log = b }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func wantIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// works checks that commands and files work as root.
func works(t *testing.T, h *Host) {
	t.Helper()
	out, err := h.Run(t.Context(), "id", "-u")
	must(t, err)
	equal(t, string(out), "0\n")
	_, err = h.ReadFile(t.Context(), "/etc/sudoers")
	must(t, err)
}

// refused checks why a host cannot be used.
func refused(t *testing.T, h *Host, name string, mentions ...string) {
	t.Helper()
	_, err := h.Login(t.Context())
	if refusal, ok := errors.AsType[*Error](err); !ok || refusal.Name != name {
		t.Fatalf("got %#v, want an error named %s", err, name)
	}
	equal(t, errors.Is(err, ErrUnreachable), name == "unreachable")
	for _, text := range mentions {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q does not mention %q", err, text)
		}
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (s *server) await(name string) {
	s.t.Helper()
	eventually(s.t, fmt.Sprint(name, " is written"), func() bool { return s.read(name) != "" })
}

func background(work func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return done
}
