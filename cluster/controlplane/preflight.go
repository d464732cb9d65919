package controlplane

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kedge/agent/kubeadm"
	"kedge/plan"
	"kedge/remote"
)

// Preflight is the action of running kubeadm's own checks of the cluster, ahead of the first swap.
type Preflight struct{ kubeadm.Program }

// Do puts kubeadm's findings in kedge's terms. Its Job gets only 15 s, so that one finding is a passing error.
func (p Preflight) Do(ctx context.Context, env plan.Env) error {
	err := p.CheckCluster().Do(ctx, env)
	failure := new(remote.ExitError)
	if !errors.As(err, &failure) {
		return err
	}
	var findings []string
	for line := range strings.Lines(failure.Output) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "[ERROR ") {
			findings = append(findings, line)
		}
	}
	cause := strings.Join(findings, "\n")
	switch {
	case len(findings) == 1 && strings.HasPrefix(cause, "[ERROR CreateJob]"):
		return plan.Passing(errors.New("waiting for kubeadm's health-check Job to complete: " + lastJobEvent(ctx, env)))
	case strings.Contains(cause, "[ERROR CoreDNS"):
		return plan.Problem{
			Name: "coredns-migration", Cause: "kubeadm cannot migrate this CoreDNS:\n" + cause,
			Remedy: "Go back to kubeadm's image and plugins, or have upgrades leave CoreDNS alone with kubeadm.cluster.dns.disabled: true.",
		}
	case len(findings) > 0:
		return plan.Problem{Name: "kubeadm-preflight", Cause: cause, Remedy: "Mend it, or name the check in kubeadm.ignorePreflightErrors."}
	}
	return err
}

func lastJobEvent(ctx context.Context, env plan.Env) string {
	api, err := env.API(ctx)
	if err != nil {
		return err.Error()
	}
	list, err := api.CoreV1().Events(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{FieldSelector: "type=" + corev1.EventTypeWarning})
	if err != nil {
		return err.Error()
	}
	events := slices.DeleteFunc(list.Items, func(e corev1.Event) bool { return !strings.HasPrefix(e.InvolvedObject.Name, "upgrade-health-check") })
	if len(events) == 0 {
		return "it has no warning, so it may only be slow"
	}
	return slices.MaxFunc(events, func(a, b corev1.Event) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }).Message
}
