package main

import (
	"context"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"kedge/plan"
	"kedge/spec"
)

// ModifyPlan is called for the plan, and again just before the apply, when more is known. Terraform stops unless the
// second call keeps all that the first gave as known. That is what holds an apply to the disruptions that were shown,
// and it is why every other output is planned from the configuration and the state alone.
func (r clusterResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	var planned, prior cluster // prior is zero, and so null throughout, for a create
	diagnostics := &resp.Diagnostics
	if !req.State.Raw.IsNull() {
		diagnostics.Append(req.State.Get(ctx, &prior)...)
	}
	if req.Plan.Raw.IsNull() {
		prior.announceDestroy(diagnostics)
		return
	}
	if diagnostics.Append(req.Config.Get(ctx, &planned)...); diagnostics.HasError() {
		return
	}
	want, unknown, err := r.loadPlanned(planned, dataOf(planned.Spec))
	if report(diagnostics, err); err != nil {
		return
	}
	planned.foretell(want, prior)
	if len(unknown) > 0 {
		r.preview(ctx, planned, unknown, diagnostics)
	} else {
		r.plan(ctx, &planned, prior, want, diagnostics)
	}
	diagnostics.Append(resp.Plan.Set(ctx, planned)...)
}

// loadPlanned counts base_dir and allow among what may be unknown.
func (r clusterResource) loadPlanned(c cluster, data any) (want spec.Cluster, unknown []string, err error) {
	if c.BaseDir.IsUnknown() {
		return want, []string{"base_dir"}, nil
	}
	want, unknown, err = r.secrets.load(data, c.BaseDir.ValueString())
	for i, field := range unknown {
		unknown[i] = strings.TrimSuffix("spec."+field, ".")
	}
	if !known(dataOf(c.Allow)) {
		unknown = append(unknown, "allow")
	}
	return want, unknown, err
}

// foretell plans the outputs of a run. It keeps known all that it can, since other providers are configured from them.
func (c *cluster) foretell(want spec.Cluster, prior cluster) {
	unknown := types.StringUnknown()
	c.outputs = outputs{
		ID: unknown, Endpoint: unknown, CACertificate: unknown, Version: unknown, Access: unknown, AppliedAt: unknown,
		Nodes: types.MapUnknown(nodeType), Drift: listOf(nil), Disruptions: types.ListUnknown(types.StringType),
	}
	logFile := unknown
	if want.Name != "" {
		c.ID, logFile = types.StringValue(want.Name), defaultLogFile(want.Name)
	}
	if c.LogFile.IsNull() {
		c.LogFile = logFile
	}
	if !want.Kubernetes.IsZero() {
		c.Version = types.StringValue(want.Kubernetes.String())
	}

	now, before := dataOf(c.Spec), dataOf(prior.Spec)
	same := func(keys ...string) bool {
		return !slices.ContainsFunc(keys, func(key string) bool { return !reflect.DeepEqual(at(now, key), at(before, key)) })
	}
	hosts, _ := at(now, "controlPlane", "hosts").([]any)
	former, _ := at(before, "controlPlane", "hosts").([]any)
	stays := func(host any) bool {
		return slices.ContainsFunc(former, func(other any) bool { return sshOf(other) == sshOf(host) })
	}
	if prior.Endpoint.IsNull() || !slices.ContainsFunc(hosts, stays) { // it may be another cluster
		return
	}
	c.CACertificate, c.Access = prior.CACertificate, c.access(former)
	if same("endpoint", "virtualIP") {
		c.Endpoint = prior.Endpoint
	}
	if same("kubernetes", "controlPlane", "workers") && len(prior.Drift.Elements()) == 0 {
		c.Nodes = prior.Nodes
	}
}

// sshOf is a host's destination, in either of its forms, or "" if that is unknown.
func sshOf(host any) string {
	if long, isObject := host.(spec.Object); isObject {
		host = long["ssh"]
	}
	destination, _ := host.(string)
	return destination
}

func defaultLogFile(name string) types.String {
	return types.StringValue(path.Join(".terraform", "kedge", name+".log"))
}

