package controller

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"kedge/plan"
	"kedge/remote"
)

const (
	leaseLife = 45 * time.Second
	heartbeat = 5 * time.Second
)

// leaser is a control-plane host, as far as the lock goes.
type leaser interface {
	Lease(context.Context, remote.Holder, time.Duration) error
	Renew(context.Context, remote.Holder, time.Duration) error
	Release(context.Context, remote.Holder) error
}

// lock is a lease on a majority of the control-plane hosts. It needs no API, and lapses without heartbeats.
type lock struct {
	hosts  []leaser
	holder remote.Holder
	// lost ends the run.
	lost func(error)
	stop func()

	mu        sync.Mutex
	confirmed time.Time // by the wall clock, which goes on while a laptop sleeps
}

// lock takes the cluster's lock. A host that cannot be asked is left for the plan to refuse.
func (s *session) lock(ctx context.Context, lost func(error)) (*lock, error) {
	l := &lock{holder: remote.Holder{ID: rand.Text(), Who: s.opts.Who, Since: time.Now()}, lost: lost}
	for _, host := range s.hosts[:len(s.want.ControlPlane.Hosts)] {
		l.hosts = append(l.hosts, host)
	}
	failures := l.ask(ctx, leaser.Lease)
	for i, err := range failures {
		s.remember(i, err)
	}
	return l, l.hold(ctx, failures)
}

func (l *lock) hold(ctx context.Context, failures []error) error {
	beating, stop := context.WithCancel(ctx)
	var beats sync.WaitGroup
	l.stop = func() { stop(); beats.Wait() }
	if holder := heldBy(failures); holder != nil {
		l.release()
		return plan.Problem{Name: "locked", Cause: describeHolder(*holder), Remedy: fmt.Sprintf("Wait for it to end. If it has died, its lock lapses within %s.", leaseLife)}
	}
	if !l.count(failures) {
		return nil // the plan refuses those hosts, and confirm would let no step start
	}
	beats.Go(func() {
		ticker := time.NewTicker(heartbeat)
		defer ticker.Stop()
		for {
			select {
			case <-beating.Done():
				return
			case <-ticker.C:
				_ = l.renew(beating) // a step that is about to start looks for itself
			}
		}
	})
	return nil
}

// confirm returns nil only if the lock is still ours. With afresh it asks the hosts whatever the last heartbeat said.
func (l *lock) confirm(ctx context.Context, afresh bool) error {
	l.mu.Lock()
	confirmed := l.confirmed
	l.mu.Unlock()
	if confirmed.IsZero() {
		return plan.Problem{Name: "no-lock", Cause: "a majority of the control planes did not answer when the lock was taken", Remedy: "Apply again."}
	}
	// A lease ends with its connection, so an answer is good for less time than another run needs to begin.
	if !afresh && time.Now().Round(0).Sub(confirmed) < time.Second {
		return nil
	}
	return l.renew(ctx)
}

func (l *lock) renew(ctx context.Context) error {
	// A majority is enough, so that one silent host does not hold up every step.
	answers := make(chan error, len(l.hosts))
	for _, host := range l.hosts {
		go func() {
			ctx, cancel := context.WithTimeout(ctx, leaseLife/3)
			defer cancel()
			answers <- host.Renew(ctx, l.holder, leaseLife)
		}()
	}
	var failures []error
	for range l.hosts {
		if failures = append(failures, <-answers); l.count(failures) {
			return nil
		}
	}
	if holder := heldBy(failures); holder != nil {
		problem := plan.Problem{Name: "lock-lost", Cause: "the lock lapsed while the connection was down, and " + describeHolder(*holder), Remedy: "Apply again once that run has ended."}
		l.lost(problem)
		return problem
	}
	return plan.Passing(errors.New("waiting for a majority of the control planes, to confirm the lock"))
}

// count notes and reports whether a majority agreed.
func (l *lock) count(failures []error) bool {
	agreed := 0
	for _, err := range failures {
		if err == nil {
			agreed++
		}
	}
	if agreed <= len(l.hosts)/2 {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.confirmed = time.Now().Round(0)
	return true
}

func (l *lock) release() {
	l.stop()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	// One that is not released lapses.
	l.ask(ctx, func(host leaser, ctx context.Context, holder remote.Holder, _ time.Duration) error {
		return host.Release(ctx, holder)
	})
}

func (l *lock) ask(ctx context.Context, call func(leaser, context.Context, remote.Holder, time.Duration) error) []error {
	failures := make([]error, len(l.hosts))
	var all sync.WaitGroup
	for i, host := range l.hosts {
		all.Go(func() { failures[i] = call(host, ctx, l.holder, leaseLife) })
	}
	all.Wait()
	return failures
}

func heldBy(failures []error) *remote.Holder {
	if held := new(remote.HeldError); errors.As(errors.Join(failures...), &held) {
		return &held.Holder
	}
	return nil
}

func describeHolder(holder remote.Holder) string {
	return fmt.Sprintf("%s has been applying since %s", holder.Who, holder.Since.Local().Format("2006-01-02 15:04:05 MST"))
}
