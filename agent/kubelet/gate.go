package kubelet

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	kubeletconfig "k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"

	"kedge/plan"
	"kedge/remote"
)

// Running is the gate that the kubelet's process is up and healthy by its own word.
type Running struct{}

// Check fails for good once the kubelet has exited twice.
func (Running) Check(ctx context.Context, env plan.Env) error {
	unhealthy := healthz(ctx, env.Host)
	if unhealthy == nil {
		return nil
	}
	state, err := env.Host.Run(ctx, "systemctl", "show", "kubelet", "--property=SubState,NRestarts")
	if err != nil {
		return err
	}
	if strings.Contains(string(state), "SubState=auto-restart") && !strings.Contains(string(state), "NRestarts=0\n") {
		return plan.Problem{
			Name:   "kubelet-crash",
			Cause:  "the kubelet keeps exiting. Its last lines:\n" + Log(ctx, env.Host),
			Remedy: "Correct the setting that it names, and apply again.",
		}
	}
	return plan.Waiting{For: "waiting for the kubelet to start", Diagnose: func(ctx context.Context) string {
		return fmt.Sprintf("%v. Its last lines:\n%s", unhealthy, Log(ctx, env.Host))
	}}
}

func healthz(ctx context.Context, host *remote.Host) error {
	data, err := host.ReadFile(ctx, ConfigFile)
	if err != nil {
		return err
	}
	config := kubeletconfig.KubeletConfiguration{HealthzBindAddress: "127.0.0.1", HealthzPort: new(int32(10248))}
	if err := yaml.Unmarshal(data, &config); err != nil {
		return err
	}
	if *config.HealthzPort == 0 { // switched off
		_, err := host.Run(ctx, "systemctl", "is-active", "kubelet")
		return err
	}
	return plan.Probe(ctx, host, "http://"+net.JoinHostPort(config.HealthzBindAddress, strconv.Itoa(int(*config.HealthzPort)))+"/healthz")
}

// Log is the end of the kubelet's journal.
func Log(ctx context.Context, host *remote.Host) string {
	out, err := host.Run(ctx, "journalctl", "--unit=kubelet", "--lines=8", "--output=cat", "--no-pager", "--quiet")
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(string(out))
}
