package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// gated notes in the file $1 that it has started, and waits for the file $2.
const gated = "# Wait at a gate.\necho $$ >>\"$1\"; until [ -e \"$2\" ]; do sleep 0.02; done"

func (s *server) gated() []string { return Script(gated, s.path("started"), s.path("gate")) }

func wantExit(t *testing.T, err error, status int, output string) {
	t.Helper()
	if exit, ok := errors.AsType[*ExitError](err); !ok || exit.Status != status || !strings.Contains(exit.Output, output) {
		t.Fatalf("got %v, want status %d with %q", err, status, output)
	}
}

func TestExec(t *testing.T) {
	t.Parallel()
	var log syncBuffer
	h, ctx := startServer(t, setup{}).host(log.asLog), t.Context()

	out, err := h.Run(ctx, Script("#!/bin/sh\n# Fail loudly.\nprintf out; echo err >&2; exit $1", "3")...)
	equal(t, string(out), "out")
	equal(t, err.Error(), "[Fail loudly] 3: exit status 3: out\nerr")
	equal(t, strings.Contains(log.String(), " | err\n"), true)
	_, err = h.Run(ctx, "no-such-program")
	wantExit(t, err, 127, "not found")
	out, err = h.Run(ctx, "cat") // must not eat the shell's input
	must(t, err)
	equal(t, string(out), "")

	big := noise(3 << 20)
	out, err = h.Exec(ctx, Command{Args: []string{"cat"}, Stdin: big, Secret: true})
	must(t, err)
	equal(t, string(out) == string(big), true)
	_, err = h.Exec(ctx, Command{Args: []string{"true"}, Stdin: big})
	must(t, err)

	_, err = h.Run(ctx, "cat", "/dev/zero")
	wantIs(t, err, errTooMuch)
	works(t, h)
}

func TestSecretsStayHidden(t *testing.T) {
	t.Parallel()
	var log syncBuffer
	s := startServer(t, setup{files: map[string]string{"secret": "hush-file"}})
	h, ctx := s.host(asOps, log.asLog), t.Context()
	secret := Command{Env: []string{"A=hush-env"}, Stdin: []byte("hush-stdin"), Secret: true}

	secret.Args = []string{"sh", "-c", "cat; echo $A >&2; exit 1"}
	out, failure := h.Exec(ctx, secret)
	equal(t, string(out), "hush-stdin")
	secret.Args = []string{"sh", "-c", "cat /proc/$$/cmdline /proc/$PPID/cmdline"}
	arguments, err := h.Exec(ctx, secret)
	must(t, err)
	results, err := h.Query(ctx, []string{"cat", s.path("secret"), s.path("missing")})
	must(t, err)
	must(t, h.WriteFile(ctx, File{Path: s.path("copy"), Data: []byte("hush-data"), Mode: 0o600}))
	_, malformed := h.Exec(ctx, Command{Args: []string{"true"}, Env: []string{"hush-name=1"}})

	if seen := fmt.Sprint(failure, string(arguments), results[0].Err, malformed.Error(), log.String()); strings.Contains(seen, "hush") {
		t.Errorf("a secret shows in:\n%s", seen)
	}
}

func TestConcurrentQueries(t *testing.T) {
	t.Parallel()
	h := startServer(t, setup{}).host()
	var group errgroup.Group
	for i := range 20 {
		group.Go(func() error {
			word := strings.Repeat(fmt.Sprint(i, `\n' `), 10000)
			results, err := h.Query(t.Context(), []string{"printf", "%s", word}, []string{"sh", "-c", "echo $0 >&2; exit $0", fmt.Sprint(i + 1)})
			if err == nil {
				equal(t, results[0], Result{Stdout: []byte(word)})
				equal(t, strings.HasSuffix(results[1].Err.Error(), fmt.Sprintf("status %d: %[1]d", i+1)), true)
			}
			return err
		})
	}
	must(t, group.Wait())
}

func TestCommandsDoNotWaitForOneAnother(t *testing.T) {
	t.Parallel()
	s := startServer(t, setup{sshd: "MaxSessions 1\nMaxStartups 2"})
	h := s.host()
	var group errgroup.Group
	for range 3 {
		group.Go(func() error {
			_, err := h.Run(t.Context(), s.gated()...)
			return err
		})
	}
	eventually(t, "all have started", func() bool { return strings.Count(s.read("started"), "\n") == 3 })
	_, err := h.Query(t.Context(), []string{"true"})
	must(t, err)
	must(t, h.WriteFile(t.Context(), File{Path: s.path("gate"), Mode: 0o644}))
	must(t, group.Wait())
}

