package remote

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"
)

//go:embed scripts/relay.bash
var relayScript string

// Dial opens a TCP connection from the host. Where sshd forbids forwarding, a
// command on the host relays it.
func (h *Host) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if network != "tcp" && network != "tcp4" && network != "tcp6" {
		return nil, net.UnknownNetworkError(network)
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return nil, &net.AddrError{Err: "invalid port", Addr: address}
	}
	l, err := h.connected(ctx)
	if err != nil {
		return nil, err
	}

	if !l.noForwarding.Load() {
		conn, err := l.first.forward(ctx, address)
		refusal, refused := errors.AsType[*ssh.OpenChannelError](err)
		switch {
		case err == nil:
			return conn, nil
		case !refused:
			return nil, cmp.Or(ctx.Err(), l.broken(ctx, err))
		case !isProhibited(err):
			return nil, l.dialError(address, refusal.Message)
		}
		l.noForwarding.Store(true)
	}
	return acquire(ctx, func() (net.Conn, error) { return l.relay(ctx, host, port) })
}

func (l *link) relay(ctx context.Context, host, port string) (net.Conn, error) {
	held, complaint, err := l.hold(ctx, []string{"bash", "-c", relayScript, "kedge-relay", host, port})
	switch {
	case err != nil:
		return nil, err
	case complaint != "":
		return nil, l.dialError(net.JoinHostPort(host, port), complaint)
	}
	return asConn(held.session), nil
}

// dialError has the shape of package net's errors, by which HTTP and gRPC clients decide to retry.
func (l *link) dialError(address, message string) error {
	why := errors.New(message)
	if strings.Contains(message, "Connection refused") {
		why = syscall.ECONNREFUSED
	}
	return &net.OpError{Op: "dial", Net: "tcp", Err: fmt.Errorf("%s from %s: %w", address, l.hop.name, why)}
}
