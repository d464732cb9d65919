package rehearsal

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"kedge/cluster/addons"
	"kedge/controller"
	"kedge/plan"
	"kedge/spec"
)

// Builtin is the cluster to rehearse where there is no file. Its version runs on every system's own containerd.
func Builtin() spec.Cluster {
	c := spec.Cluster{Name: "demo", Kubernetes: spec.Version{Major: 1, Minor: 34, Patch: 3}}
	c.ControlPlane.Hosts = []spec.Host{{}}
	return c
}

// design reads the real cluster and writes the twin's files. It finds what it can before any machine is started.
func (r *rehearsal) design(ctx context.Context) error {
	loaded, problems := addons.Load(ctx, r.want)
	if len(problems) > 0 {
		return joined(problems, nil)
	}
	actual, hostnames, err := r.readReal(ctx)
	if err != nil {
		return err
	}
	if r.change = observed(r.want, actual); !r.opts.From.IsZero() {
		r.change = fromVersion(r.want, r.opts.From)
	}
	r.report.Notes = r.change.notes
	r.twin = &twin{
		name: r.report.Twin, dir: string(r.home), loaded: loaded, actual: productionOf(r.want, hostnames, actual.Facts),
		addresses: map[string]netip.Addr{},
	}
	for _, workers := range r.want.Workers {
		if len(workers.Hosts) > 0 {
			r.twin.groups = append(r.twin.groups, workers.Name)
		}
	}
	if before := r.change.before; before != nil {
		r.report.From, before.Addons = before.Kubernetes, r.startingAddons(loaded)
		if r.want.Kubernetes.Less(before.Kubernetes) {
			return plan.Problem{
				Name: "downgrade", Where: "kubernetes", Cause: "the twin would start at " + before.Kubernetes.String() + ", and the file asks for " + r.want.Kubernetes.String(),
				Remedy: "Raise the file's version.",
			}
		}
	}
	if err := r.writeFiles(); err != nil {
		return err
	}
	clusters := []spec.Cluster{r.after}
	if r.before != nil {
		clusters = append(clusters, *r.before)
	}
	r.chooseMachines(actual.Hosts, clusters...)
	return r.planOffline(ctx, clusters)
}

func (r *rehearsal) readReal(ctx context.Context) (actual controller.Portrait, hostnames []string, err error) {
	if r.opts.Builtin {
		return actual, nil, nil
	}
	if hostnames, err = controller.Hostnames(r.want); err != nil || !r.opts.From.IsZero() {
		return actual, hostnames, err
	}
	if actual, err = controller.Portray(ctx, r.want, controller.Options{Prompt: r.opts.Prompt, Log: r.opts.Log}); err != nil {
		err = errors.Join(err, plan.Problem{
			Name: "cluster-unread", Cause: "the cluster cannot be read, so it is not known where the twin should start",
			Remedy: "Give --from-version, which needs no access. The file's own version rehearses the creation.",
		})
	}
	return actual, hostnames, err
}

// startingAddons are those that the cluster has, and the network, without which there is no cluster to change.
func (r *rehearsal) startingAddons(loaded []addons.Addon) (starting []spec.Addon) {
	for i, addon := range r.want.Addons {
		if installed := r.change.installed; addon.Rehearse && (installed == nil || installed[addon.Name] || loaded[i].IsNetwork()) {
			starting = append(starting, addon)
			r.note("The twin starts with the addon %s as the file has it, so a change to the addon is tried as an installation.", addon.Name)
		}
	}
	return starting
}

// writeFiles writes the twin's cluster files and loads them as any other, so that a kept twin is just what was rehearsed.
func (r *rehearsal) writeFiles() (err error) {
	r.twin.leftOut = nil
	defer func() { r.report.LeftOut = r.twin.leftOut }()
	load := func(name, comment string, draft func() spec.Cluster) (spec.Cluster, error) {
		r.twin.files = map[string][]byte{}
		text, err := spec.Format(draft(), []string{comment})
		path := r.twin.keep(name, text)
		if err := errors.Join(err, write(r.twin.files)); err != nil {
			return spec.Cluster{}, err
		}
		return spec.Load(path)
	}
	after := r.change.after
	if r.after, err = load(clusterFile, "The twin of "+after.Name+".", func() spec.Cluster { return r.twin.of(after, "files") }); err != nil {
		return err
	}
	r.untried, err = load("dry-run.yaml", "The addons that do not run in the twin.", func() spec.Cluster { return r.twin.untried(after, "dry-run") })
	if err != nil || r.change.before == nil {
		return err
	}
	before, err := load(beforeFile, "The twin of "+after.Name+", before the change.", func() spec.Cluster { return r.twin.of(*r.change.before, "before") })
	r.before = &before
	return err
}

// planOffline gives the refusals that need no machine.
func (r *rehearsal) planOffline(ctx context.Context, clusters []spec.Cluster) error {
	for _, cluster := range clusters {
		proposal, err := controller.PlanOffline(ctx, cluster, r.onTwin())
		if cluster.Kubernetes != r.want.Kubernetes && slices.ContainsFunc(proposal.Refusals, func(p plan.Problem) bool { return p.Name == "unsupported-version" }) {
			return plan.Problem{
				Name: "unsupported-version", Cause: "kedge cannot create a twin at " + cluster.Kubernetes.String(),
				Remedy: "Rehearse the later hops, with --from-version and a release of 1.31 or later.",
			}
		}
		if err := joined(proposal.Refusals, err); err != nil {
			return err
		}
	}
	return nil
}
