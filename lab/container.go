package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/opencontainers/runtime-spec/specs-go"

	"kedge/lab/internal/machine"
)

const (
	runcRoot   = stateDir + "/runc"
	consoleLog = "console.log"
)

func runc(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "runc", append([]string{"--root", runcRoot}, args...)...)
}

// startContainer starts a host's init from the disk in the folder bundle.
func startContainer(ctx context.Context, host, bundle string) error {
	spec, err := json.Marshal(containerSpec(host))
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(bundle, "config.json"), spec, 0o644); err != nil {
		return err
	}
	console, err := os.Create(filepath.Join(bundle, consoleLog))
	if err != nil {
		return err
	}
	// Never cut short: a killed runc may leave processes and cgroups of which it has no record.
	cmd := runc(context.WithoutCancel(ctx), "run", "--detach", "--bundle", bundle, host)
	cmd.Stdout, cmd.Stderr = console, console
	if err := errors.Join(cmd.Run(), console.Close()); err != nil {
		return fmt.Errorf("runc run: %w\n%s", err, machine.TailOfFile(console.Name()))
	}
	return nil
}

func containerRunning(ctx context.Context, host string) (bool, error) {
	if !machine.Exists(filepath.Join(runcRoot, host, "state.json")) {
		return false, nil
	}
	output, err := machine.Output(runc(ctx, "state", host))
	if err != nil {
		return false, err
	}
	var state specs.State
	if err := json.Unmarshal([]byte(output), &state); err != nil {
		return false, err
	}
	return state.Status != specs.StateStopped, nil
}

// removeContainer kills a host's init, which takes all its processes along, and removes its cgroups only
// once they are gone. `runc delete --force` is avoided: it freezes and kills a whole tree of live cgroups.
func removeContainer(ctx context.Context, host string) error {
	if !machine.Exists(filepath.Join(runcRoot, host, "state.json")) {
		return os.RemoveAll(filepath.Join(runcRoot, host))
	}
	// This fails for a host that has stopped by itself, so the wait is the judge.
	_, signalled := machine.Output(runc(ctx, "kill", host, "KILL"))
	err := machine.Poll(ctx, host+" to stop", func() (bool, error) {
		running, err := containerRunning(ctx, host)
		return !running, err
	})
	if err != nil {
		return errors.Join(signalled, err)
	}
	_, err = machine.Output(runc(ctx, "delete", host))
	return err
}
