// Package rehearsal tries a cluster file's pending change on a throwaway twin of the cluster.
package rehearsal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"kedge/cluster/addons"
	"kedge/controller"
	"kedge/plan"
	"kedge/remote"
	"kedge/remote/kube"
	"kedge/spec"
)

// Options are the operator's choices for one rehearsal.
type Options struct {
	Driver Driver
	// From, unless zero, is the version at which the twin starts, and the real cluster is then not read.
	From spec.Version
	// Builtin says that the file describes no real hosts.
	Builtin bool
	Keep    bool
	// System, if set, takes the place of the real hosts'.
	System          string
	CPUs, MemoryMiB int

	Allow  []string        // for the twin's plans
	Prompt remote.Prompter // for the real hosts
	Log    io.Writer
	Who    string
}

// Audience watches a rehearsal. It is never called concurrently.
type Audience interface {
	// Stage starts some of the rehearsal's own work.
	Stage(name string)
	// Begin comes before a plan runs. One that is not rehearsed only builds the twin.
	Begin(proposal controller.Proposal, rehearsed bool)
	Event(plan.Event)
}

type rehearsal struct {
	want     spec.Cluster
	opts     Options
	audience Audience
	report   Report

	home   home
	change change
	twin   *twin
	// before is nil where the creation is rehearsed. untried has the addons that get a dry run.
	before         *spec.Cluster
	after, untried spec.Cluster
	started        bool
	booted         []Booted
}

// Run rehearses. Ending ctx ends the rehearsal, and ending leave also the removal of the twin.
// The report has what was reached, whatever the error.
func Run(ctx, leave context.Context, want spec.Cluster, opts Options, audience Audience) (Report, error) {
	r := &rehearsal{want: want, opts: opts, audience: audience}
	r.report = Report{Cluster: want.Name, Twin: twinName(want.Name), Driver: opts.Driver.Name(), To: want.Kubernetes}
	var err error
	if r.home, err = homeOf(want.Name); err == nil {
		err = r.home.create(opts.Driver)
	}
	if err != nil {
		return r.report, err
	}
	err = r.rehearse(ctx)
	if err != nil && ctx.Err() != nil { // whatever failed was cut off
		err = plan.Problem{Name: "interrupted", Cause: "interrupted"}
	}
	r.report.Passed = err == nil
	switch {
	case !r.started:
		return r.report, errors.Join(err, r.home.remove())
	case opts.Keep:
		return r.report, errors.Join(err, r.keep(leave, err == nil))
	}
	return r.report, errors.Join(err, r.stage("Destroy the twin", func() error { return r.home.destroy(leave, opts.Driver, opts.Log) }))
}

func (r *rehearsal) rehearse(ctx context.Context) error {
	for _, stage := range []struct {
		name string
		do   func(context.Context) error
	}{
		{"Design the twin", r.design},
		{"Start the machines", r.startMachines},
		{"Block the real cluster", r.fenceMachines},
	} {
		if err := r.stage(stage.name, func() error { return stage.do(ctx) }); err != nil {
			return err
		}
	}
	if err := r.writeFiles(); err != nil { // again, with the machines' addresses
		return err
	}
	try := r.create
	if r.before != nil {
		try = r.buildAndChange
	}
	if err := try(ctx); err != nil || len(r.untried.Addons) == 0 {
		return err
	}
	return r.stage("Dry-run the other addons", func() error { return r.dryRun(ctx) })
}

// stage announces and times some of the rehearsal's own work.
func (r *rehearsal) stage(name string, do func() error) error {
	began := time.Now()
	r.audience.Stage(name)
	err := do()
	r.report.Stages = append(r.report.Stages, Stage{Name: name, Seconds: seconds(time.Since(began)), Failed: err != nil})
	return err
}

func (r *rehearsal) say(format string, args ...any) {
	r.audience.Event(plan.Event{Time: time.Now(), Type: plan.Notice, Text: fmt.Sprintf(format, args...)})
}

func (r *rehearsal) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.report.Notes, text) {
		r.report.Notes = append(r.report.Notes, text)
	}
}

func (r *rehearsal) onTwin() controller.Options {
	return controller.Options{Allow: r.opts.Allow, Log: r.opts.Log, Who: r.opts.Who, Wait: controller.DefaultWait}
}

