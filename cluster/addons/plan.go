package addons

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kedge/plan"
)

// Steps are for a task of the cluster's: those ahead of an upgrade, and those after it.
type Steps struct {
	Before, After []plan.Step
	// Again follows each run of kubeadm's upgrade, and puts back what addons had changed in kubeadm's own objects.
	Again []plan.Step
	// Refusals that have an Allow also have their steps.
	Refusals []plan.Problem
}

// Plan brings the cluster to the addons, in their order, and then removes those that are
// recorded and no longer listed. Applying flannel is left to Network, but not its refusals.
//
// While the cluster is being created, no addon is waited for until all that nodes need are applied.
func Plan(addons []Addon, facts Facts, creating bool) Steps {
	addons = facts.Rendered(addons)
	c := comparison{addons, facts, ownersOf(addons, facts)}
	inOrder := slices.Clone(addons)
	slices.SortStableFunc(inOrder, func(a, b Addon) int { return a.turn() - b.turn() })
	var steps Steps
	var waits []plan.Step
	for i, addon := range inOrder {
		prune, refusals := c.prune(addon.Name)
		steps.Refusals = slices.Concat(steps.Refusals, c.clashes(addon), c.rejections(addon), c.releaseRefusals(addon), refusals)
		apply := applySteps(addon, facts)
		if addon.Name == FlannelName {
			apply = nil
		}
		if addon.Before || len(apply) == 0 {
			steps.Again = append(steps.Again, againSteps(addon)...)
		}
		// Pruning precedes the wait, as a renamed workload may need the ports of the old one.
		own := slices.Concat(apply, prune)
		waits = append(waits, waitSteps(addon, facts, len(apply) > 0)...)
		if !creating || !slices.ContainsFunc(inOrder[i+1:], Addon.readiesNodes) {
			own, waits = append(own, waits...), nil
		}
		if addon.Before {
			steps.Before = append(steps.Before, own...)
		} else {
			steps.After = append(steps.After, own...)
		}
	}
	for _, name := range c.removed() {
		prune, refusals := c.prune(name)
		steps.After, steps.Refusals = append(steps.After, prune...), append(steps.Refusals, refusals...)
	}
	return steps
}

func (a Addon) turn() int {
	if a.Before {
		return 0
	}
	return 1
}

// Network gives flannel's steps apart from the wait for its pods, so that nodes can join in between.
func Network(flannel Addon, facts Facts) (apply []plan.Step, ready plan.Gate) {
	return applySteps(flannel, facts), rolloutOf(flannel)
}

func (f Facts) finding(addon Addon, object *unstructured.Unstructured) Finding {
	ref := declared(object)
	if finding, ok := f.Findings[addon.Name][ref.key()]; ok {
		return finding
	}
	return Finding{Ref: ref, Change: Create}
}

// owners names the first addon that wants each object.
type owners map[Ref]string

func ownersOf(addons []Addon, facts Facts) owners {
	all := owners{}
	for _, addon := range slices.Backward(addons) {
		for _, object := range addon.Objects {
			if !addon.OnlyPatches {
				all[facts.finding(addon, object).Ref] = addon.Name
			}
		}
	}
	return all
}

type comparison struct {
	addons []Addon
	facts  Facts
	owners owners
}

func applySteps(addon Addon, facts Facts) []plan.Step {
	record, release := facts.Records[addon.Name], facts.Releases[addon.Name]
	step := plan.Step{ID: "addon/" + addon.Name, Reason: "update addon " + addon.Name, Impact: plan.None}
	var recreate []Ref
	for _, object := range addon.Objects {
		finding := facts.finding(addon, object)
		step.Diff += finding.line(addon, record)
		switch {
		case finding.recreates(addon):
			step.Impact, recreate = plan.Destroy, append(recreate, finding.Ref)
		case finding.Change == Update && finding.Ref.wave() == workloads && step.Impact == plan.None:
			step.Impact = plan.Restart
		}
	}
	switch {
	case addon.Chart == nil:
		step.Do = addon.action(recreate)
	case release.Current:
		step.Do = addon.only(func(object *unstructured.Unstructured) bool {
			return facts.finding(addon, object).line(addon, record) != ""
		}).action(recreate)
	default:
		step.Diff, step.Do = release.line(addon)+step.Diff, Deploy{addon, release.Inherited, recreate}
	}
	if addon.Chart != nil {
		step.Diff = addon.Chart.secret.HideKnown(step.Diff)
	}
	switch {
	case record.Stage == Applying:
		step.Reason = "finish applying addon " + addon.Name
	case step.Diff == "":
		return nil
	case record.Stage == "" && release.Revision == 0:
		step.Reason = "install addon " + addon.Name
	}
	return []plan.Step{step}
}

