package remote

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// These tests run kedge's scripts against the stand-ins in testdata/systemd.

func (s *server) starts() int { return strings.Count(s.read("run/systemd-run.log"), "\n") }

// runs returns the folders of the runs that have a file of this name.
func (s *server) runs(file string) []string {
	found, _ := filepath.Glob(s.path("run/kedge/units/[A-Z2-7]*/" + file))
	return found
}

func (s *server) killUnit(name string) {
	pid, err := strconv.Atoi(strings.TrimSpace(s.read("run/kedge-" + name + ".service.pid")))
	must(s.t, err)
	must(s.t, syscall.Kill(-pid, syscall.SIGKILL))
}

func TestRunUnit(t *testing.T) {
	t.Parallel()
	var log syncBuffer
	s := startServer(t, setup{})
	h, ctx := s.host(asOps, log.asLog), t.Context()
	const text = "$HOME %n 'a' \"b\" \\\n"
	unit := Unit{Name: "a", Args: Script(`printf %s "$1$A$(umask)" >"$2"; echo said; exit $3`, text, s.path("out"), "0"), Env: []string{"A=hush" + text}}
	must(t, h.RunUnit(ctx, unit))
	equal(t, s.read("out"), text+"hush"+text+"0022")
	equal(t, strings.Contains(log.String(), " | said\n"), true)
	equal(t, strings.Contains(log.String()+s.read("run/systemd-run.log"), "hush"), false)

	must(t, h.RunUnit(ctx, unit))
	equal(t, s.starts(), 2)
	unit.Args[len(unit.Args)-1] = "200"
	wantExit(t, h.RunUnit(ctx, unit), 200, "said")
	wantExit(t, h.RunUnit(ctx, Unit{Name: "a", Args: []string{"no-such-program"}}), 127, "not found")
	equal(t, s.runs("output"), nil)
	equal(t, h.RunUnit(ctx, Unit{Name: "../a", Args: []string{"true"}}) != nil, true)
}

func TestUnitOutlivesItsCaller(t *testing.T) {
	t.Parallel()
	s, ctx := startServer(t, setup{}), t.Context()
	unit := Unit{Name: "a", Args: Script(gated+"; echo late; exit 7", s.path("started"), s.path("gate"))}
	first, cancel := context.WithCancel(ctx)
	killed := background(func() error { return s.host().RunUnit(first, unit) })
	s.await("started")
	cancel()
	wantIs(t, <-killed, context.Canceled)

	h := s.host()
	running, err := h.RunningUnits(ctx)
	must(t, err)
	equal(t, running, []string{"a"})
	same := background(func() error { return h.RunUnit(ctx, unit) })
	other := background(func() error { return h.RunUnit(ctx, Unit{Name: "a", Args: []string{"test", "-e", s.path("gate")}}) })
	awaited := background(func() error { return h.AwaitUnits(ctx) })
	eventually(t, "one has joined and one waits", func() bool { return len(s.runs("begun")) == 2 && len(s.runs("status")) == 3 })

	s.write("gate", "")
	wantExit(t, <-same, 7, "late")
	must(t, errors.Join(<-other, <-awaited))
	equal(t, s.starts(), 2)
}

func TestUnitAcrossLosses(t *testing.T) {
	t.Parallel()
	s := startServer(t, setup{})
	w := s.wire()
	h := s.pool().Host(Target{Destination: w.address})
	during := func(event func()) error {
		must(t, errors.Join(os.RemoveAll(s.path("started")), os.RemoveAll(s.path("gate"))))
		done := background(func() error { return h.RunUnit(t.Context(), Unit{Name: "a", Args: s.gated()}) })
		s.await("started")
		event()
		return <-done
	}
	offline := func(event func()) func() {
		return func() {
			w.down.Store(true)
			w.cut()
			event()
			w.down.Store(false)
		}
	}

	must(t, during(offline(func() {
		s.write("gate", "")
		eventually(t, "the unit has ended", func() bool { return hasEnded(s.read("run/kedge-a.service.pid")) })
	})))
	equal(t, s.starts(), 1)
	wantExit(t, during(func() { s.killUnit("a") }), 137, "was stopped")
	wantIs(t, during(offline(func() {
		must(t, os.RemoveAll(s.path("run/kedge")))
		s.killUnit("a")
	})), ErrLost)
	equal(t, s.starts(), 3)
}

func TestUnitStates(t *testing.T) {
	t.Parallel()
	s := startServer(t, setup{files: map[string]string{"run/systemctl-show": "" +
		"LoadState=loaded\nActiveState=activating\nUnitFileState=enabled\n\n" +
		"LoadState=not-found\nActiveState=inactive\nUnitFileState=\n\n" +
		"LoadState=loaded\nActiveState=active\nUnitFileState=disabled\n"}})
	states, err := s.host().UnitStates(t.Context(), "kubelet", "absent", "containerd")
	must(t, err)
	equal(t, states, map[string]UnitState{"kubelet": {Exists: true, Enabled: true}, "absent": {}, "containerd": {Exists: true, Active: true}})
}