// plan shows kedge's steps or its refusals, and leaves the state alone if there is nothing to do.
func (r clusterResource) plan(ctx context.Context, planned *cluster, prior cluster, want spec.Cluster, diagnostics *diag.Diagnostics) {
	read, refreshed := r.refreshed.take(prior.inputs())
	// The second plan is the one that follows no refresh.
	if disruptions, handed := planned.takeOver(prior); handed && !refreshed {
		planned.Disruptions = prior.afterOwn(disruptions)
		return
	}
	reused := read != nil && planned.inputs() == prior.inputs()
	if !reused {
		anew, err := planned.foresee(ctx, want, planned.options())
		if report(diagnostics, err); err != nil {
			return
		}
		read = &anew
	}
	found := *read
	if refuse(diagnostics, slices.Concat(found.Refusals, prior.checkImport(want, found))); diagnostics.HasError() {
		return
	}
	planned.checkAllow(found, diagnostics)
	if len(found.Awaited) > 0 && (!reused || found.Summary != nil) { // or else the refresh has said it
		warn(diagnostics, "Some hosts of "+want.Name+" are not ready", found.Awaited,
			"The plan lacks what kedge could not see. An apply waits for these hosts, and runs no disruptive step beyond those in disruptions.")
	}
	if !found.Empty() {
		diagnostics.AddWarning("kedge's plan for "+want.Name, paragraphs(verbatim(describe(found.Proposal, "")), planned.progressNote()))
	} else if reflect.DeepEqual(dataOf(planned.Spec), dataOf(prior.Spec)) && planned.BaseDir.Equal(prior.BaseDir) {
		planned.outputs = prior.outputs
		return
	}
	if planned.Disruptions = prior.afterOwn(found.Disruptions); refreshed {
		planned.handOver(prior, found.Disruptions)
	}
}

// again marks a disruption that the last apply had too, which Terraform would hide as unchanged.
const again = ", again"

// afterOwn is the disruptions of the apply that follows c's.
func (c cluster) afterOwn(disruptions []string) types.List {
	lines, own := slices.Clone(disruptions), textsOf(c.Disruptions)
	for i, line := range lines {
		if slices.Contains(own, line) {
			lines[i] += again
		}
	}
	return listOf(lines)
}

// approved is the disruptions as the controller words them.
func (c cluster) approved() []string {
	lines := textsOf(c.Disruptions)
	for i, line := range lines {
		lines[i] = strings.TrimSuffix(line, again)
	}
	return lines
}

// checkAllow finds a consent that was left behind, and would one day cover a mistake.
func (c cluster) checkAllow(found forecast, diagnostics *diag.Diagnostics) {
	for _, allow := range textsOf(c.Allow) {
		if node, removes := strings.CutPrefix(allow, "remove="); removes && found.Keeps(node) {
			diagnostics.AddWarning("allow has "+allow+", and that node stays", "Take it out. With it, dropping the node from the spec by mistake would not be refused.")
		}
	}
}

func (c cluster) progressNote() string {
	if c.LogFile.IsUnknown() {
		return ""
	}
	return "Progress goes to " + c.LogFile.ValueString() + "."
}

// preview says what is unknown. If that is only workers' hosts, it plans without them, so that the rest is shown or refused now.
func (r clusterResource) preview(ctx context.Context, planned cluster, unknown []string, diagnostics *diag.Diagnostics) {
	outlook := "kedge plans its steps, and checks for refusals, during the apply."
	if want, rest, err := r.loadPlanned(planned, withWorkers(dataOf(planned.Spec), knownHosts)); err == nil && len(rest) == 0 {
		opts := planned.options()
		opts.Partial = true
		found, err := planned.foresee(ctx, want, opts)
		report(diagnostics, err)
		// The node that would fall behind may be one of those left out.
		refuse(diagnostics, slices.DeleteFunc(found.Refusals, func(p plan.Problem) bool { return p.Name == "skew" }))
		if !found.Empty() {
			outlook = paragraphs("kedge plans again during the apply. Without those hosts, its plan is:", verbatim(describe(found.Proposal, "")))
		}
	}
	if most := 5; len(unknown) > most {
		unknown = append(unknown[:most], "and more")
	}
	if !diagnostics.HasError() {
		diagnostics.AddWarning("kedge's plan is not known until apply", paragraphs("Not known yet: "+strings.Join(unknown, ", ")+".", outlook, planned.progressNote()))
	}
}

func knownHosts(hosts any) any {
	listed, _ := hosts.([]any)
	return slices.DeleteFunc(append([]any{}, listed...), func(host any) bool { return !known(host) })
}

func (c cluster) announceDestroy(diagnostics *diag.Diagnostics) {
	name := c.ID.ValueString()
	if c.ResetOnDestroy.ValueBool() {
		diagnostics.AddWarning("The cluster "+name+" and all that it stores will be destroyed",
			paragraphs("reset_on_destroy is set, so kedge takes pods, etcd's data, certificates and backups off every host.", c.progressNote()))
		return
	}
	diagnostics.AddWarning("The cluster "+name+" will only be forgotten", "It goes on running for as long as its machines do. To take it off them, apply reset_on_destroy = true first.")
}
