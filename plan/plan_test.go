package plan

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"kedge/remote"
)

func TestOf(t *testing.T) {
	// In these names "+" overlaps the stage before, and "0" has nothing to do.
	for in, want := range map[string]string{
		"a +b c": "a +b c", "+a": "a", "0 +0": "", "a +0 +b": "a +b",
		"a 0 +b +c": "a b +c", // b was to wait for a, and still must
	} {
		var stages []Stage
		for name := range strings.FieldsSeq(in) {
			name, overlaps := strings.CutPrefix(name, "+")
			stage := Stage{Name: name, Overlaps: overlaps, Tasks: []Task{{Host: "idle"}}}
			if name != "0" {
				stage.Tasks = append(stage.Tasks, Task{Steps: []Step{{ID: name}}})
			}
			stages = append(stages, stage)
		}
		var got []string
		for _, stage := range Of(nil, stages).Stages {
			got = append(got, map[bool]string{true: "+"}[stage.Overlaps]+stage.Name)
			if len(stage.Tasks) != 1 || stage.Tasks[0].Steps[0].Impact != None {
				t.Errorf("%q: tasks %+v", in, stage.Tasks)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, want %q", in, got, want)
		}
	}
}

func TestDiff(t *testing.T) {
	want := " f\n- a\n+ A\n  b\n  ...\n  f\n+ g\n"
	if diff := cmp.Diff(want, Diff("f", "a\nb\nc\nd\ne\nf\n", "A\nb\nc\nd\ne\nf\ng\n")); diff != "" {
		t.Error(diff)
	}
}

func TestIsPassing(t *testing.T) {
	for err, want := range map[error]bool{
		nil: false, errors.New("x"): false, Passing(errors.New("x")): true,
		fmt.Errorf("x: %w", remote.ErrLost): true, Passing(Problem{Name: "x"}): false,
	} {
		if IsPassing(err) != want {
			t.Errorf("%#v: want %t", err, want)
		}
	}
}

func TestFailedCommandIsNotPassing(t *testing.T) {
	if IsPassing(&remote.ExitError{Args: []string{"hook"}, Status: 1, Output: "read: connection reset by peer"}) {
		t.Error("the command would run again")
	}
}

type function func(context.Context) error

func (f function) Check(ctx context.Context, _ Env) error { return f(ctx) }
func (f function) Do(ctx context.Context, _ Env) error    { return f(ctx) }

// answers gives each in turn, and then the last for ever.
func answers(errs ...error) function {
	return func(context.Context) error {
		err := errs[0]
		errs = errs[min(1, len(errs)-1):]
		return err
	}
}

func TestAwaitAndPersist(t *testing.T) {
	a, b := errors.New("a"), errors.New("b")
	deep := Waiting{For: "w", Diagnose: func(context.Context) string { return "log" }}
	hangs := function(func(ctx context.Context) error { <-ctx.Done(); return a })
	for name, c := range map[string]struct {
		action    Action
		err, said string
	}{
		"says each thing once": {Await{Gate: answers(a, a, b, nil)}, "<nil>", "ab"},
		"ends on a problem":    {Await{Gate: answers(a, Problem{Cause: "never"}, nil)}, "never", "a"},
		"default deadline":     {Await{Gate: answers(a, b)}, "gave up after 4m0s: b", "ab"},
		"diagnoses":            {Await{Gate: answers(deep), Timeout: time.Second}, "gave up after 1s: w\nlog", "w"},
		"cuts a hung check":    {Await{Gate: hangs, Timeout: time.Minute}, "gave up after 1m0s: a", "a"},
		"repeats":              {Persist{answers(Passing(a), nil)}, "<nil>", "a"},
		"does not repeat":      {Persist{answers(a, nil)}, "a", ""},
		"gives up":             {Persist{answers(Passing(a))}, "gave up after 2m0s: a", "a"},
		"sequence stops":       {Sequence{answers(nil), answers(a), answers(b)}, "a", ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			said := ""
			err := c.action.Do(t.Context(), Env{Say: func(text string) { said += text }})
			if fmt.Sprint(err) != c.err || said != c.said {
				t.Errorf("%s: got %q after saying %q", name, err, said)
			}
		})
	}
}

func TestAwaitReturnsTheCauseOfCancellation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause := errors.New("lock lost")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, cause)
		defer cancel()
		if err := (Await{Gate: answers(errors.New("a"))}).Do(ctx, Env{Say: func(string) {}}); !errors.Is(err, cause) {
			t.Error(err)
		}
	})
}

func TestLongActionSurvivesASecondDrop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		next := answers(remote.ErrLost, remote.ErrLost, nil)
		long := function(func(ctx context.Context) error { time.Sleep(3 * time.Minute); return next(ctx) })
		if err := (Persist{long}).Do(t.Context(), Env{Say: func(string) {}}); err != nil {
			t.Error(err)
		}
	})
}
