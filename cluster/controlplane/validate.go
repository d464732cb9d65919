package controlplane

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kedge/agent/kubeadm"
	"kedge/plan"
	"kedge/remote"
)

// Validate is the action of rendering the manifests, and having each new binary parse its flags.
type Validate struct {
	kubeadm.Program
	Node kubeadm.Node
	// Components are those with flags or patches of the user's.
	Components []string
	// Gates are the feature gates of kubelets and kube-proxy, as NAME=BOOL. The API server knows the same ones.
	Gates []string
}

// Do runs each image with its pod's command and --version, with no network and no mount.
func (v Validate) Do(ctx context.Context, env plan.Env) error {
	scratch := "/run/kedge-validate"
	rendered, err := v.Render(ctx, env.Host, v.Node, scratch)
	if err != nil {
		return err
	}
	for _, component := range v.Components {
		container := rendered[component].Container()
		if err := v.try(ctx, env.Host, component, container.Image, slices.Concat(container.Command, container.Args)); err != nil {
			return err
		}
	}
	if len(v.Gates) > 0 {
		command := []string{kubeadm.APIServer, "--feature-gates=" + strings.Join(v.Gates, ",")}
		if err := v.try(ctx, env.Host, "the kubelet or kube-proxy", rendered[kubeadm.APIServer].Container().Image, command); err != nil {
			return err
		}
	}
	return env.Host.Remove(ctx, scratch)
}

func (v Validate) try(ctx context.Context, host *remote.Host, who, image string, command []string) error {
	run := []string{"ctr", "--namespace", "k8s.io", "run", "--rm", image, "kedge-" + rand.Text()}
	output, err := host.Exec(ctx, remote.Command{Args: withErrors(slices.Concat(run, command, []string{"--version"})), Secret: true})
	if !errors.As(err, new(*remote.ExitError)) {
		return err
	}
	if line := rejection(string(output)); line != "" {
		return plan.Problem{
			Name: "flag-rejected", Cause: fmt.Sprintf("%s would not start at %s: %s", who, v.Version, line),
			Remedy: "Take it out of the cluster file, or of the ConfigMap in kube-system that holds it. Nothing has been restarted.",
		}
	}
	return nil // any other failure says nothing of the flags, and the restart has its own gate
}

func rejection(output string) string {
	for line := range strings.Lines(output) {
		for _, sign := range []string{"unknown flag", "flag provided but not defined", "invalid argument \"", "unrecognized feature gate", "cannot set feature gate"} {
			if strings.Contains(line, sign) {
				return strings.Trim(line[strings.Index(line, sign):], "\" \n")
			}
		}
	}
	return ""
}
