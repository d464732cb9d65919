package controlplane

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"kedge/agent/containerd"
	"kedge/agent/kubeadm"
	"kedge/agent/kubelet"
	"kedge/plan"
	"kedge/remote"
	"kedge/spec"
)

// Stage is the action of rendering the manifests that the next kubelet.Restart puts in place.
type Stage struct {
	kubeadm.Program
	Node kubeadm.Node
	// EtcdOnly leaves the other three as they are.
	EtcdOnly bool
	// EtcdTag, with EtcdOnly, changes nothing but the running manifest's image.
	EtcdTag string
}

// Do never stages an older etcd than the one that runs, nor any over an empty data folder.
func (s Stage) Do(ctx context.Context, env plan.Env) error {
	running, err := kubeadm.ReadManifests(ctx, env.Host, kubeadm.ManifestDir)
	if err != nil {
		return err
	}
	rendered, err := s.Render(ctx, env.Host, s.Node, kubelet.StagedDir)
	if err != nil {
		return err
	}
	etcd := rendered[kubeadm.Etcd]
	if err := requireData(ctx, env.Host, etcd); err != nil {
		return err
	}
	if s.EtcdOnly {
		if err := unstage(kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler).Do(ctx, env); err != nil {
			return err
		}
	}
	old, runs := running[kubeadm.Etcd]
	switch {
	case runs && s.EtcdTag != "":
		if etcd = old; old.Version().Less(spec.VersionOf(s.EtcdTag)) {
			etcd.Container().Image = kubeadm.Retag(old.Container().Image, s.EtcdTag)
		}
	case runs && etcd.Version().Less(old.Version()):
		etcd.Container().Image = old.Container().Image
	default:
		return nil
	}
	return stageEtcd(ctx, env.Host, etcd)
}

// requireData guards against a rendered manifest, which lists only this member, starting a new and empty cluster.
func requireData(ctx context.Context, host *remote.Host, etcd kubeadm.Manifest) error {
	for _, dir := range etcd.HostPath(etcd.Flag("data-dir")) {
		if entries, err := host.List(ctx, dir+"/member"); err != nil || len(entries) > 0 {
			return err
		}
	}
	return plan.Problem{
		Name: "etcd-empty", Cause: "etcd has no data in " + etcd.Flag("data-dir") + ", and would start as a new, empty cluster",
		Remedy: "Put the data back, or remove this member and join the host again.",
	}
}

func staged(component string) string { return kubelet.StagedDir + "/" + component + ".yaml" }

func unstage(components ...string) (remove plan.Remove) {
	for _, component := range components {
		remove = append(remove, staged(component))
	}
	return remove
}

// SpareEtcd is the action, on the way back, of leaving the named host's etcd as it is if it is healthy.
type SpareEtcd string

// Do lets the older etcd return only where the new one never started, or keeps exiting.
func (s SpareEtcd) Do(ctx context.Context, env plan.Env) error {
	containers, err := listContainers(ctx, env.Host)
	if err != nil {
		return err
	}
	attempts := containers[kubeadm.Etcd]
	// With no container yet, the new etcd has not touched the data.
	if len(attempts) == 0 {
		return nil
	}
	if last := attempts[len(attempts)-1]; last.State == "CONTAINER_EXITED" && isLooping(ctx, env.Host, last) {
		return nil
	}
	etcd, err := env.Etcd(ctx)
	if err != nil {
		return err
	}
	if etcd.Members(ctx, string(s))[0].Version != "" {
		return unstage(kubeadm.Etcd).Do(ctx, env)
	}
	return keepImage(ctx, env.Host)
}

// keepImage stages etcd's old settings with the image that may have opened the data, which an older one might not read.
func keepImage(ctx context.Context, host *remote.Host) error {
	running, err := kubeadm.ReadManifests(ctx, host, kubeadm.ManifestDir)
	if err != nil {
		return err
	}
	kept, err := kubeadm.ReadManifests(ctx, host, kubelet.StagedDir)
	old, found := kept[kubeadm.Etcd]
	if _, runs := running[kubeadm.Etcd]; err != nil || !found || !runs {
		return err
	}
	old.Container().Image = running[kubeadm.Etcd].Container().Image
	return stageEtcd(ctx, host, old)
}

func stageEtcd(ctx context.Context, host *remote.Host, etcd kubeadm.Manifest) error {
	data, err := yaml.Marshal(etcd.Pod)
	if err != nil {
		return err
	}
	return host.WriteFile(ctx, remote.File{Path: staged(kubeadm.Etcd), Data: data, Mode: 0o600})
}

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
	_, err := host.Run(ctx, slices.Concat(run, command, []string{"--version"})...)
	failure := new(remote.ExitError)
	if !errors.As(err, &failure) {
		return err
	}
	if line := rejection(failure.Output); line != "" {
		return plan.Problem{
			Name: "flag-rejected", Cause: fmt.Sprintf("%s would not start at %s: %s", who, v.Version, line),
			Remedy: "Take it out of the cluster file, or of the ConfigMap in kube-system that holds it. Nothing has been restarted.",
		}
	}
	return nil // any other failure says nothing of the flags, and the restart has its own gate
}

func rejection(output string) string {
	for line := range strings.Lines(output) {
		for _, sign := range []string{"unknown flag", "invalid argument \"", "unrecognized feature gate", "cannot set feature gate"} {
			if strings.Contains(line, sign) {
				return strings.TrimSpace(strings.TrimPrefix(line, "Error: "))
			}
		}
	}
	return ""
}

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

func crictl(ctx context.Context, host *remote.Host, args ...string) ([]byte, error) {
	return host.Exec(ctx, remote.Command{Args: containerd.Crictl(args...), Secret: true}) // too long for the log
}
