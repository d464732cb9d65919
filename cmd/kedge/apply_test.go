package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kedge/cmd/internal/program"
	"kedge/controller"
	"kedge/plan"
	"kedge/spec"
)

func proposalOf(p plan.Plan) controller.Proposal {
	return controller.Proposal{Cluster: "prod", To: spec.VersionOf("1.32.3"), Plan: p}
}

var (
	oneStep = plan.Of(nil, []plan.Stage{{Name: "Prepare", Tasks: []plan.Task{{Host: "cp1", Steps: []plan.Step{{ID: "fetch", Reason: "fetch"}}}}}})
	refusal = plan.Problem{Name: "multi-minor", Cause: "two minors", Allow: "multi-minor"}
)

func newOperator(t *testing.T, c cli, approved bool) (op *operator, stdout, stderr *strings.Builder) {
	stdout, stderr = new(strings.Builder), new(strings.Builder)
	c.stdout, c.stderr, c.file = stdout, stderr, "kedge.yaml"
	op = &operator{cli: &c, progress: c.newProgress(), approved: approved}
	t.Cleanup(op.end)
	return op, stdout, stderr
}

func TestApplyJSON(t *testing.T) {
	op, stdout, stderr := newOperator(t, cli{json: true}, true)
	if ok, err := op.Approve(proposalOf(oneStep)); !ok || err != nil {
		t.Fatal(ok, err)
	}
	event := plan.Event{Time: time.Unix(0, 0).UTC(), Type: plan.StepDone, Host: "cp1", Step: "fetch"}
	op.Event(event)
	if err := op.conclude(proposalOf(oneStep), nil, "run.log"); err != nil {
		t.Fatal(err)
	}
	op.Event(event) // too late
	want := `{"type":"plan","plan":{"cluster":"prod","to":"1.32.3","stages":[{"name":"Prepare","window":0,"tasks":[{"host":"cp1","steps":[{"id":"fetch","reason":"fetch","impact":"none"}]}]}],"refusals":[],"skipped":[],"notes":[]}}
{"time":"1970-01-01T00:00:00Z","type":"done","host":"cp1","step":"fetch"}
{"type":"result","ok":true,"seconds":N,"problems":[],"log":"run.log"}
`
	got := regexp.MustCompile(`"seconds":[\d.]+`).ReplaceAllString(stdout.String(), `"seconds":N`)
	if diff := cmp.Diff(want, got+stderr.String()); diff != "" {
		t.Error(diff)
	}
}

func TestApplyEndsUnasked(t *testing.T) {
	for _, test := range []struct {
		plan           plan.Plan
		err, status    error
		stdout, stderr string
	}{
		{plan.Plan{}, nil, nil, "prod is at 1.32.3 and matches kedge.yaml: nothing to do.\n", ""},
		{plan.Plan{Refusals: []plan.Problem{refusal}}, controller.ErrRefused, exitFailed, "", "add: --allow multi-minor"},
		{plan.Plan{Skipped: []plan.Problem{{Cause: "down"}}}, controller.ErrSkipped, exitFailed, "prod has nothing to do on the hosts that answer.\n\nSkipped: down\n", "Error: down"},
		{plan.Plan{}, errors.New("locked"), exitFailed, "", "run.log"},
	} {
		op, stdout, stderr := newOperator(t, cli{}, false)
		status := op.conclude(proposalOf(test.plan), test.err, "run.log")
		if !errors.Is(status, test.status) || stdout.String() != test.stdout || !strings.Contains(stderr.String(), test.stderr) {
			t.Errorf("%v: status %v, output %q, errors %q", test.err, status, stdout, stderr)
		}
	}
}

func TestApplyNeedsApprovalWithoutATerminal(t *testing.T) {
	op, _, _ := newOperator(t, cli{}, false)
	if ok, err := op.Approve(proposalOf(oneStep)); ok || program.Problems(err)[0].Name != "approval-needed" {
		t.Error(ok, err)
	}
}

func TestPlanStatus(t *testing.T) {
	refused := oneStep
	refused.Refusals = []plan.Problem{refusal}
	got := []error{planStatus(oneStep, false), planStatus(oneStep, true), planStatus(plan.Plan{}, true), planStatus(refused, true)}
	if diff := cmp.Diff([]error{nil, exitChanges, nil, exitFailed}, got); diff != "" {
		t.Error(diff)
	}
}

func TestProblemsOf(t *testing.T) {
	err := errors.Join(
		fmt.Errorf("run: %w", errors.Join(refusal, controller.ErrStopped)),
		spec.Errors{{File: "a.yaml", Line: 3, Field: "name", Cause: "bad"}},
		fmt.Errorf("%w: %w", errors.New("lost"), errors.New("EOF")),
	)
	var got []string
	for _, problem := range program.Problems(err) {
		got = append(got, problem.Name+" "+problem.Error())
	}
	want := []string{"multi-minor two minors", "stopped stopped between steps, as asked", "cluster-file a.yaml:3, name: bad", "failed lost: EOF"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestSignals(t *testing.T) {
	for _, test := range []struct {
		signals       []os.Signal
		stops, leaves bool
	}{
		{[]os.Signal{syscall.SIGPIPE, syscall.SIGPIPE}, false, false},
		{[]os.Signal{syscall.SIGINT, syscall.SIGPIPE}, true, false},
		{[]os.Signal{syscall.SIGHUP, syscall.SIGHUP}, true, false},
		{[]os.Signal{syscall.SIGINT, syscall.SIGTERM}, true, true},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		signals, stop := make(chan os.Signal), make(chan struct{})
		go func() {
			defer cancel()
			for _, signal := range test.signals {
				signals <- signal
			}
		}()
		leaves, stops := awaitSecondInterrupt(ctx, signals, stop, func(string) {}), false
		select {
		case <-stop:
			stops = true
		default:
		}
		if stops != test.stops || leaves != test.leaves {
			t.Errorf("%v: stops %t, leaves %t", test.signals, stops, leaves)
		}
	}
}

func TestLogIsPrivate(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", home)
	for _, path := range []string{"", home + "/given.log"} {
		log, err := openLog(path, "prod", time.Now())
		if err != nil {
			t.Fatal(err)
		}
		info, err := log.Stat()
		if err := errors.Join(err, log.Close()); err != nil {
			t.Fatal(err)
		}
		if info.Mode().Perm() != 0o600 || !strings.HasPrefix(log.Name(), home) {
			t.Errorf("%s has mode %v", log.Name(), info.Mode())
		}
	}
}
