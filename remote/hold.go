package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Held is a program that runs until its standard input ends, and so no longer than its connection.
type Held struct {
	// Said is the line that it printed when it was ready.
	Said    string
	session *session
}

// Hold starts such a program, and waits for its first line.
func (h *Host) Hold(ctx context.Context, args ...string) (*Held, error) {
	l, err := h.connected(ctx)
	if err != nil {
		return nil, err
	}
	h.logCommand(args)
	return acquire(ctx, func() (*Held, error) {
		held, complaint, err := l.hold(ctx, args)
		if complaint != "" {
			return nil, fmt.Errorf("%s: %s", describe(args), complaint)
		}
		return held, err
	})
}

// hold gives the program's complaint if it ends without a line.
func (l *link) hold(ctx context.Context, args []string) (_ *Held, complaint string, _ error) {
	s, err := l.startSession("022", "/bin/sh")
	if err != nil {
		return nil, "", err
	}
	defer context.AfterFunc(ctx, func() { _ = s.Close() })()
	// Nothing more is sent until the program answers, since sh reads ahead.
	_, _ = io.WriteString(s, "exec "+quoteAll(args)+"\n")
	if said, err := s.stdout.ReadString('\n'); err == nil {
		return &Held{strings.TrimSpace(said), s}, "", nil
	}
	complaint, _ = s.stderr.ReadString('\n')
	_ = s.Close()
	if complaint == "" {
		return nil, "", l.broken(ctx, errors.New("the session ended"))
	}
	return nil, strings.TrimSpace(complaint), nil
}

// End returns once the program has ended, or its connection has.
func (h *Held) End(ctx context.Context) {
	_ = h.session.CloseWrite()
	select {
	case <-h.session.closed:
	case <-ctx.Done():
		_ = h.Close()
	}
}

// Close does not wait for the program.
func (h *Held) Close() error { return h.session.Close() }
