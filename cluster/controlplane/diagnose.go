package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"kedge/agent/containerd"
	"kedge/agent/kubeadm"
	"kedge/agent/kubelet"
	"kedge/plan"
	"kedge/remote"
)

// The kubelet restarts a container at once, and then after 10 s. A component often exits once
// or twice while those that it needs come up, so only a quick exit after that wait is a loop.
const (
	settling  = 10 * time.Second
	quickExit = 8 * time.Second
)

// container is what the CRI says of one.
type container struct {
	ID        string `json:"id"`
	Sandbox   string `json:"podSandboxId"`
	State     string `json:"state"`
	CreatedAt int64  `json:"createdAt,string"`
	Metadata  struct {
		Name string `json:"name"`
	} `json:"metadata"`
}

func (c container) created() time.Time { return time.Unix(0, c.CreatedAt) }

// listContainers gives kube-system's containers by name, oldest first.
func listContainers(ctx context.Context, host *remote.Host) (map[string][]container, error) {
	out, err := crictl(ctx, host, "ps", "--all", "--output", "json", "--label", "io.kubernetes.pod.namespace=kube-system")
	if err != nil {
		return nil, err
	}
	var list struct{ Containers []container }
	if err := json.Unmarshal(out, &list); err != nil {
		return nil, err
	}
	slices.SortFunc(list.Containers, func(a, b container) int { return cmp.Compare(a.CreatedAt, b.CreatedAt) })
	byName := map[string][]container{}
	for _, c := range list.Containers {
		byName[c.Metadata.Name] = append(byName[c.Metadata.Name], c)
	}
	return byName, nil
}

// diagnose explains why a component does not answer, for good if it or one that it needs keeps exiting.
func diagnose(ctx context.Context, env plan.Env, component string) error {
	if err := (kubelet.Running{}).Check(ctx, env); err != nil {
		return err
	}
	containers, err := listContainers(ctx, env.Host)
	if err != nil {
		return err
	}
	for _, suspect := range []string{kubeadm.Etcd, component} {
		attempts := containers[suspect]
		if len(attempts) == 0 {
			return plan.Waiting{For: "waiting for the kubelet to start " + suspect, Diagnose: func(ctx context.Context) string {
				return "The kubelet's last lines:\n" + kubelet.Log(ctx, env.Host)
			}}
		}
		last := attempts[len(attempts)-1]
		if last.State == "CONTAINER_EXITED" && isLooping(ctx, env.Host, last) {
			return plan.Problem{
				Name:   "control-plane-crash",
				Cause:  fmt.Sprintf("%s keeps exiting. Its last lines:\n%s", suspect, lastLines(ctx, env.Host, last)),
				Remedy: "Correct the setting that it names, and apply again.",
			}
		}
	}
	last := containers[component][len(containers[component])-1]
	return plan.Waiting{For: "waiting for " + component, Diagnose: func(ctx context.Context) string {
		return "Its last lines:\n" + lastLines(ctx, env.Host, last)
	}}
}

func isLooping(ctx context.Context, host *remote.Host, exited container) bool {
	var life, sandbox struct {
		Status struct{ CreatedAt, FinishedAt time.Time }
	}
	inspect := func(into any, args ...string) bool {
		out, err := crictl(ctx, host, args...)
		return err == nil && json.Unmarshal(out, into) == nil
	}
	return inspect(&life, "inspect", exited.ID) && inspect(&sandbox, "inspectp", exited.Sandbox) &&
		life.Status.CreatedAt.Sub(sandbox.Status.CreatedAt) > settling && life.Status.FinishedAt.Sub(life.Status.CreatedAt) < quickExit
}

func lastLines(ctx context.Context, host *remote.Host, c container) string {
	out, err := host.Run(ctx, withErrors(containerd.Crictl("logs", "--tail", "6", c.ID))...)
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(string(out))
}

// withErrors is a command with its standard error in its standard output.
func withErrors(command []string) []string {
	return remote.Script("# Run, and show all that is printed.\n\"$@\" 2>&1", command...)
}

func crictl(ctx context.Context, host *remote.Host, args ...string) ([]byte, error) {
	return host.Exec(ctx, remote.Command{Args: containerd.Crictl(args...), Secret: true}) // too long for the log
}
