package nodes

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"kedge/plan"
	"kedge/spec"
)

// Label gives a node the file's labels, taints and annotations, and takes off those that the file no longer has.
func Label(name string, node spec.Node, have Node) []plan.Step {
	want := marks{Name: name, Labels: node.Labels, Taints: node.Taints, Annotations: node.Annotations}
	var diff strings.Builder
	diffKeys(&diff, "label", want.Labels, have.Labels, have.Owned.Labels)
	diffKeys(&diff, "annotation", want.Annotations, have.Annotations, have.Owned.Annotations)
	for _, key := range have.Owned.Taints {
		if !slices.Contains(want.owned().Taints, key) {
			fmt.Fprintf(&diff, "- taint %s\n", key)
		}
	}
	impact := plan.None
	for _, taint := range want.Taints {
		set := slices.Contains(have.Taints, taint)
		if !set || !slices.Contains(have.Owned.Taints, taintKey(taint.Key, taint.Effect)) {
			fmt.Fprintf(&diff, "+ taint %s:%s\n", strings.TrimSuffix(taint.Key+"="+taint.Value, "="), taint.Effect)
		}
		if !set && taint.Effect == "NoExecute" && !have.Kubelet.IsZero() {
			impact = plan.Drain
		}
	}
	if diff.Len() == 0 {
		return nil
	}
	return []plan.Step{{ID: "labels", Reason: "set labels and taints", Diff: diff.String(), Impact: impact, Do: want}}
}

func diffKeys(diff *strings.Builder, what string, want, have map[string]string, owned []string) {
	for _, key := range owned {
		if _, wanted := want[key]; !wanted {
			fmt.Fprintf(diff, "- %s %s\n", what, key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if value, set := have[key]; !set || value != want[key] || !slices.Contains(owned, key) {
			fmt.Fprintf(diff, "+ %s %s=%s\n", what, key, want[key])
		}
	}
}

func (m marks) owned() Owned {
	owned := Owned{Labels: slices.Sorted(maps.Keys(m.Labels)), Annotations: slices.Sorted(maps.Keys(m.Annotations))}
	for _, taint := range m.Taints {
		owned.Taints = append(owned.Taints, taintKey(taint.Key, taint.Effect))
	}
	return owned
}

func taintKey(key, effect string) string { return key + ":" + effect }

// IsControlPlane goes by kubeadm's label.
func (n Node) IsControlPlane() bool {
	_, labelled := n.Labels[ControlPlaneRole]
	return labelled
}

// TakesPods reports whether an evicted pod from a node like `from` could land here.
func (n Node) TakesPods(from Node) bool {
	return n.Ready && (!n.Cordoned || n.Drained) && !slices.ContainsFunc(n.Taints, func(taint spec.Taint) bool {
		return taint.Effect != "PreferNoSchedule" && taint.Key != "node.kubernetes.io/unschedulable" && !slices.Contains(from.Taints, taint)
	})
}

// The refusals that --allow NAME=namespace/name overrules.
const (
	LosePod      = "lose-pod"
	IgnoreBudget = "ignore-budget"
)

// DrainRefusals names what would block the drain of a node, or be lost in it.
// With resuming, a budget is not held to pods that the interrupted run unsettled.
func DrainRefusals(node string, settings spec.Drain, have Workloads, resuming bool) (problems []plan.Problem) {
	for _, pod := range have.Pods[node] {
		if pod.Bare {
			problems = append(problems, plan.Problem{
				Name: LosePod, Where: node, Cause: pod.Name + " has no controller, and would be lost in the drain",
				Remedy: "Move or delete the pod, or allow its loss.", Allow: LosePod + "=" + pod.Name,
			})
		}
		if pod.EmptyDir && settings.EmptyDir != "delete" {
			problems = append(problems, plan.Problem{
				Name: "empty-dir", Where: node, Cause: pod.Name + " would lose what it has in an emptyDir",
				Remedy: "Move the pod, or set drain.emptyDir to delete.",
			})
		}
		if len(pod.Budgets) > 1 {
			problems = append(problems, plan.Problem{
				Name: "budget-overlap", Where: node,
				Cause:  fmt.Sprintf("%s is under the budgets %s, and a pod under two can never be evicted", pod.Name, strings.Join(pod.Budgets, " and ")),
				Remedy: "Delete all but one, or narrow their selectors.",
			})
			continue
		}
		for _, name := range pod.Budgets {
			if b := have.Budgets[name]; b.Expected <= b.Needed || b.Healthy <= b.Needed && !resuming {
				problems = append(problems, plan.Problem{
					Name: "budget-blocks", Where: node,
					Cause:  fmt.Sprintf("the budget %s would keep %s from leaving: it needs %d healthy pods and has %d", name, pod.Name, b.Needed, b.Healthy),
					Remedy: "Add a replica or loosen the budget, or allow the pod to be deleted in spite of it.", Allow: IgnoreBudget + "=" + name,
				})
			}
		}
	}
	return problems
}

// Losses shows the pods that a node's drain costs something, for Step.Diff.
func Losses(node string, have Workloads) string {
	var diff strings.Builder
	for _, pod := range have.Pods[node] {
		if pod.Bare {
			fmt.Fprintf(&diff, "- pod %s, for good\n", pod.Name)
		} else if pod.EmptyDir {
			fmt.Fprintf(&diff, "- the emptyDir of %s\n", pod.Name)
		}
	}
	return diff.String()
}

// DropTokens deletes join tokens that a killed run left.
func DropTokens(have Facts) []plan.Step {
	if len(have.Tokens) == 0 {
		return nil
	}
	return []plan.Step{{ID: plan.Recovery + "tokens", Reason: "delete the join tokens of an interrupted run", Do: dropTokens(have.Tokens)}}
}
