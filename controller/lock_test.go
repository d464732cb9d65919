package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"kedge/plan"
	"kedge/remote"
)

type fakeLeaser struct {
	mu     sync.Mutex
	answer error
	until  time.Time
}

func (f *fakeLeaser) Lease(_ context.Context, _ remote.Holder, life time.Duration) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.answer == nil {
		f.until = time.Now().Add(life)
	}
	return f.answer
}

func (f *fakeLeaser) Renew(ctx context.Context, holder remote.Holder, life time.Duration) error {
	return f.Lease(ctx, holder, life)
}

func (f *fakeLeaser) Release(ctx context.Context, holder remote.Holder) error {
	return f.Lease(ctx, holder, 0)
}

func (f *fakeLeaser) held() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.until.After(time.Now())
}

// setHosts takes a letter a host: "." agrees, "d" is down, and "b" is held by bob.
func setHosts(l *lock, states string) {
	for i, state := range states {
		host := l.hosts[i].(*fakeLeaser)
		host.mu.Lock()
		host.answer = map[rune]error{'d': remote.ErrLost, 'b': &remote.HeldError{Holder: remote.Holder{Who: "bob"}}}[state]
		host.mu.Unlock()
	}
}

func takeLock(t *testing.T, states string) (context.Context, *lock, error) {
	ctx, cancel := context.WithCancelCause(t.Context())
	l := &lock{lost: cancel}
	for range states {
		l.hosts = append(l.hosts, &fakeLeaser{})
	}
	setHosts(l, states)
	t.Cleanup(func() { l.release(); cancel(nil) })
	return ctx, l, l.hold(ctx, l.ask(ctx, leaser.Lease))
}

func TestLockNeedsAMajority(t *testing.T) {
	for states, want := range map[string]string{".": "<nil>", "..d": "<nil>", ".d": "majority", ".dd": "majority", "..dd": "majority", ".bb": "bob has been applying"} {
		synctest.Test(t, func(t *testing.T) {
			ctx, l, err := takeLock(t, states)
			if err == nil {
				time.Sleep(3 * leaseLife)
				if want == "<nil>" && !l.hosts[0].(*fakeLeaser).held() {
					t.Errorf("%s: the lease lapsed", states)
				}
				err = l.confirm(ctx, false)
				l.release()
			}
			if !strings.Contains(fmt.Sprint(err), want) || l.hosts[0].(*fakeLeaser).held() {
				t.Errorf("%s: got %v, want %q and the lease released", states, err, want)
			}
		})
	}
}

func TestLostLockEndsTheRun(t *testing.T) {
	for name, c := range map[string]struct {
		seconds time.Duration
		err     error
	}{
		"found by the heartbeat": {seconds: 2 * heartbeat / time.Second},
		"found after a redial":   {err: remote.ErrLost},
		"found before a restart": {},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, l, _ := takeLock(t, "...")
			r := &trace{start: time.Now()}
			first := action(func() error { setHosts(l, ".bb"); return r.act("a", c.seconds, c.err)() })
			err := runStages(ctx, l, nil, stage(0, task(plan.Step{Do: first}, plan.Step{Do: r.act("never", 0), Impact: plan.Restart, Undo: r.act("never", 0)})))
			if problem, _ := errors.AsType[plan.Problem](err); problem.Name != "lock-lost" || r.String() != "a0" {
				t.Errorf("%s: ran %q with %v", name, r, err)
			}
		})
	}
}

func TestLockWonLateIsKeptOrRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, l, err := takeLock(t, ".dd")
		setHosts(l, "...")
		if err != nil || l.confirm(ctx, true) != nil {
			return
		}
		time.Sleep(2 * leaseLife)
		if !l.hosts[0].(*fakeLeaser).held() {
			t.Error("a step was let start, and the lease lapsed under it")
		}
	})
}

func TestStepThatNeverBeganIsNotUndone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, l, _ := takeLock(t, "...")
		setHosts(l, ".dd")
		time.AfterFunc(3*time.Minute, func() { setHosts(l, "...") })
		r := &trace{start: time.Now()}
		if err := runStages(ctx, l, nil, stage(0, task(plan.Step{Do: r.act("do", 0), Impact: plan.Restart, Undo: r.act("undo", 0)}))); err == nil || r.String() != "" {
			t.Errorf("ran %q with %v", r, err)
		}
	})
}
