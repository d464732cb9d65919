package addons

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"kedge/plan"
)

// Steps are for a task of the cluster's: those ahead of an upgrade, and those after it.
type Steps struct {
	Before, After []plan.Step
	// Refusals that have an Allow also have their steps.
	Refusals []plan.Problem
}

// Plan brings the cluster to the addons, in their order, and then removes those that are
// recorded and no longer listed. Applying flannel is left to Network, but not its refusals.
func Plan(addons []Addon, facts Facts) Steps {
	c := comparison{addons, facts, ownersOf(addons, facts)}
	var steps Steps
	for _, addon := range addons {
		prune, refusals := c.prune(addon.Name)
		steps.Refusals = slices.Concat(steps.Refusals, c.clashes(addon), c.rejections(addon), refusals)
		apply := applySteps(addon, facts)
		if addon.Name == FlannelName {
			apply = nil
		}
		// Pruning precedes the wait, as a renamed workload may need the ports of the old one.
		own := slices.Concat(apply, prune, waitSteps(addon, facts, len(apply) > 0))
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
			all[facts.finding(addon, object).Ref] = addon.Name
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
	record, recorded := facts.Records[addon.Name]
	step := plan.Step{ID: "addon/" + addon.Name, Reason: "update addon " + addon.Name, Impact: plan.None, Do: Apply{addon}}
	var diff strings.Builder
	for _, object := range addon.Objects {
		switch finding := facts.finding(addon, object); finding.Change {
		case Unchanged:
			if record.index(finding.Ref) < 0 {
				fmt.Fprintf(&diff, "  %s (only recorded)\n", finding.Ref)
			}
		case Create:
			fmt.Fprintf(&diff, "+ %s\n", finding.Ref)
		case Update:
			diff.WriteString(finding.Detail)
			if finding.Ref.wave() == workloads {
				step.Impact = plan.Restart
			}
		default:
			fmt.Fprintf(&diff, "  %s (no dry run: %s)\n", finding.Ref, strings.Join(strings.Fields(finding.Detail), " "))
		}
	}
	step.Diff = diff.String()
	switch {
	case record.Stage == Applying:
		step.Reason = "finish applying addon " + addon.Name
	case step.Diff == "":
		return nil
	case !recorded:
		step.Reason = "install addon " + addon.Name
	}
	return []plan.Step{step}
}

func waitSteps(addon Addon, facts Facts, applying bool) []plan.Step {
	if !addon.waits() || !applying && facts.Records[addon.Name].Stage != Waiting {
		return nil
	}
	return []plan.Step{{
		ID: "addon/" + addon.Name + "/wait", Reason: "wait for addon " + addon.Name + " to roll out", Impact: plan.None,
		Do: plan.Sequence{plan.Await{Gate: rolloutOf(addon)}, Finish(addon.Name)},
	}}
}

func (a Addon) waits() bool { return a.Wait && len(rolloutOf(a)) > 0 }

// clashes refuses two manifests of one object, which would undo each other on every run.
func (c comparison) clashes(addon Addon) []plan.Problem {
	var problems []plan.Problem
	seen := map[Ref]bool{}
	for _, object := range addon.Objects {
		ref := c.facts.finding(addon, object).Ref
		if owner := c.owners[ref]; owner != addon.Name || seen[ref] {
			problems = append(problems, plan.Problem{
				Name: "addon-duplicate", Where: "addon " + addon.Name,
				Cause:  fmt.Sprintf("%s is already in addon %s, in another form", ref, owner),
				Remedy: "Keep one of the two.",
			})
		}
		seen[ref] = true
	}
	return problems
}

func (c comparison) rejections(addon Addon) []plan.Problem {
	var problems []plan.Problem
	for _, object := range addon.Objects {
		finding := c.facts.finding(addon, object)
		problem := plan.Problem{Where: fmt.Sprintf("addon %s, %s", addon.Name, finding.Ref), Cause: finding.Detail}
		switch {
		case finding.Change == Immutable:
			problem.Name = "addon-immutable"
			problem.Remedy = "Keep the field as it is, or delete the object yourself so that apply makes it anew."
		case finding.Change == Invalid && !c.redefines(finding.Ref.groupKind()):
			problem.Name, problem.Allow = "addon-invalid", "addon-invalid="+addon.Name
			problem.Remedy = "Correct the manifest, unless an earlier step of this plan, such as an upgrade, makes it valid."
		default:
			continue
		}
		problems = append(problems, problem)
	}
	return problems
}

// redefines reports whether the plan changes this kind's CRD, which makes a dry run against the old one moot.
func (c comparison) redefines(kind schema.GroupKind) bool {
	for _, addon := range c.addons {
		for _, object := range addon.Objects {
			group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
			name, _, _ := unstructured.NestedString(object.Object, "spec", "names", "kind")
			if declared(object).is(crdKind) && group == kind.Group && name == kind.Kind {
				return c.facts.finding(addon, object).Change != Unchanged
			}
		}
	}
	return false
}

func (c comparison) lists(name string) bool {
	return slices.ContainsFunc(c.addons, func(addon Addon) bool { return addon.Name == name })
}

// removed names the addons that are only recorded. Those with custom resources
// come first, while the operators that finalize them still run, and the network last.
func (c comparison) removed() []string {
	rank := func(name string) int {
		switch {
		case name == FlannelName:
			return 2
		case slices.ContainsFunc(c.facts.Leftovers[name], func(ref Ref) bool { return ref.wave() == customResources }):
			return 0
		}
		return 1
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(c.facts.Records)), c.lists)
	slices.SortStableFunc(names, func(a, b string) int { return rank(a) - rank(b) })
	return names
}