func (r *rehearsal) create(ctx context.Context) error {
	if err := r.apply(ctx, r.after, true); err != nil {
		return err
	}
	return r.visit(ctx, r.after, func(visit controller.Visit) error {
		api, dns := probesOf(visit, r.after.Nodes())
		return answers(ctx, api, dns)
	})
}

func (r *rehearsal) buildAndChange(ctx context.Context) error {
	if err := r.stage("Build the twin at "+r.before.Kubernetes.String(), func() error { return r.apply(ctx, *r.before, false) }); err != nil {
		return err
	}
	return r.visit(ctx, *r.before, func(visit controller.Visit) error {
		api, dns := probesOf(visit, r.before.Nodes())
		if err := answers(ctx, api, dns); err != nil {
			return err
		}
		endAPI, endDNS := api.watch(ctx), dns.watch(ctx)
		defer func() { r.report.API, r.report.DNS = endAPI(), endDNS() }()
		if err := r.apply(ctx, r.after, true); err != nil {
			return err
		}
		return answers(ctx, api, dns)
	})
}

func answers(ctx context.Context, api, dns probe) error {
	if err := api.awaitAnswer(ctx, "the API"); err != nil {
		return err
	}
	return dns.awaitAnswer(ctx, "cluster DNS")
}

func (r *rehearsal) visit(ctx context.Context, cluster spec.Cluster, do func(controller.Visit) error) error {
	visit, err := controller.OpenVisit(ctx, cluster, r.onTwin())
	if err != nil {
		return err
	}
	defer visit.Close()
	return do(visit)
}

func (r *rehearsal) apply(ctx context.Context, cluster spec.Cluster, rehearsed bool) error {
	proposal, err := controller.Apply(ctx, cluster, r.onTwin(), approver{r, rehearsed}, nil)
	return joined(slices.Concat(proposal.Refusals, proposal.Skipped), err)
}

// joined gives the problems as one error or, if there are none, the fallback.
func joined(problems []plan.Problem, fallback error) error {
	var errs []error
	for _, problem := range problems {
		errs = append(errs, problem)
	}
	if len(errs) == 0 {
		return fallback
	}
	return errors.Join(errs...)
}

// approver approves every plan, since it is the twin's.
type approver struct {
	*rehearsal
	rehearsed bool
}

func (a approver) Approve(proposal controller.Proposal) (bool, error) {
	a.audience.Begin(proposal, a.rehearsed)
	for range proposal.Steps() {
		if a.rehearsed {
			a.report.Steps++
		}
	}
	return true, nil
}

func (a approver) Event(event plan.Event) {
	if a.rehearsed {
		a.report.time(event)
	}
	a.audience.Event(event)
}

func (r *rehearsal) dryRun(ctx context.Context) error {
	loaded, problems := addons.Load(ctx, r.untried)
	if len(problems) > 0 {
		return joined(problems, nil)
	}
	return r.visit(ctx, r.after, func(visit controller.Visit) error {
		rejections, unjudged, err := addons.DryRun(ctx, plan.Env{Cluster: visit.Cluster, Say: func(string) {}}, loaded)
		if len(unjudged) > 0 {
			r.note("The dry run could not judge %s.", strings.Join(unjudged, "; "))
		}
		return joined(slices.DeleteFunc(rejections, func(p plan.Problem) bool { return p.Allow != "" && slices.Contains(r.opts.Allow, p.Allow) }), err)
	})
}

// keep leaves a kubeconfig if the twin has a cluster, which one that failed may not.
func (r *rehearsal) keep(ctx context.Context, passed bool) error {
	r.report.Kept = &Kept{File: r.home.path(clusterFile), SSHConfig: r.home.path(sshConfigFile)}
	if !r.twin.addresses[controlPlaneName(0)].IsValid() {
		return nil
	}
	admin, err := controller.Kubeconfig(ctx, r.after, r.onTwin())
	if err != nil && !passed {
		return nil
	} else if err != nil {
		return err
	}
	admin.Server, admin.ServerName = "https://"+r.apiAddress(), kube.ServerName
	text, err := admin.Bytes()
	if err != nil {
		return err
	}
	r.report.Kept.Kubeconfig = r.home.path(kubeconfigFile)
	return write(map[string][]byte{r.report.Kept.Kubeconfig: text})
}
