package dns

import (
	"context"
	"errors"
	"fmt"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"kedge/plan"
	"kedge/remote/kube"
)

type budget struct{}

// Do looks again first: an addon may have brought a budget since the plan was made.
func (budget) Do(ctx context.Context, env plan.Env) error {
	api, err := env.API(ctx)
	if err != nil {
		return err
	}
	if have, err := Observe(ctx, api); err != nil || !have.Runs || have.Budgeted {
		return err
	}
	coreDNS, err := api.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, deployment, metav1.GetOptions{})
	if err != nil {
		return err
	}
	_, err = api.PolicyV1().PodDisruptionBudgets(metav1.NamespaceSystem).Create(ctx, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: deployment},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:                   coreDNS.Spec.Selector,
			MaxUnavailable:             new(intstr.FromInt32(1)),
			UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		},
	}, metav1.CreateOptions{FieldManager: kube.FieldManager})
	return err
}

// Check is the gate that cluster DNS answers on the task's host.
func (q Query) Check(ctx context.Context, env plan.Env) error {
	if q.Ask(ctx, env.Host) != nil {
		return errors.New("waiting for cluster DNS to answer on the node")
	}
	return nil
}

// Available is the gate that CoreDNS has a ready replica.
type Available struct{}

// Check asks the API, for nodes that cannot ask DNS itself.
func (Available) Check(ctx context.Context, env plan.Env) error {
	api, err := env.API(ctx)
	if err != nil {
		return err
	}
	have, err := Observe(ctx, api)
	if err == nil && have.Runs && !have.Ready {
		return errors.New("waiting for a replica of CoreDNS to be ready")
	}
	return err
}

// Rolled is the gate that CoreDNS's newest template is ready. kubeadm reports success without it.
type Rolled struct{}

// Check passes where there is no CoreDNS.
func (Rolled) Check(ctx context.Context, env plan.Env) error {
	api, err := env.API(ctx)
	if err != nil {
		return err
	}
	coreDNS, err := api.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, deployment, metav1.GetOptions{})
	if err != nil {
		return kube.IgnoreMissing(err)
	}
	status, wanted := coreDNS.Status, *coreDNS.Spec.Replicas
	ready := max(0, status.AvailableReplicas-(status.Replicas-status.UpdatedReplicas))
	if status.ObservedGeneration < coreDNS.Generation || ready < wanted {
		return fmt.Errorf("waiting for CoreDNS, with %d of %d replicas ready", ready, wanted)
	}
	return nil
}
