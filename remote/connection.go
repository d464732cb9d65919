package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	loginTimeout      = 2 * time.Minute // sshd's own default; a person may be typing
	keepaliveInterval = 3 * time.Second
	keepalivesMissed  = 4
	handshakeTries    = 4
)

// connection is one authenticated SSH connection.
type connection struct {
	*ssh.Client
	life context.Context // its cause says why the connection ended
}

func (c *connection) alive() bool { return c.life.Err() == nil }

// hangUp is a handshake that the other side ended with no reason given.
type hangUp struct{ error }

// connect logs in. The connection ends with life at the latest.
func (p *Pool) connect(life context.Context, h *hop) (*connection, error) {
	t, err := p.transport(life, h)
	if err != nil {
		return nil, err
	}
	if err := t.handshakes.take(life); err != nil {
		return nil, err
	}
	defer t.handshakes.free()

	// Past MaxStartups sshd hangs up on newcomers at random, so only that is tried again, by one host at a time.
	deadline := time.Now().Add(h.connectTimeout())
	inTime, cancel := context.WithDeadline(life, deadline)
	defer cancel()
	for try := 1; ; try++ {
		c, err := p.handshake(life, h, t, deadline)
		if try > 1 {
			t.retries.free()
		}
		dropped, ok := errors.AsType[hangUp](err)
		if !ok {
			return c, err
		}
		wait := time.Duration(try) * (100*time.Millisecond + rand.N(200*time.Millisecond))
		if try == handshakeTries || pause(inTime, wait) != nil || t.retries.take(inTime) != nil {
			return nil, unreachable(h.name, dropped.error)
		}
	}
}

// handshake gives the host until the deadline to show its key.
func (p *Pool) handshake(parent context.Context, h *hop, t transport, deadline time.Time) (_ *connection, err error) {
	life, end := context.WithCancelCause(parent)
	defer func() {
		if err != nil {
			end(err)
		}
	}()
	timer := time.AfterFunc(time.Until(deadline), func() { end(unreachable(h.name, "no answer in time")) })
	defer timer.Stop()

	loggingIn, loggedIn := context.WithCancel(life)
	defer loggedIn()
	conn, err := t.open(loggingIn)
	if err != nil {
		return nil, dialFailure(life, h, err)
	}
	context.AfterFunc(life, func() { _ = conn.Close() })

	var banner string
	var answered atomic.Bool
	record := h.record()
	keys := &credentials{}
	config := &ssh.ClientConfig{
		Config:            cheapAlgorithms(),
		User:              h.get("user"),
		Auth:              keys.methods(loggingIn, h, p.keys),
		HostKeyAlgorithms: hostKeyAlgorithms(h, record),
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			if !answered.Swap(true) { // it is called again at each rekeying
				timer.Reset(loginTimeout)
			}
			return p.trust.check(h, record, key)
		},
		BannerCallback: func(message string) error {
			banner += message
			return nil
		},
	}
	watched := &watchedConn{Conn: conn}
	client, channels, requests, err := ssh.NewClientConn(watched, h.address(), config)
	switch _, named := errors.AsType[*Error](err); {
	case err == nil:
		c := &connection{ssh.NewClient(client, channels, requests), life}
		c.supervise(watched, end)
		return c, nil
	case named || life.Err() != nil:
		return nil, dialFailure(life, h, err)
	case isBooting(banner):
		return nil, unreachable(h.name, ending([]byte(banner)))
	case isHangUp(err) && !keys.asked:
		return nil, hangUp{hangUpReason(conn)}
	case isHangUp(err) && banner == "":
		return nil, unreachable(h.name, hangUpReason(conn))
	case answered.Load():
		return nil, keys.denied(h, err)
	default:
		return nil, &Error{"ssh-handshake", fmt.Sprintf("%s: %v", h.name, err), "check that the port is sshd's and that it allows current algorithms"}
	}
}

func dialFailure(life context.Context, h *hop, err error) error {
	if named, ok := errors.AsType[*Error](err); ok {
		return named
	}
	if life.Err() != nil {
		return context.Cause(life)
	}
	return unreachable(h.name, err)
}

func isHangUp(err error) bool {
	_, network := errors.AsType[*net.OpError](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe)
}

func hangUpReason(conn net.Conn) error {
	if c, ok := conn.(*proxyConn); ok {
		return errors.New(strings.TrimSuffix("its ProxyCommand ended: "+c.proxy.stop(), ": "))
	}
	return errors.New("the connection was closed before the login")
}

// cheapAlgorithms prefers what costs a small host least, among the sound ones.
func cheapAlgorithms() ssh.Config {
	sound := ssh.SupportedAlgorithms()
	prefer := func(first string, all []string) []string {
		return append([]string{first}, slices.DeleteFunc(all, func(a string) bool { return a == first })...)
	}
	return ssh.Config{
		KeyExchanges: prefer(ssh.KeyExchangeCurve25519, sound.KeyExchanges),
		Ciphers:      prefer(ssh.CipherAES128GCM, sound.Ciphers),
		MACs:         sound.MACs,
	}
}

// watchedConn notes that bytes arrive. Any count as a sign of life, since on a
// slow link a keepalive's answer queues behind data.
type watchedConn struct {
	net.Conn
	silentTicks atomic.Int32
}

func (c *watchedConn) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	c.silentTicks.Store(0)
	return n, err
}

// supervise ends the connection's life when it is closed or falls silent.
func (c *connection) supervise(conn *watchedConn, end context.CancelCauseFunc) {
	go func() { end(fmt.Errorf("closed by the other side (%w)", c.Wait())) }()
	go func() {
		for pause(c.life, keepaliveInterval) == nil {
			_, _, _ = c.SendRequest("keepalive@openssh.com", true, nil)
		}
	}()
	go func() {
		for pause(c.life, keepaliveInterval) == nil {
			if conn.silentTicks.Add(1) > keepalivesMissed {
				end(errors.New("no answer to keepalives"))
			}
		}
	}()
}

// forward has sshd open a TCP connection.
func (c *connection) forward(ctx context.Context, address string) (net.Conn, error) {
	conn, err := c.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return asConn(conn), nil
}