func TestCancelling(t *testing.T) {
	t.Parallel()
	s := startServer(t, setup{})
	h := s.host(asOps)
	giveUp := func(call func(context.Context) error) {
		s.write("started", "")
		ctx, cancel := context.WithCancel(t.Context())
		done := background(func() error { return call(ctx) })
		s.await("started")
		cancel()
		wantIs(t, <-done, context.Canceled)
	}

	giveUp(func(ctx context.Context) error {
		_, err := h.Run(ctx, s.gated()...)
		return err
	})
	eventually(t, "the command has been ended", func() bool { return hasEnded(s.read("started")) })

	giveUp(func(ctx context.Context) error {
		_, err := h.Query(ctx, s.gated())
		return err
	})
	_, err := h.Query(t.Context(), []string{"touch", s.path("gate")})
	must(t, err)
	eventually(t, "the query has ended", func() bool { return hasEnded(s.read("started")) })
}

func hasEnded(pid string) bool {
	stat, err := os.ReadFile("/proc/" + strings.TrimSpace(pid) + "/stat")
	return err != nil || strings.Contains(string(stat), ") Z ")
}

func TestLossAndRedial(t *testing.T) {
	t.Parallel()
	s := startServer(t, setup{})
	w, p := s.wire(), s.pool()
	h := p.Host(Target{Destination: w.address})
	done := background(func() error {
		_, err := h.Run(t.Context(), s.gated()...)
		return err
	})
	s.await("started")
	w.down.Store(true)
	w.cut()
	wantIs(t, <-done, ErrLost)
	s.write("gate", "")
	_, err := h.ReadFile(t.Context(), "/etc/passwd")
	wantIs(t, err, ErrLost)
	w.down.Store(false)
	works(t, h)

	must(t, p.Close())
	_, err = h.Run(t.Context(), "true")
	wantIs(t, err, errClosed)
}

func TestSilentConnection(t *testing.T) {
	if os.Getenv("KEDGE_SLOW_TESTS") == "" {
		t.Skip("takes 15 s; set KEDGE_SLOW_TESTS=1")
	}
	t.Parallel()
	s := startServer(t, setup{})
	w := s.wire()
	h := s.pool().Host(Target{Destination: w.address})
	works(t, h)
	w.silent.Store(true)
	writing := background(func() error { return h.WriteFile(t.Context(), File{Path: s.path("file")}) })
	_, err := h.Run(t.Context(), "true")
	wantIs(t, err, ErrLost)
	wantIs(t, <-writing, ErrLost)
	w.silent.Store(false)
	works(t, h)
}

func TestDial(t *testing.T) {
	t.Parallel()
	for _, forwarding := range []string{"DisableForwarding no", "DisableForwarding yes"} {
		t.Run(forwarding, func(t *testing.T) {
			s := startServer(t, setup{sshd: forwarding})
			w := s.wire()
			h, ctx := s.pool().Host(Target{Destination: w.address}), t.Context()
			data := noise(1 << 20)
			closed := make(chan bool, 2)
			echo := serve(t, func(conn net.Conn) {
				_, _ = io.CopyN(conn, conn, int64(len(data)))
				closed <- true
			})

			conn, err := h.Dial(ctx, "tcp", echo)
			must(t, err)
			sent := background(func() error {
				_, err := conn.Write(data)
				return err
			})
			back, err := io.ReadAll(conn)
			must(t, errors.Join(err, <-sent, conn.Close()))
			equal(t, string(back) == string(data), true)
			<-closed

			conn, err = h.Dial(ctx, "tcp", echo)
			must(t, err)
			must(t, conn.Close())
			<-closed

			_, err = h.Dial(ctx, "tcp", freeAddress(t, "127.0.0.1"))
			wantIs(t, err, syscall.ECONNREFUSED)

			conn, err = h.Dial(ctx, "tcp", echo)
			must(t, err)
			w.silent.Store(true)
			must(t, conn.SetDeadline(time.Now().Add(20*time.Millisecond)))
			_, err = conn.Read(data)
			wantIs(t, err, os.ErrDeadlineExceeded)
			must(t, conn.Close())
		})
	}
}