// prune deals with the objects that are in an addon's record and no longer in the addon.
func (c comparison) prune(name string) ([]plan.Step, []plan.Problem) {
	action := Prune{Addon: name, Whole: !c.lists(name)}
	var diff strings.Builder
	for _, entry := range c.facts.Records[name].Objects {
		if c.owners[entry.Ref] == name {
			continue
		}
		if why := c.spares(name, entry.Ref); why != "" {
			action.Forget = append(action.Forget, entry.Ref)
			fmt.Fprintf(&diff, "  %s (%s)\n", entry.Ref, why)
		} else {
			action.Delete = append(action.Delete, entry.Ref)
			fmt.Fprintf(&diff, "- %s\n", entry.Ref)
		}
	}
	step := plan.Step{ID: "addon/" + name + "/prune", Diff: diff.String(), Impact: plan.None, Do: action}
	switch {
	case action.Whole:
		step.Reason = "remove addon " + name
	case len(action.Delete) > 0:
		step.Reason = "delete what addon " + name + " no longer has"
	case len(action.Forget) > 0:
		step.Reason = "forget what addon " + name + " no longer has"
	default:
		return nil, nil
	}
	if len(action.Delete) > 0 {
		step.Impact = plan.Destroy
	}
	return []plan.Step{step}, pruneRefusals(action)
}

// spares says why an object that left its addon is not deleted, or is "".
func (c comparison) spares(addon string, ref Ref) string {
	if owner := c.owners[ref]; owner != "" {
		return "kept: now in addon " + owner
	}
	if !slices.Contains(c.facts.Leftovers[addon], ref) {
		return "gone, or no longer kedge's"
	}
	for _, other := range c.addons {
		for _, object := range other.Objects {
			if c.contains(ref, c.facts.finding(other, object).Ref) {
				return "kept: addon " + other.Name + " needs it"
			}
		}
	}
	return ""
}

// contains reports whether outer is the Namespace or the CRD of inner, which would go with it.
func (c comparison) contains(outer, inner Ref) bool {
	if outer.is(namespaceKind) {
		return inner.Namespace == outer.Name
	}
	resource, group, _ := strings.Cut(outer.Name, ".")
	if !outer.is(crdKind) || inner.Group != group {
		return false
	}
	for _, record := range c.facts.Records {
		for _, entry := range record.Objects {
			if entry.is(inner.groupKind()) {
				return entry.Resource == resource
			}
		}
	}
	return true // the kind is new to kedge, and may well be this one
}

func pruneRefusals(prune Prune) []plan.Problem {
	var precious []string
	for _, ref := range prune.Delete {
		if ref.holdsData() {
			precious = append(precious, ref.String())
		}
	}
	problem := plan.Problem{Name: "prune", Where: "addon " + prune.Addon, Allow: "prune=" + prune.Addon}
	switch {
	case prune.Whole && prune.Addon == FlannelName && len(prune.Delete) > 0:
		problem.Cause = "removing flannel takes the network from every pod that uses it"
		problem.Remedy = "Set network.plugin to flannel to keep it."
	case len(precious) > 0:
		problem.Cause = "all that is stored in these would be deleted with them: " + strings.Join(precious, ", ")
		problem.Remedy = "Put them back in the addon, or remove their " + ownerKey + " annotation so that kedge leaves them alone."
	default:
		return nil
	}
	return []plan.Problem{problem}
}
