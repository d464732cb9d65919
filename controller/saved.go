package controller

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"kedge/cluster/addons"
	"kedge/plan"
	"kedge/playbooks"
	"kedge/spec"
)

const savedFormat = 1

// SavedPlan is an approval: of these steps, for this cluster file. It holds no secret and no diff.
type SavedPlan struct {
	Format  int    `json:"format"`
	Cluster string `json:"cluster"`
	pins
	Steps []savedStep `json:"steps"`
}

// pins is all that a plan was made from besides the cluster itself.
type pins struct {
	Spec   string            `json:"spec"` // the cluster file's digest
	Addons map[string]string `json:"addons,omitempty"`
	Hops   []spec.Version    `json:"hops,omitempty"`
	Allow  []string          `json:"allow,omitempty"`
	Limit  []string          `json:"limit,omitempty"`
}

type savedStep struct {
	Host   string      `json:"host,omitempty"`
	ID     string      `json:"id"`
	Impact plan.Impact `json:"impact"`
}

func pinsOf(want spec.Cluster, loaded []addons.Addon, hops []spec.Version, opts playbooks.Options) pins {
	p := pins{Spec: want.Digest(), Addons: map[string]string{}, Hops: hops, Allow: opts.Allow, Limit: opts.Limit}
	for _, addon := range loaded {
		p.Addons[addon.Name] = addon.Digest
	}
	return p
}

// Save writes the proposal for a later ReadSavedPlan.
func (p Proposal) Save(out io.Writer) error {
	saved := SavedPlan{Format: savedFormat, Cluster: p.Cluster, pins: p.pins, Steps: []savedStep{}}
	for host, step := range p.Steps() {
		saved.Steps = append(saved.Steps, savedStep{host, step.ID, step.Impact})
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(saved)
}

// ReadSavedPlan reads what Save wrote.
func ReadSavedPlan(in io.Reader) (*SavedPlan, error) {
	var saved SavedPlan
	if err := json.NewDecoder(in).Decode(&saved); err != nil || saved.Format == 0 {
		return nil, errors.New("this is not a file that `kedge plan --out` wrote")
	}
	if saved.Format != savedFormat {
		return nil, fmt.Errorf("the plan has format %d, which needs a newer kedge", saved.Format)
	}
	return &saved, nil
}

// adjust makes a run with the options that the plan was made with. The run's own --limit narrows it.
func (s *SavedPlan) adjust(opts playbooks.Options) playbooks.Options {
	opts.Hops, opts.Allow = s.Hops, slices.Concat(s.Allow, opts.Allow)
	if len(opts.Limit) == 0 {
		opts.Limit = s.Limit
	}
	return opts
}

// departures refuses whatever in a new proposal was not approved.
func (s *SavedPlan) departures(now Proposal) []plan.Problem {
	stale := func(where, cause string) []plan.Problem {
		return []plan.Problem{{Name: "plan-stale", Where: where, Cause: cause, Remedy: "Make a new plan, and approve that."}}
	}
	if s.Spec != now.pins.Spec {
		return stale("", "the cluster file has changed since the plan was saved")
	}
	for _, name := range slices.Sorted(maps.Keys(now.pins.Addons)) {
		if s.Addons[name] != now.pins.Addons[name] {
			return stale("addons", "the source of "+name+" has changed since the plan was saved")
		}
	}
	approved := map[savedStep]bool{}
	for _, step := range s.Steps {
		approved[step] = true
	}
	var problems []plan.Problem
	for host, step := range now.Steps() {
		if !approved[savedStep{host, step.ID, step.Impact}] && !strings.HasPrefix(step.ID, plan.Recovery) {
			problems = append(problems, stale(host, fmt.Sprintf("the saved plan does not have the step %q (%s)", step.Reason, step.ID))...)
		}
	}
	return problems[:min(len(problems), 10)]
}
