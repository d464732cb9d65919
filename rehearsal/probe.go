package rehearsal

import (
	"context"
	"fmt"
	"sync"
	"time"

	"kedge/controller"
	"kedge/plan"
	"kedge/playbooks"
	"kedge/spec"
)

const (
	probeInterval = 200 * time.Millisecond
	probeTimeout  = 2 * time.Second
	// recoveryTime is how long a service may still be down once the change is done.
	recoveryTime = time.Minute
)

// Downtime is what the probes of one service saw.
type Downtime struct {
	Probes int `json:"probes"`
	Failed int `json:"failed"`
	// Seconds is the time in all from each failed probe to the next, and Longest the most in a row.
	Seconds float64 `json:"seconds"`
	Longest float64 `json:"longestSeconds"`
}

// probe asks a service once. Its number counts up from 0.
type probe func(ctx context.Context, number int) error

// probesOf reads from whichever API server answers, as through a balancer, and asks cluster DNS from each node in turn.
// The second is nil where the twin has no CoreDNS.
func probesOf(visit controller.Visit, nodes []spec.Node) (api, dns probe) {
	api = func(ctx context.Context, _ int) error {
		client, err := visit.Cluster.API(ctx)
		if err == nil {
			_, err = client.Get(ctx, "/api/v1/namespaces/default")
		}
		return err
	}
	if !visit.Facts.API.DNS.Runs {
		return api, nil
	}
	query := playbooks.DNSQuery(visit.Facts.API.Settings.Stored)
	return api, func(ctx context.Context, number int) error {
		return query.Ask(ctx, visit.Cluster.Peer(nodes[number%len(nodes)].Name))
	}
}

// awaitAnswer fails if the service stays down.
func (p probe) awaitAnswer(ctx context.Context, service string) error {
	if p == nil {
		return nil
	}
	err := plan.Retry(ctx, plan.Env{Say: func(string) {}}, recoveryTime, func(error) bool { return true }, func() error { return p.once(ctx, 0) })
	if err != nil && ctx.Err() == nil {
		return plan.Problem{Name: "twin-down", Cause: fmt.Sprintf("%s does not answer in the twin: %v", service, err), Remedy: "Rehearse with --keep, and run `kedge status` on the twin."}
	}
	return err
}

func (p probe) once(ctx context.Context, number int) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return p(ctx, number)
}

type sample struct {
	at     time.Time
	failed bool
}

// watch probes until the returned function is called. No probe is repeated, and none waits for another.
func (p probe) watch(ctx context.Context) (end func() *Downtime) {
	if p == nil {
		return func() *Downtime { return nil }
	}
	var samples []*sample
	var running sync.WaitGroup
	ticking, stop := context.WithCancel(ctx)
	running.Go(func() {
		for ticks := time.Tick(probeInterval); ticking.Err() == nil; <-ticks {
			number, taken := len(samples), &sample{at: time.Now()}
			samples = append(samples, taken)
			running.Go(func() { taken.failed = p.once(ctx, number) != nil && ctx.Err() == nil })
		}
	})
	return func() *Downtime {
		stop()
		running.Wait()
		return downtimeOf(samples)
	}
}

func downtimeOf(samples []*sample) *Downtime {
	var total, run, longest time.Duration
	failed := 0
	for i, taken := range samples {
		if !taken.failed {
			run = 0
			continue
		}
		lasted := probeInterval
		if i+1 < len(samples) {
			lasted = samples[i+1].at.Sub(taken.at)
		}
		failed, total, run = failed+1, total+lasted, run+lasted
		longest = max(longest, run)
	}
	return &Downtime{Probes: len(samples), Failed: failed, Seconds: seconds(total), Longest: seconds(longest)}
}
