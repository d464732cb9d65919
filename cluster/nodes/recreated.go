package nodes

import (
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kedge/agent/containerd"
	"kedge/plan"
)

// Recreated is the gate that the API's word on a node's DaemonSet pods is about containers that run now.
// After all pods were removed, it would otherwise still call the former ones ready.
type Recreated DaemonsReady

// Check names the first that has not been made anew.
func (r Recreated) Check(ctx context.Context, env plan.Env) error {
	api, err := env.API(ctx)
	if err != nil {
		return err
	}
	pods, err := api.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + r.Name + "," + unfinished})
	if err != nil {
		return err
	}
	running, err := env.Host.Run(ctx, containerd.Crictl("ps", "--quiet")...)
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		set := daemonSetOf(&pod)
		for _, status := range pod.Status.ContainerStatuses {
			_, id, _ := strings.Cut(status.ContainerID, "://")
			if set != "" && !slices.Contains(r.Except, set) && !slices.Contains(strings.Fields(string(running)), id) {
				return errors.New("waiting for a new pod of DaemonSet " + set + whyUnready(&pod))
			}
		}
	}
	return nil
}
