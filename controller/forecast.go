package controller

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"kedge/agent/kubeadm"
	"kedge/pki"
	"kedge/plan"
	"kedge/playbooks"
	"kedge/spec"
)

// Forecast is a plan for a caller that makes the machines too, and applies later.
type Forecast struct {
	Proposal
	// Disruptions is what Converge is to be given.
	Disruptions []string
	// Awaited has the refusals that waiting may end, which Refusals lacks: a host does not answer, or is still booting.
	Awaited []plan.Problem
	// Summary is nil unless the cluster could be read.
	Summary *Summary
	// Absent says that every control plane answered, and that none has a cluster.
	Absent bool
}

// Summary is what others need to know of a running cluster. It holds no secret.
type Summary struct {
	Endpoint string // a URL
	CA       string // PEM
	// Version is the oldest that a control plane or a node of the file has, so it changes when an upgrade has ended.
	Version spec.Version
	Nodes   map[string]Member
}

// Member is a node that the file has.
type Member struct {
	Group, SSH string
	Addresses  []netip.Addr
	Version    spec.Version
}

// Foresee is Plan, but first lets what a killed run left running come to rest, so that the next plan is the same.
func Foresee(ctx context.Context, want spec.Cluster, opts Options) (Forecast, error) {
	s := newSession(want, opts)
	defer s.close()
	s.foreseeing = true
	sources, silent := s.loadSources(ctx), func(plan.Event) {}
	s.awaitUnits(ctx, silent)
	proposal, facts, err := s.propose(ctx, sources)
	if err == nil && facts.APIError != "" && slices.ContainsFunc(facts.Hosts, playbooks.Host.Restarting) {
		if served, err := s.proposeOnceServed(ctx, sources, silent); err == nil { // or else the plan goes back
			proposal, facts = served, s.latest
		}
	}
	if err != nil {
		return Forecast{}, err
	}
	s.noteHolder(ctx, &proposal)
	forecast := Forecast{Proposal: proposal, Disruptions: playbooks.Disruptions(proposal.Plan, facts)}
	forecast.Absent = len(proposal.Refusals) == 0 && !slices.ContainsFunc(facts.Hosts, playbooks.Host.Serves)
	forecast.Refusals, forecast.Awaited = s.splitAwaited(ctx, proposal.Refusals, facts)
	forecast.Summary, err = s.summarize(ctx, proposal.From, facts)
	return forecast, err
}

// Keeps reports whether the file has a node, which the plan leaves in the cluster.
func (f Forecast) Keeps(node string) bool {
	return f.Summary != nil && f.Summary.Nodes[node].SSH != "" && !slices.Contains(f.Disruptions, playbooks.Removal(node))
}

// splitAwaited sets apart the refusals of those hosts that an apply would wait for.
func (s *session) splitAwaited(ctx context.Context, refusals []plan.Problem, facts playbooks.Facts) (firm, awaited []plan.Problem) {
	booting := boot{session: s}
	for i, host := range facts.Hosts {
		node := s.nodes[i]
		about := func(p plan.Problem) bool {
			return p.Where == node.SSH || p.Where == s.names[i] || strings.HasPrefix(p.Where, node.Field)
		}
		if host.Joined() || !slices.ContainsFunc(refusals, about) {
			continue
		}
		if !host.Unreachable {
			if what, _ := booting.awaited(booting.ask(ctx, i), true); what == "" {
				continue
			}
		}
		awaited = append(awaited, refusals[slices.IndexFunc(refusals, about)])
		refusals = slices.DeleteFunc(slices.Clone(refusals), about)
	}
	return refusals, awaited
}

func (s *session) summarize(ctx context.Context, version spec.Version, facts playbooks.Facts) (*Summary, error) {
	if facts.API == nil || version.IsZero() {
		return nil, nil
	}
	files, err := s.fromAnyServer(ctx, kubeadm.AdminConf)
	if err != nil {
		return nil, err
	}
	admin, err := pki.ParseKubeconfig(files[0])
	summary := Summary{Endpoint: admin.Server, CA: string(admin.CA), Version: version, Nodes: map[string]Member{}}
	for i, node := range s.nodes {
		name := s.names[i]
		if registered, found := facts.API.Nodes.Nodes[name]; found {
			summary.Nodes[name] = Member{node.Group, node.SSH, registered.Addresses, registered.Kubelet}
			if registered.Kubelet.Less(summary.Version) {
				summary.Version = registered.Kubelet
			}
		}
	}
	return &summary, err
}

// Converge is Apply, held to the disruptions that a Forecast has shown. It gives the cluster as it then is.
func Converge(ctx context.Context, want spec.Cluster, opts Options, shown []string, operator Operator, stop <-chan struct{}) (Proposal, *Summary, error) {
	s := newSession(want, opts)
	defer s.close()
	proposal, err := s.apply(ctx, heldTo{operator, s, shown}, stop)
	if err != nil {
		return proposal, nil, err
	}
	summary, err := s.summarize(ctx, want.Kubernetes, s.latest)
	return proposal, summary, err
}

// heldTo is an Operator who is never asked about a disruption that was not shown.
type heldTo struct {
	Operator
	s     *session
	shown []string
}

func (h heldTo) Approve(p Proposal) (bool, error) {
	unshown := slices.DeleteFunc(playbooks.Disruptions(p.Plan, h.s.latest), func(line string) bool { return slices.Contains(h.shown, line) })
	if len(unshown) > 0 {
		return false, plan.Problem{
			Name: "plan-stale", Cause: "the cluster needs disruptive steps that the plan did not show, and none of them was run:\n" + strings.Join(unshown, "\n"),
			Remedy: "Make a new plan, and approve that.",
		}
	}
	return h.Operator.Approve(p)
}
