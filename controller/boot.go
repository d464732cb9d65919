package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"kedge/agent/kubeadm"
	"kedge/agent/system"
	"kedge/plan"
	"kedge/playbooks"
	"kedge/remote"
)

// DefaultWait is how long an apply gives a host to boot.
const DefaultWait = 2 * time.Minute

const (
	// cloudInitFactor gives longer to a host that is seen to be at work than to one that may not exist.
	cloudInitFactor = 5
	bootPoll        = time.Second
)

// boot waits for hosts that are still starting. Its deadlines count from the start of the run, however many hosts are late.
type boot struct {
	*session
	began time.Time
	emit  func(plan.Event)
	stop  <-chan struct{}
}

// settle returns once each host can be observed, or is known to be of no use, which the plan then reports.
// Without patience, a host that does not answer is not asked again.
func (b boot) settle(ctx context.Context, hosts []int, patient bool) error {
	hopeless, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var group errgroup.Group
	asking := make(chan struct{}, hostWindow)
	for _, i := range hosts {
		group.Go(func() error {
			for said := ""; ; {
				asking <- struct{}{}
				err := b.ask(ctx, i)
				<-asking
				what, limit := b.awaited(err, patient)
				if left := limit - time.Since(b.began); left <= 0 {
					// A control plane that refuses us ends the run, whatever the others do.
					if b.remember(i, err); err != nil && b.nodes[i].IsControlPlane() {
						giveUp()
					}
					return nil
				} else if what != said {
					said = what
					b.emit(plan.Event{Type: plan.Notice, Host: b.nodes[i].SSH, Text: fmt.Sprintf("waiting up to %s for %s", left.Round(time.Second), what)})
				}
				select {
				case <-b.stop:
					return ErrStopped
				case <-hopeless.Done():
					b.remember(i, err)
					return ctx.Err()
				case <-time.After(bootPoll):
				}
			}
		})
	}
	return group.Wait()
}

// ask leaves a node's cloud-init alone: it has done its setting up, and one that hangs must not block an upgrade.
func (b boot) ask(ctx context.Context, i int) error {
	b.forget(i)
	if b.opts.Wait == 0 {
		return nil
	}
	return system.CheckCloudInit(ctx, b.hosts[i], kubeadm.KubeletConf)
}

// awaited says what an error is worth waiting for, and for how long in all.
func (b boot) awaited(err error, patient bool) (what string, limit time.Duration) {
	switch {
	case errors.As(err, new(plan.Problem)): // the only one that ask has
		return "cloud-init to finish", cloudInitFactor * b.opts.Wait
	case patient && (errors.Is(err, remote.ErrUnreachable) || errors.Is(err, remote.ErrLost)):
		return "the host to answer over SSH", b.opts.Wait
	}
	return "", 0
}

// late lists the workers that a plan refuses for not answering, if it refuses nothing else and there is time left.
// Only a plan can tell them from those that have joined, which it skips.
func (b boot) late(proposal Proposal, facts playbooks.Facts) (hosts []int) {
	for i, host := range facts.Hosts {
		if host.Unreachable && !b.nodes[i].IsControlPlane() && slices.Contains(proposal.Refusals, *host.Failure) {
			hosts = append(hosts, i)
		}
	}
	hopeless := func(p plan.Problem) bool { return p.Name != remote.NameUnreachable && p.Name != "plan-stale" }
	if time.Since(b.began) >= b.opts.Wait || slices.ContainsFunc(proposal.Refusals, hopeless) {
		return nil
	}
	return hosts
}

// propose plans once the new workers are up.
func (b boot) propose(ctx context.Context, sources playbooks.Facts) (Proposal, error) {
	proposal, facts, err := b.session.propose(ctx, sources)
	if late := b.late(proposal, facts); err == nil && len(late) > 0 {
		if err := b.settle(ctx, late, true); err != nil {
			return Proposal{Cluster: proposal.Cluster, To: proposal.To}, err
		}
		b.awaitUnits(ctx, b.emit)
		proposal, _, err = b.session.propose(ctx, sources)
	}
	return proposal, err
}

// roles gives the places of the control planes and of the workers among the hosts.
func (s *session) roles() (controlPlanes, workers []int) {
	for i, node := range s.nodes {
		if node.IsControlPlane() {
			controlPlanes = append(controlPlanes, i)
		} else {
			workers = append(workers, i)
		}
	}
	return controlPlanes, workers
}
