package controller

import (
	"bytes"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kedge/plan"
	"kedge/playbooks"
	"kedge/spec"
)

func TestSavedPlan(t *testing.T) {
	proposal := func() Proposal {
		steps := []plan.Step{{ID: "fetch"}, {ID: "restart", Impact: plan.Restart, Diff: "+ hunter2", Do: plan.Run{"hunter2"}}}
		return Proposal{
			Plan: plan.Of(nil, []plan.Stage{{Tasks: []plan.Task{{Host: "a", Steps: steps}}}}),
			pins: pins{Spec: "s", Addons: map[string]string{"cni": "1"}, Hops: []spec.Version{spec.VersionOf("1.32.3")}, Allow: []string{"x"}, Limit: []string{"a"}},
		}
	}
	var file bytes.Buffer
	if err := proposal().Save(&file); err != nil || strings.Contains(file.String(), "hunter2") {
		t.Fatal(err, file.String())
	}
	saved, err := ReadSavedPlan(&file)
	if err != nil {
		t.Fatal(err)
	}
	want := playbooks.Options{Hops: proposal().pins.Hops, Allow: []string{"x", "y"}, Limit: []string{"a"}}
	if diff := cmp.Diff(want, saved.adjust(playbooks.Options{Allow: []string{"y"}})); diff != "" {
		t.Error(diff)
	}
	for name, c := range map[string]struct {
		change   func(*Proposal, *plan.Task)
		refusals int
	}{
		"partly done":    {func(_ *Proposal, t *plan.Task) { t.Steps = t.Steps[1:] }, 0},
		"a recovery":     {func(_ *Proposal, t *plan.Task) { t.Steps[0].ID = plan.Recovery + "tokens" }, 0},
		"another step":   {func(_ *Proposal, t *plan.Task) { t.Steps[0].ID = "new" }, 1},
		"a worse impact": {func(_ *Proposal, t *plan.Task) { t.Steps[1].Impact = plan.Drain }, 1},
		"another host":   {func(_ *Proposal, t *plan.Task) { t.Host = "b" }, 2},
		"another file":   {func(p *Proposal, _ *plan.Task) { p.pins.Spec = "t" }, 1},
		"another addon":  {func(p *Proposal, _ *plan.Task) { p.pins.Addons["cni"] = "2" }, 1},
	} {
		now := proposal()
		c.change(&now, &now.Stages[0].Tasks[0])
		if got := saved.departures(now); len(got) != c.refusals {
			t.Errorf("%s: %v", name, got)
		}
	}
	for _, text := range []string{"", "{}", "name: cluster", `{"format": 2}`} {
		if _, err := ReadSavedPlan(strings.NewReader(text)); err == nil {
			t.Errorf("%q was taken for a plan", text)
		}
	}
}
