package controller

import (
	"context"

	"kedge/cluster/addons"
	"kedge/plan"
	"kedge/playbooks"
	"kedge/spec"
)

// Proposal is a plan for a named cluster.
type Proposal struct {
	Cluster string `json:"cluster"`
	// From is zero when there is no cluster yet.
	From spec.Version `json:"from,omitzero"`
	To   spec.Version `json:"to"`
	plan.Plan

	pins pins
}

// Plan observes the cluster and plans, with no lock and no change. Refusals are in the proposal, not the error.
func Plan(ctx context.Context, want spec.Cluster, opts Options) (Proposal, error) {
	s := newSession(want, opts)
	defer s.close()
	proposal, _, err := s.propose(ctx, s.loadSources(ctx))
	if err == nil {
		s.noteHolder(ctx, &proposal)
	}
	return proposal, err
}

func (s *session) noteHolder(ctx context.Context, proposal *Proposal) {
	if proposal.Empty() {
		return
	}
	if holder, _ := s.hosts[0].LeaseHolder(ctx); holder != nil {
		proposal.Notes = append(proposal.Notes, describeHolder(*holder)+", so this plan may be out of date.")
	}
}

// Observe gives the facts on which a plan would be made.
func Observe(ctx context.Context, want spec.Cluster, opts Options) (playbooks.Facts, error) {
	s := newSession(want, opts)
	defer s.close()
	_, facts, err := s.propose(ctx, s.loadSources(ctx))
	return facts, err
}

// loadSources is done once a run, so that what is applied is what was shown.
func (s *session) loadSources(ctx context.Context) (sources playbooks.Facts) {
	sources.Addons, sources.AddonProblems = addons.Load(ctx, s.want)
	return sources
}

// propose observes and plans, and observes further for as long as the plan needs more.
func (s *session) propose(ctx context.Context, sources playbooks.Facts) (Proposal, playbooks.Facts, error) {
	proposal := Proposal{Cluster: s.want.Name, To: s.want.Kubernetes}
	facts, err := s.observe(ctx, sources)
	if err != nil {
		return proposal, facts, err
	}
	opts := playbooks.Options{Allow: s.opts.Allow, Limit: s.opts.Limit, Who: s.opts.Who, Partial: s.opts.Partial}
	if saved := s.opts.Saved; saved != nil {
		opts = saved.adjust(opts)
	}
	playbook := s.opts.Playbook
	if playbook == nil {
		playbook = playbooks.Apply
	}
	for {
		result := playbook(s.want, facts, opts)
		s.name(result.Names, func(i int) bool { return facts.Hosts[i].Serves() })
		if !result.Needs.Met() {
			if err := s.observeNeeds(ctx, &facts, result.Needs); err != nil {
				return proposal, facts, err
			}
			continue
		}
		proposal.Plan, proposal.From = result.Plan, result.From
		proposal.pins = pinsOf(s.want, facts.Addons, result.Hops, opts)
		if saved := s.opts.Saved; saved != nil {
			proposal.Refusals = append(proposal.Refusals, saved.departures(proposal)...)
		}
		s.latest = facts
		return proposal, facts, nil
	}
}
