package addons

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"kedge/cluster/nodes"
	"kedge/plan"
	"kedge/remote/kube"
)

var errUnseen = errors.New("its controller has not seen the change yet")

// Rollout is the gate that these workloads run their newest pods, all available, and these Jobs are complete.
type Rollout []Workload

// Workload is a Deployment, DaemonSet, StatefulSet or Job.
type Workload struct {
	Ref
	// Expires marks a Job that is deleted once it has run.
	Expires bool
}

func rolloutOf(addon Addon) Rollout {
	var rollout Rollout
	for _, object := range addon.Objects {
		if ref := declared(object); slices.ContainsFunc([]schema.GroupKind{deploymentKind, daemonSetKind, statefulSetKind, jobKind}, ref.is) {
			ref.Namespace = namespaceOf(object)
			rollout = append(rollout, Workload{ref, expires(object)})
		}
	}
	return rollout
}

// Check reports a Job that has failed, or else the first workload that is behind and what holds up its pods.
func (r Rollout) Check(ctx context.Context, env plan.Env) error {
	client, err := env.API(ctx)
	if err != nil {
		return err
	}
	selectors := make([]*metav1.LabelSelector, len(r))
	errs := each(r, func(i int, workload Workload) (err error) {
		selectors[i], err = workload.check(ctx, client)
		return err
	})
	for _, err := range errs {
		if errors.As(err, new(plan.Problem)) {
			return err
		}
	}
	for i, err := range errs {
		if err != nil {
			return fmt.Errorf("waiting for %s: %w%s", r[i].Ref, err, podTrouble(ctx, client, r[i].Namespace, selectors[i]))
		}
	}
	return nil
}

// check gives the selector of the workload's pods, and what is still awaited.
func (w Workload) check(ctx context.Context, client *kube.Client) (*metav1.LabelSelector, error) {
	switch w.groupKind() {
	case deploymentKind:
		live, err := client.AppsV1().Deployments(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return live.Spec.Selector, deploymentProgress(live)
	case daemonSetKind:
		live, err := client.AppsV1().DaemonSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return live.Spec.Selector, daemonSetProgress(live)
	case statefulSetKind:
		live, err := client.AppsV1().StatefulSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return live.Spec.Selector, statefulSetProgress(live)
	}
	live, err := client.BatchV1().Jobs(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && w.Expires {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return live.Spec.Selector, jobProgress(live)
}

func deploymentProgress(d *appsv1.Deployment) error {
	want, status := ptr.Deref(d.Spec.Replicas, 1), d.Status
	switch {
	case d.Spec.Paused:
		return nil
	case status.ObservedGeneration < d.Generation:
		return errUnseen
	case status.UpdatedReplicas >= want && status.Replicas > status.UpdatedReplicas:
		return fmt.Errorf("%d of its old pods still run", status.Replicas-status.UpdatedReplicas)
	}
	return cmp.Or(short(status.UpdatedReplicas, want, "updated"), short(status.AvailableReplicas, want, "available"))
}

func daemonSetProgress(d *appsv1.DaemonSet) error {
	want, updated := d.Status.DesiredNumberScheduled, d.Status.DesiredNumberScheduled
	if d.Status.ObservedGeneration < d.Generation {
		return errUnseen
	}
	if d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		updated = 0
	}
	return cmp.Or(short(d.Status.UpdatedNumberScheduled, updated, "updated"), short(d.Status.NumberAvailable, want, "available"))
}

func statefulSetProgress(s *appsv1.StatefulSet) error {
	want := ptr.Deref(s.Spec.Replicas, 1)
	if s.Status.ObservedGeneration < s.Generation {
		return errUnseen
	}
	updated := want
	if strategy := s.Spec.UpdateStrategy; strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		updated = 0
	} else if strategy.RollingUpdate != nil {
		updated -= ptr.Deref(strategy.RollingUpdate.Partition, 0)
	}
	return cmp.Or(short(s.Status.UpdatedReplicas, updated, "updated"), short(s.Status.AvailableReplicas, want, "available"))
}

func jobProgress(job *batchv1.Job) error {
	for _, condition := range job.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete, condition.Type == batchv1.JobSuspended:
			return nil
		case condition.Type == batchv1.JobFailed:
			return plan.Problem{
				Name: "addon-job-failed", Where: "Job " + job.Namespace + "/" + job.Name,
				Cause:  "it failed: " + cmp.Or(condition.Message, condition.Reason),
				Remedy: "Read its pods' logs and remove the cause. Then delete the Job, so that apply runs it again.",
			}
		}
	}
	return errors.New("it has not completed")
}

func short(have, want int32, state string) error {
	if have >= want {
		return nil
	}
	return fmt.Errorf("%d of %d pods are %s", have, want, state)
}

// podTrouble is a clause on the first pod that is held up, or "" if it finds none.
func podTrouble(ctx context.Context, client *kube.Client, namespace string, selector *metav1.LabelSelector) string {
	if selector == nil {
		return ""
	}
	pods, err := client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(selector)})
	if err != nil {
		return ""
	}
	for _, pod := range pods.Items {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
				return fmt.Sprintf("; pod %s has no node: %s", pod.Name, condition.Message)
			}
		}
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if reason := nodes.HeldUpBy(container); reason != "" {
				return fmt.Sprintf("; container %s of pod %s is in %s", container.Name, pod.Name, reason)
			}
			if container.State.Running != nil && !container.Ready {
				return fmt.Sprintf("; container %s of pod %s runs and is not ready", container.Name, pod.Name)
			}
		}
	}
	if len(pods.Items) == 0 {
		return "; it has no pod"
	}
	return ""
}
