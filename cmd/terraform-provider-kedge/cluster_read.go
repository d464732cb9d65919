package main

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"kedge/cmd/internal/program"
	"kedge/controller"
	"kedge/plan"
	"kedge/spec"
)

type forecast = controller.Forecast

// Read fails for nothing: a cluster that cannot be read keeps its state, and can still be mended or destroyed.
func (r clusterResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var state cluster
	if resp.Diagnostics = req.State.Get(ctx, &state); resp.Diagnostics.HasError() {
		return
	}
	if r.refreshed.put(state.inputs(), nil); state.Spec.IsNull() { // imported by name
		return
	}
	unread := func(problems []plan.Problem) {
		warn(&resp.Diagnostics, "kedge could not read the cluster "+state.ID.ValueString(), problems, "Its state is kept as it was, and drift is not known.")
	}
	want, unknown, err := r.secrets.load(dataOf(state.Spec), state.BaseDir.ValueString())
	if err != nil {
		unread(program.Problems(err))
		return
	}
	if len(unknown) > 0 { // a secret, as the plan goes on to say
		return
	}
	found, err := state.foresee(ctx, want, state.options())
	if err != nil {
		unread(program.Problems(err))
		return
	}
	r.refreshed.put(state.inputs(), &found)
	switch {
	case found.Absent:
		resp.State.RemoveResource(ctx)
		return
	case found.Summary == nil:
		unread(whyUnread(found))
		return
	case len(found.Skipped) > 0:
		warn(&resp.Diagnostics, "Some nodes of "+want.Name+" do not answer", found.Skipped, "")
	}
	now := observed(*found.Summary)
	state.Endpoint, state.CACertificate, state.Version, state.Nodes = now.Endpoint, now.CACertificate, now.Version, now.Nodes
	state.Access, state.Drift = state.access(at(dataOf(state.Spec), "controlPlane", "hosts")), driftOf(found)
	resp.Diagnostics.Append(resp.State.Set(ctx, state)...)
}

func whyUnread(found forecast) []plan.Problem {
	if problems := slices.Concat(found.Awaited, found.Refusals); len(problems) > 0 {
		return problems
	}
	return []plan.Problem{{Cause: strings.Join(found.Notes, "\n")}}
}

func (c cluster) foresee(ctx context.Context, want spec.Cluster, opts controller.Options) (forecast, error) {
	ctx, cancel := c.within(ctx, "read")
	defer cancel()
	found, err := controller.Foresee(ctx, want, opts)
	return found, cmp.Or(context.Cause(ctx), err) // the hosts that were cut off are not unreachable
}

// inputs is the same for two clusters that have the same forecast.
func (c cluster) inputs() string {
	text, _ := json.Marshal([]any{dataOf(c.Spec), dataOf(c.BaseDir), dataOf(c.Allow)}) // it is plain data
	return string(text)
}

func driftOf(found forecast) types.List {
	var lines []string
	for _, refusal := range found.Refusals {
		line, _, _ := strings.Cut(refusal.Error(), "\n")
		lines = append(lines, line)
	}
	for host, step := range found.Steps() {
		if step.ID != "record" || len(lines) == 0 { // it follows any other step
			lines = append(lines, strings.TrimPrefix(host+": "+step.Reason, ": "))
		}
	}
	return listOf(lines)
}
