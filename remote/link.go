package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
)

// link is a host's connections and the sessions on them. Losing one connection
// ends it all.
type link struct {
	host  *Host
	hop   *hop
	life  context.Context
	end   context.CancelCauseFunc
	first *connection
	login Login

	noForwarding atomic.Bool // sshd has refused it

	queries shared[*shell]
	leases  shared[*shell] // apart, so that no slow query delays a heartbeat
	files   shared[*fileServer]
	idle    chan *shell // for commands
	growing sync.Mutex  // held while a further connection is dialled

	mu          sync.Mutex
	connections []*connection
}

const maxIdleShells = 4

func openLink(h *Host) (*link, error) {
	route, err := h.pool.route(h.target)
	if err != nil {
		return nil, err
	}
	l := &link{host: h, hop: route, idle: make(chan *shell, maxIdleShells)}
	l.life, l.end = context.WithCancelCause(h.pool.life)
	if l.first, err = l.connect(); err != nil {
		l.end(err)
		return nil, err
	}
	l.connections = []*connection{l.first}

	l.files.get(l.startFileServer)
	queries, err := l.queries.get(l.startShell).wait(context.Background())
	if err != nil {
		l.end(err)
		if errors.Is(err, ErrLost) {
			return nil, unreachable(route.name, "the connection was closed during the login")
		}
		return nil, err
	}
	l.login = queries.login
	return l, nil
}

func (l *link) alive() bool { return l.life.Err() == nil && l.first.alive() }

func (l *link) connect() (*connection, error) {
	c, err := l.host.pool.connect(l.life, l.hop)
	if err == nil {
		context.AfterFunc(c.life, func() { l.end(context.Cause(c.life)) })
	}
	return c, err
}

// lost is the error for a call whose session ended under it.
func (l *link) lost(why error) error {
	if l.host.pool.life.Err() != nil {
		return errClosed
	}
	if l.life.Err() != nil {
		why = context.Cause(l.life)
	}
	// The reason is only text, so that nobody takes it for the end of a file.
	return fmt.Errorf("%s: %w: %s", l.hop.name, ErrLost, why.Error())
}

// responds reports whether the connection works, and ends the link if not. A
// session's streams end alike when its program does and when the connection does.
func (l *link) responds() bool {
	if _, _, err := l.first.SendRequest("keepalive@openssh.com", true, nil); err != nil {
		l.end(cmp.Or(context.Cause(l.first.life), errors.New("closed by the other side")))
	}
	return l.alive()
}

// broken is lost for a session that may have ended alone. It makes sure that
// the caller's next call does not find a dead link that still looks alive.
func (l *link) broken(ctx context.Context, why error) error {
	if _, err := begin(func() (bool, error) { return l.responds(), nil }).wait(ctx); err != nil {
		return err
	}
	return l.lost(why)
}

// openChannel opens a session channel, on a further connection when sshd's
// MaxSessions allows no more on those that there are.
func (l *link) openChannel() (*channel, error) {
	tried := l.connectionsFrom(0)
	channel, err := l.openChannelOn(tried)
	if !errors.Is(err, errNoSession) {
		return channel, err
	}

	l.growing.Lock()
	defer l.growing.Unlock()
	if channel, err = l.openChannelOn(l.connectionsFrom(len(tried))); !errors.Is(err, errNoSession) {
		return channel, err
	}
	c, err := l.connect()
	if errors.Is(err, ErrUnreachable) || l.life.Err() != nil {
		return nil, l.lost(cmp.Or(err, l.life.Err()))
	} else if err != nil {
		return nil, err
	}
	if channel, err = l.openChannelOn([]*connection{c}); errors.Is(err, errNoSession) {
		err = &Error{"ssh-session", l.hop.name + " allows no sessions", "raise MaxSessions in its sshd_config"}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.connections = append(l.connections, c)
	return channel, err
}

var errNoSession = errors.New("no connection has room for a session")

func (l *link) openChannelOn(connections []*connection) (*channel, error) {
	for _, c := range slices.Backward(connections) {
		channel, requests, err := c.OpenChannel("session", nil)
		if err == nil {
			return watchChannel(channel, requests), nil
		}
		if _, refused := errors.AsType[*ssh.OpenChannelError](err); !refused {
			l.end(err)
			return nil, l.lost(err)
		}
	}
	return nil, errNoSession
}

func (l *link) connectionsFrom(index int) []*connection {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.connections[index:])
}

// channel is a session channel that knows when its program has ended.
type channel struct {
	ssh.Channel
	closed chan struct{}
}

func watchChannel(c ssh.Channel, requests <-chan *ssh.Request) *channel {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		ssh.DiscardRequests(requests)
	}()
	return &channel{c, closed}
}
