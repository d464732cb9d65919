package nodes

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubectl/pkg/drain"

	"kedge/plan"
	"kedge/spec"
)

// Drain is the action of cordoning a node and evicting its pods.
type Drain struct {
	Name string
	spec.Drain
	// Lose names pods with no controller, and Ignore budgets, for which the user has given leave.
	Lose, Ignore []string
}

// Do fails with a Problem that names the pods that are left, and their budgets.
func (d Drain) Do(ctx context.Context, env plan.Env) error {
	if err := cordon(ctx, env, d.Name); err != nil {
		return err
	}
	api, err := env.API(ctx)
	if err != nil {
		return err
	}
	helper := drain.Helper{
		Ctx: ctx, Client: api, Out: io.Discard, ErrOut: io.Discard,
		Force: true, IgnoreAllDaemonSets: true, DeleteEmptyDirData: d.EmptyDir == "delete",
		GracePeriodSeconds: -1, Timeout: d.Timeout, EvictErrorRetryDelay: 500 * time.Millisecond,
		AdditionalFilters: []drain.PodFilter{d.mayLose},
	}
	budgets, err := listBudgets(ctx, api)
	if err != nil {
		return err
	}
	list, failures := helper.GetPodsForDeletion(d.Name)
	if len(failures) > 0 {
		return failures[0]
	}
	if len(list.Pods()) == 0 {
		return nil
	}
	env.Say("waiting for " + describe(list.Pods(), budgets) + " to leave")

	var evict, force []corev1.Pod
	for _, pod := range list.Pods() {
		if slices.ContainsFunc(budgets.selecting(&pod), func(name string) bool { return slices.Contains(d.Ignore, name) }) {
			force = append(force, pod)
		} else {
			evict = append(evict, pod)
		}
	}
	started := time.Now()
	if err = helper.DeleteOrEvictPods(evict); err == nil {
		helper.DisableEviction = true
		err = helper.DeleteOrEvictPods(force)
	}
	if err == nil || time.Since(started) < d.Timeout {
		return plan.Passing(err) // the library flattens errors to text, and a restarting server is the usual cause
	}
	if left, _ := helper.GetPodsForDeletion(d.Name); left != nil {
		list = left
	}
	return plan.Problem{
		Name:   "drain-timeout",
		Cause:  fmt.Sprintf("%s did not leave within %s", describe(list.Pods(), budgets), d.Timeout),
		Remedy: "Make room for them on other nodes, loosen the budget or raise drain.timeout, and apply again.",
	}
}

// mayLose also guards pods that were made after the plan.
func (d Drain) mayLose(pod corev1.Pod) drain.PodDeleteStatus {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return drain.MakePodDeleteStatusSkip() // it runs nothing, and its logs may be wanted
	}
	if !isBare(&pod) || pod.DeletionTimestamp != nil || slices.Contains(d.Lose, nameOf(&pod)) {
		return drain.MakePodDeleteStatusOkay()
	}
	return drain.MakePodDeleteStatusWithError("pods that have no controller and would be lost")
}

func describe(pods []corev1.Pod, budgets budgetIndex) string {
	const most = 5
	var names []string
	for _, pod := range pods[:min(most, len(pods))] {
		name := nameOf(&pod)
		if under := budgets.selecting(&pod); len(under) > 0 {
			name += " (budget " + strings.Join(under, ", ") + ")"
		}
		names = append(names, name)
	}
	if len(pods) > most {
		names = append(names, fmt.Sprintf("and %d more", len(pods)-most))
	}
	return strings.Join(names, ", ")
}
