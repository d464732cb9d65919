package remote

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync/atomic"
)

// Host is one machine. It is safe for concurrent use.
type Host struct {
	pool    *Pool
	target  Target
	link    shared[*link]
	sudo    sudoGate
	reached atomic.Bool // it has had a link
}

// Login is the account that SSH logs in to, before sudo.
type Login struct {
	User, Home string
	UID, GID   int
	Address    netip.Addr // the host's end of the SSH connection
}

// Login connects if need be, and says as whom.
func (h *Host) Login(ctx context.Context) (Login, error) {
	l, err := h.connected(ctx)
	if err != nil {
		return Login{}, err
	}
	return l.login, nil
}

// connected returns a live link. Concurrent callers share one dial and its outcome.
func (h *Host) connected(ctx context.Context) (*link, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return h.link.get(h.dial).wait(ctx)
}

func (h *Host) dial() (*link, error) {
	l, err := openLink(h)
	switch {
	case h.pool.life.Err() != nil:
		return nil, errClosed
	case err == nil:
		h.reached.Store(true)
		h.logf("connected as %s", l.login.User)
		return l, nil
	case h.reached.Load() && errors.Is(err, ErrUnreachable):
		err = fmt.Errorf("%w: %w", ErrLost, err)
	}
	h.logf("%v", err)
	return nil, err
}

// Hostname is the name or address that ssh_config gives the host. Nothing is dialled.
func (h *Host) Hostname() (string, error) {
	resolved, err := h.pool.resolve(h.target, h.pool.options.User)
	if err != nil {
		return "", err
	}
	return resolved.get("hostname"), nil
}
