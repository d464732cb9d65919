package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"kedge/plan"
	"kedge/playbooks"
	"kedge/spec"
)

// How a run can end without a failure of its own.
var (
	ErrRefused  = errors.New("the plan was refused")
	ErrDeclined = errors.New("the plan was not approved")
	ErrStopped  = errors.New("stopped before the end")
	ErrSkipped  = errors.New("some hosts were skipped")
)

// Operator is whoever approves and watches a run.
type Operator interface {
	// Approve is called under the lock, for a plan that has steps and no refusal.
	// It is called again after a plan that Continues.
	Approve(Proposal) (bool, error)
	// Event is never called concurrently.
	Event(plan.Event)
}

// Apply locks, observes, plans, asks, runs, and observes again. It returns the last plan
// that it proposed. Closing stop lets the steps in flight finish; cancelling ctx leaves at once.
// A failed step's error is a plan.Problem, or several joined.
func Apply(ctx context.Context, want spec.Cluster, opts Options, operator Operator, stop <-chan struct{}) (Proposal, error) {
	s := newSession(want, opts)
	defer s.close()
	return s.apply(ctx, operator, stop)
}

func (s *session) apply(ctx context.Context, operator Operator, stop <-chan struct{}) (Proposal, error) {
	want, opts := s.want, s.opts
	var mu sync.Mutex
	emit := func(event plan.Event) {
		mu.Lock()
		defer mu.Unlock()
		event.Time = time.Now()
		operator.Event(event)
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	loaded := sync.OnceValue(func() playbooks.Facts { return s.loadSources(ctx) })
	go loaded() // beside the login
	unplanned := Proposal{Cluster: want.Name, To: want.Kubernetes}
	booting := boot{session: s, began: time.Now(), emit: emit, stop: stop}
	controlPlanes, workers := s.roles()
	// Ahead of the lock, which a reboot would clear.
	if err := booting.settle(ctx, controlPlanes, true); err != nil {
		return unplanned, err
	}
	sources := loaded()
	if slices.ContainsFunc(controlPlanes, func(i int) bool { return s.refusal(i) != nil }) {
		return refusedUnlocked(ctx, s, sources)
	}
	if s.readsAPIPlainly() {
		go s.approachAPI(ctx)
	}
	held, err := s.lock(ctx, cancel)
	if err != nil {
		return unplanned, err
	}
	defer held.release()
	s.locked = true
	if err := booting.settle(ctx, workers, false); err != nil {
		return unplanned, err
	}
	s.awaitUnits(ctx, emit)

	for continued := map[string]bool{}; ; {
		proposal, err := booting.propose(ctx, sources)
		switch {
		case err != nil:
			return proposal, err
		case len(proposal.Refusals) > 0:
			return proposal, ErrRefused
		case proposal.Continues && continued[firstStep(proposal)]:
			return proposal, plan.Problem{Name: "api-down", Cause: strings.Join(proposal.Notes, "\n")}
		case proposal.Empty():
			return proposal, skipped(proposal)
		}
		if approved, err := operator.Approve(proposal); err != nil {
			return proposal, err
		} else if !approved {
			return proposal, ErrDeclined
		}
		s.keepObserver(proposal.Plan)
		if err := (runner{cluster: s, lock: held, emit: emit, stop: stop, diagnose: s.diagnostician()}).run(ctx, proposal.Plan); err != nil {
			return proposal, err
		}
		if proposal.Continues {
			continued[firstStep(proposal)] = true
			continue
		}
		if opts.Playbook != nil { // asked again, it would do its work again
			return proposal, skipped(proposal)
		}
		after, err := s.proposeOnceServed(ctx, sources, emit)
		if err != nil {
			return proposal, err
		}
		if err := converged(after); err != nil {
			return proposal, err
		}
		return proposal, skipped(proposal)
	}
}

// firstStep tells one plan that Continues from another. The same one twice has not helped.
func firstStep(proposal Proposal) string { return proposal.Stages[0].Tasks[0].Steps[0].ID }

// refusedUnlocked reports a control plane that cannot be used, which every plan refuses, with all else that is wrong.
func refusedUnlocked(ctx context.Context, s *session, sources playbooks.Facts) (Proposal, error) {
	proposal, _, err := s.propose(ctx, sources)
	return proposal, cmp.Or(err, ErrRefused)
}

func skipped(proposal Proposal) error {
	if len(proposal.Skipped) > 0 {
		return ErrSkipped
	}
	return nil
}

// proposeOnceServed outlasts an API server that restarts just as the run ends.
func (s *session) proposeOnceServed(ctx context.Context, sources playbooks.Facts, emit func(plan.Event)) (proposal Proposal, err error) {
	env := plan.Env{Say: func(text string) { emit(plan.Event{Type: plan.Notice, Text: text}) }}
	err = plan.Retry(ctx, env, time.Minute, plan.IsPassing, func() error {
		var facts playbooks.Facts
		if proposal, facts, err = s.propose(ctx, sources); err == nil && facts.APIError != "" {
			return plan.Passing(errors.New("waiting for the API, to check the result: " + facts.APIError))
		}
		return err
	})
	return proposal, err
}

// converged checks the promise that, with the same options, the next plan is empty.
func converged(after Proposal) error {
	var left []string
	for _, refusal := range after.Refusals {
		if refusal.Name != "plan-stale" {
			left = append(left, refusal.Error())
		}
	}
	for host, step := range after.Steps() {
		left = append(left, strings.TrimPrefix(host+": "+step.Reason, ": "))
	}
	if len(left) == 0 {
		return nil
	}
	return plan.Problem{
		Name:   "not-converged",
		Cause:  "every step passed, and yet the cluster differs from the file:\n" + strings.Join(left[:min(len(left), 10)], "\n"),
		Remedy: "Something else may be changing it. Run `kedge plan` to see how.",
	}
}

// awaitUnits lets what an earlier run left running finish, so that it is not observed halfway.
// A host that fails here fails again when it is observed, and is reported then.
func (s *session) awaitUnits(ctx context.Context, emit func(plan.Event)) {
	var group errgroup.Group
	group.SetLimit(hostWindow)
	for i, host := range s.hosts {
		group.Go(func() error {
			if s.refusal(i) != nil {
				return nil
			}
			units, err := host.RunningUnits(ctx)
			if err != nil {
				s.remember(i, err)
			} else if len(units) > 0 {
				emit(plan.Event{Type: plan.Notice, Text: fmt.Sprintf("waiting for %s on %s, from an earlier run", strings.Join(units, ", "), s.nodes[i].SSH)})
				s.remember(i, host.AwaitUnits(ctx))
			}
			return nil
		})
	}
	_ = group.Wait()
}
