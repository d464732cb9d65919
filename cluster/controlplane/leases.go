package controlplane

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kedge/agent/kubeadm"
	"kedge/plan"
)

// LeasesReleased frees the leader leases that processes stopped on this host still hold, for which
// their successors would wait 15 s. It is a gate so that it can stand ahead of those that need a controller.
type LeasesReleased struct{ Hostname string }

// Check frees only a lease last renewed, by this host's clock, before the component's oldest container was made.
func (r LeasesReleased) Check(ctx context.Context, env plan.Env) error {
	api, err := env.API(ctx)
	if err != nil {
		return err
	}
	leases := api.CoordinationV1().Leases(metav1.NamespaceSystem)
	for _, component := range []string{kubeadm.ControllerManager, kubeadm.Scheduler} {
		lease, err := leases.Get(ctx, component, metav1.GetOptions{})
		if err != nil || lease.Spec.HolderIdentity == nil || lease.Spec.RenewTime == nil || !strings.HasPrefix(*lease.Spec.HolderIdentity, r.Hostname+"_") {
			continue // waiting is always safe
		}
		containers, err := listContainers(ctx, env.Host)
		if err != nil {
			return err
		}
		if own := containers[component]; len(own) > 0 && lease.Spec.RenewTime.Time.Before(own[0].created()) {
			lease.Spec.HolderIdentity = new("")
			_, _ = leases.Update(ctx, lease, metav1.UpdateOptions{}) // a conflict means that it has a live holder
		}
	}
	return nil
}
