package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"kedge/cmd/internal/program"
	"kedge/controller"
	"kedge/plan"
	"kedge/spec"
)

// Create stores nothing if it fails. Any state would be tainted, and so destroyed by the apply that should resume.
func (r clusterResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var planned cluster
	if resp.Diagnostics = req.Plan.Get(ctx, &planned); !resp.Diagnostics.HasError() && r.converge(ctx, &planned, "create", &resp.Diagnostics) {
		resp.Diagnostics.Append(resp.State.Set(ctx, planned)...)
	}
}

// Update keeps the former state if it fails. With applied_at known, only the resource's own settings have changed.
func (r clusterResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var planned cluster
	if resp.Diagnostics = req.Plan.Get(ctx, &planned); resp.Diagnostics.HasError() {
		return
	}
	if !planned.AppliedAt.IsUnknown() || r.converge(ctx, &planned, "update", &resp.Diagnostics) {
		resp.Diagnostics.Append(resp.State.Set(ctx, planned)...)
	}
}

// converge runs kedge and fills in the outputs that the plan left unknown. It reports whether all went well.
func (r clusterResource) converge(ctx context.Context, c *cluster, timeout string, diagnostics *diag.Diagnostics) bool {
	want, _, err := r.secrets.load(dataOf(c.Spec), c.BaseDir.ValueString())
	if report(diagnostics, err); err != nil {
		return false
	}
	var summary *controller.Summary
	problems := c.run(ctx, want, timeout, "", func(ctx context.Context, opts controller.Options, j *journal, stop <-chan struct{}) (p controller.Proposal, err error) {
		opts.Wait = cmp.Or(c.timeout("boot"), controller.DefaultWait)
		p, summary, err = controller.Converge(ctx, want, opts, c.approved(), j, stop)
		return p, err
	})
	if refuse(diagnostics, problems, c.logsNote()); len(problems) > 0 {
		return false
	}
	now := observed(*summary)
	fill(&c.Endpoint, now.Endpoint)
	fill(&c.CACertificate, now.CACertificate)
	fill(&c.Nodes, now.Nodes)
	fill(&c.Access, c.access(at(dataOf(c.Spec), "controlPlane", "hosts")))
	c.AppliedAt = types.StringValue(time.Now().UTC().Format(time.RFC3339))
	return true
}

// fill leaves a value that was planned, as Terraform demands. Should that have changed after all, the next refresh finds it.
func fill[T attr.Value](planned *T, actual T) {
	if (*planned).IsUnknown() {
		*planned = actual
	}
}

// Delete forgets the cluster, unless reset_on_destroy is set.
func (r clusterResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var state cluster
	if resp.Diagnostics = req.State.Get(ctx, &state); resp.Diagnostics.HasError() || !state.ResetOnDestroy.ValueBool() {
		return
	}
	// The files and secrets of these may be gone already, and a reset needs none.
	unneeded := spec.Object{"addons": nil, "pki": nil, "joinToken": nil, "repository": nil, "registries": nil, "httpProxy": nil}
	want, _, err := r.secrets.load(with(dataOf(state.Spec), unneeded), state.BaseDir.ValueString())
	problems := program.Problems(err)
	if err == nil {
		problems = state.run(ctx, want, "delete", "Reset", func(ctx context.Context, opts controller.Options, j *journal, stop <-chan struct{}) (controller.Proposal, error) {
			opts.Playbook, opts.APIOptional = controller.Reset(), true
			p, err := controller.Apply(ctx, want, opts, j, stop)
			if errors.Is(err, controller.ErrSkipped) { // the control planes are gone, so there is nothing to try again with
				warn(&resp.Diagnostics, "Some workers of "+want.Name+" were not reset", p.Skipped, "Run `kubeadm reset` on each that comes back.")
				err = nil
			}
			return p, err
		})
	}
	refuse(&resp.Diagnostics, problems, "To forget the cluster instead, apply reset_on_destroy = false, or use `terraform state rm`.")
}

// work is a call of the controller's that runs a plan.
type work func(ctx context.Context, opts controller.Options, j *journal, stop <-chan struct{}) (controller.Proposal, error)

// run does work into the log files. Terraform's interrupt, which ends ctx, lets the steps in flight finish. The timeout does not.
func (c cluster) run(ctx context.Context, want spec.Cluster, timeout, verb string, do work) []plan.Problem {
	j, err := c.openJournal(want, verb)
	if err != nil {
		return []plan.Problem{{Name: "log-file", Cause: "cannot write the log: " + err.Error(), Remedy: "Set log_file to a path that you can write."}}
	}
	defer j.close()
	defer context.AfterFunc(ctx, func() {
		j.Event(plan.Event{Time: time.Now(), Type: plan.Notice, Text: "Stopping once the steps in flight have finished."})
	})()
	running, cancel := c.within(context.WithoutCancel(ctx), timeout)
	defer cancel()
	opts := c.options()
	opts.Log = j.commands
	proposal, err := do(running, opts, j, ctx.Done())
	if err != nil {
		err = cmp.Or(context.Cause(running), err)
	}
	problems := program.Outcome(proposal, err)
	for i := range problems {
		problems[i].Cause = plan.Secrets(want.Revealed()).HideKnown(problems[i].Cause)
	}
	j.conclude(proposal, problems)
	return problems
}
