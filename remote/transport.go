package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// maxHandshakes stays under sshd's default MaxStartups, which a ProxyCommand's bastion counts.
const maxHandshakes = 8

// transport is a way to an sshd's port.
type transport struct {
	handshakes slots
	// retries is shared by the hosts that one sshd may be counting together.
	retries slots
	open    func(context.Context) (net.Conn, error)
}

// bastion is the one connection that all hosts behind it share.
type bastion struct {
	connection shared[*connection]
	handshakes slots
}

func (p *Pool) transport(ctx context.Context, h *hop) (transport, error) {
	if h.via != nil {
		return p.throughBastion(ctx, h)
	}
	if command := h.get("proxycommand"); command != "" && command != "none" {
		return transport{p.proxied, p.proxyRetries, func(context.Context) (net.Conn, error) { return startProxy(p.life, h.expand(command)) }}, nil
	}
	return transport{make(slots, 1), make(slots, 1), func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, h.network(), h.address())
	}}, nil
}

func (p *Pool) throughBastion(ctx context.Context, h *hop) (transport, error) {
	b := p.bastions.get(h.via.id(), func() *bastion { return &bastion{handshakes: make(slots, maxHandshakes)} })
	c, err := b.connection.get(func() (*connection, error) { return p.connect(p.life, h.via) }).wait(ctx)
	if err != nil {
		return transport{}, err
	}
	return transport{b.handshakes, make(slots, 1), func(ctx context.Context) (net.Conn, error) {
		conn, err := c.forward(ctx, h.address())
		if isProhibited(err) {
			return nil, &Error{
				Name:   "bastion-forwarding",
				Cause:  fmt.Sprintf("%s forbids TCP forwarding to %s", h.via.name, h.address()),
				Remedy: "allow it in the bastion's sshd_config (AllowTcpForwarding, PermitOpen), or use a ProxyCommand",
			}
		}
		if err != nil {
			return nil, fmt.Errorf("from %s: %w", h.via.name, err)
		}
		return conn, nil
	}}, nil
}

func isProhibited(err error) bool {
	refusal, ok := errors.AsType[*ssh.OpenChannelError](err)
	return ok && refusal.Reason == ssh.Prohibited
}

// asConn gives a stream deadlines, and a Close that ends reads and writes at
// once. An SSH channel has neither: it waits for the other side.
func asConn(stream io.ReadWriteCloser) net.Conn {
	near, far := net.Pipe()
	go func() {
		_, _ = io.Copy(far, stream)
		_ = far.Close()
	}()
	go func() {
		_, _ = io.Copy(stream, far)
		_ = stream.Close()
	}()
	return near
}

// proxy is a running ProxyCommand.
type proxy struct {
	io.Reader
	io.Writer
	stop func() (complaint string)
}

// ignoreInterrupt keeps the connection through a Ctrl-C, after which kedge
// finishes the steps in flight. A new process group would lose the terminal.
const ignoreInterrupt = `trap "" INT; exec "$@"`

func startProxy(ctx context.Context, command string) (net.Conn, error) {
	var stderr lastWords
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", ignoreInterrupt, "sh", cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", "exec "+command)
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := cmp.Or(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	p := &proxy{stdout, stdin, sync.OnceValue(func() string {
		_ = stdin.Close()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return ending(stderr)
	})}
	return &proxyConn{asConn(p), p}, nil
}

func (p *proxy) Close() error {
	p.stop()
	return nil
}

type proxyConn struct {
	net.Conn
	proxy *proxy
}

// lastWords keeps the end of what is written to it.
type lastWords []byte

func (w *lastWords) Write(data []byte) (int, error) {
	const size = 8192
	*w = append(*w, data...)
	*w = (*w)[max(0, len(*w)-size):]
	return len(data), nil
}