// only is the addon with just some of its objects.
func (a Addon) only(keep func(*unstructured.Unstructured) bool) Addon {
	a.Objects = slices.DeleteFunc(slices.Clone(a.Objects), func(object *unstructured.Unstructured) bool { return !keep(object) })
	return a
}

// action applies the objects as they are, with no new revision of a chart.
func (a Addon) action(recreate []Ref) plan.Action {
	if a.OnlyPatches {
		return Patch{a}
	}
	return Apply{a, recreate}
}

// line is what a plan shows of an object.
func (f Finding) line(addon Addon, record Record) string {
	switch {
	case f.Change == Unchanged && (addon.OnlyPatches || record.index(f.Ref) >= 0):
		return ""
	case f.Change == Unchanged:
		return fmt.Sprintf("  %s (only recorded)\n", f.Ref)
	case f.Change == Create && addon.OnlyPatches:
		return fmt.Sprintf("  %s (patched once it is there)\n", f.Ref)
	case f.Change == Create:
		return fmt.Sprintf("+ %s\n", f.Ref)
	case f.Change == Update:
		return f.Detail
	case f.recreates(addon):
		return fmt.Sprintf("- %s\n+ %[1]s (made anew)\n", f.Ref)
	}
	return fmt.Sprintf("  %s (no dry run: %s)\n", f.Ref, strings.Join(strings.Fields(f.Detail), " "))
}

// recreates reports whether the object can be deleted and made anew to change a field that is immutable.
func (f Finding) recreates(addon Addon) bool {
	return f.Change == Immutable && !f.Ref.holdsData() && !addon.OnlyPatches
}

// line is what a plan shows of the next revision.
func (r Release) line(addon Addon) string {
	name := "Helm release " + addon.Chart.Namespace + "/" + addon.Name
	if r.Revision == 0 {
		return fmt.Sprintf("+ %s: %s\n", name, addon.Chart.Title)
	}
	return fmt.Sprintf("- %s: %s, revision %d, %s\n+ %[1]s: %[5]s, revision %d\n", name, r.Title, r.Revision, r.Status, addon.Chart.Title, r.Revision+1)
}

func againSteps(addon Addon) []plan.Step {
	addon = addon.only(func(object *unstructured.Unstructured) bool { return declared(object).isKubeadms() })
	if len(addon.Objects) == 0 {
		return nil
	}
	addon.Wait = false // the upgrade itself waits for CoreDNS and kube-proxy
	return []plan.Step{{
		ID: "addon/" + addon.Name, Reason: "apply addon " + addon.Name + " again to what kubeadm has rewritten", Impact: plan.Restart, Do: addon.action(nil),
	}}
}

func waitSteps(addon Addon, facts Facts, applying bool) []plan.Step {
	if !addon.waits() || !applying && facts.Records[addon.Name].Stage != Waiting {
		return nil
	}
	var await plan.Action = plan.Await{Gate: rolloutOf(addon)}
	if addon.Chart != nil {
		await = awaitRelease{addon}
	}
	return []plan.Step{{
		ID: "addon/" + addon.Name + "/wait", Reason: "wait for addon " + addon.Name + " to roll out", Impact: plan.None,
		Do: plan.Sequence{await, Finish(addon.Name)},
	}}
}

// waits is true for any chart, which may turn out to have workloads only when it is deployed.
func (a Addon) waits() bool { return a.Wait && (a.Chart != nil || len(rolloutOf(a)) > 0) }

func (a Addon) stageOnceApplied() Progress {
	if a.waits() {
		return Waiting
	}
	return Done
}
