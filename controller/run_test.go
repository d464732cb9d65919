package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"kedge/plan"
	"kedge/remote"
)

type action func() error

func (a action) Do(context.Context, plan.Env) error    { return a() }
func (a action) Check(context.Context, plan.Env) error { return a() }

// trace notes each action as its name and the second, on the bubble's clock, at which it began.
type trace struct {
	start time.Time
	mu    sync.Mutex
	calls []string
}

// act takes that long, and gives each error in turn before it succeeds.
func (r *trace) act(name string, seconds time.Duration, errs ...error) action {
	return func() (err error) {
		r.mu.Lock()
		r.calls = append(r.calls, fmt.Sprintf("%s%d", name, time.Since(r.start)/time.Second))
		r.mu.Unlock()
		time.Sleep(seconds * time.Second)
		if len(errs) > 0 {
			err, errs = errs[0], errs[1:]
		}
		return err
	}
}

func (r *trace) String() string { return strings.Join(slices.Sorted(slices.Values(r.calls)), " ") }

func task(steps ...plan.Step) plan.Task { return plan.Task{Steps: steps} }

func do(a action) plan.Task { return task(plan.Step{Do: a}) }

func stage(window int, tasks ...plan.Task) plan.Stage {
	return plan.Stage{Window: window, Tasks: tasks}
}

func runStages(ctx context.Context, held *lock, stop <-chan struct{}, stages ...plan.Stage) error {
	return runner{lock: held, emit: func(plan.Event) {}, stop: stop}.run(ctx, plan.Plan{Stages: stages})
}

func TestRunner(t *testing.T) {
	broken := plan.Problem{Cause: "broken"}
	for name, c := range map[string]struct {
		stages    func(*trace) []plan.Stage
		stopAt    time.Duration
		want, err string
	}{
		"the window slides": {want: "a0 b0 c1 d5 e5", stages: func(r *trace) []plan.Stage {
			return []plan.Stage{stage(2, do(r.act("a", 5)), do(r.act("b", 1)), do(r.act("c", 1))), stage(0, do(r.act("d", 1)), do(r.act("e", 1)))}
		}},
		"stages overlap": {want: "a0 b0 c5", stages: func(r *trace) []plan.Stage {
			return []plan.Stage{stage(0, do(r.act("a", 5))), {Overlaps: true, Tasks: []plan.Task{do(r.act("b", 1))}}, stage(0, do(r.act("c", 1)))}
		}},
		"after a failure only a disrupted host goes on": {want: "a0 b0 drain0 uncordon2", err: "broken", stages: func(r *trace) []plan.Stage {
			return []plan.Stage{stage(3,
				do(r.act("a", 1, broken)),
				task(plan.Step{Do: r.act("b", 2)}, plan.Step{Do: r.act("never", 0), Impact: plan.Drain}),
				task(plan.Step{Do: r.act("drain", 2), Impact: plan.Drain}, plan.Step{Do: r.act("uncordon", 0)}),
				do(r.act("never", 0)),
			), stage(0, do(r.act("never", 0)))}
		}},
		"passing errors are repeated": {want: "a0 a1 gate2 gate3 then4", stages: func(r *trace) []plan.Stage {
			return []plan.Stage{stage(0, task(plan.Step{Do: r.act("a", 1, remote.ErrLost), Gate: r.act("gate", 1, errors.New("soon")), Then: r.act("then", 0), Undo: r.act("never", 0)}))}
		}},
		"a failed gate is undone": {want: "gate0 undo1", err: "broken", stages: func(r *trace) []plan.Stage {
			return []plan.Stage{stage(0, task(plan.Step{Gate: r.act("gate", 1, broken), Then: r.act("never", 0), Undo: r.act("undo", 0)}))}
		}},
		"a failed undo is told": {want: "a0 undo1", err: "could not go back", stages: func(r *trace) []plan.Stage {
			return []plan.Stage{stage(0, task(plan.Step{Do: r.act("a", 1, broken), Undo: r.act("undo", 0, broken)}))}
		}},
		"a proven step is not undone": {want: "then0", err: "broken", stages: func(r *trace) []plan.Stage {
			return []plan.Stage{stage(0, task(plan.Step{Then: r.act("then", 0, broken), Undo: r.act("never", 0)}))}
		}},
		"stop finishes the step": {stopAt: time.Second, want: "a0 gate2", err: ErrStopped.Error(), stages: func(r *trace) []plan.Stage {
			return []plan.Stage{stage(1, task(plan.Step{Do: r.act("a", 2), Gate: r.act("gate", 0)}, plan.Step{Do: r.act("never", 0)}), do(r.act("never", 0)))}
		}},
		"stop in the last step": {stopAt: time.Second, want: "a0", stages: func(r *trace) []plan.Stage {
			return []plan.Stage{stage(0, do(r.act("a", 2)))}
		}},
	} {
		synctest.Test(t, func(t *testing.T) {
			stop := make(chan struct{})
			if c.stopAt > 0 {
				time.AfterFunc(c.stopAt, func() { close(stop) })
			}
			r := &trace{start: time.Now()}
			err := runStages(t.Context(), &lock{hosts: []leaser{&fakeLeaser{}}, confirmed: time.Now()}, stop, c.stages(r)...)
			if r.String() != c.want || (err == nil) != (c.err == "") || !strings.Contains(fmt.Sprint(err), c.err) {
				t.Errorf("%s: ran %q with %v, want %q with %q", name, r, err, c.want, c.err)
			}
		})
	}
}
