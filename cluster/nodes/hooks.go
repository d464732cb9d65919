package nodes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"kedge/plan"
	"kedge/remote"
	"kedge/spec"
)

// HooksMarker says that a node has restarted and its `ready` hooks have not passed since.
const HooksMarker = "hooks"

// Hook is the action of running one of the user's commands for a node.
type Hook struct {
	spec.Hook
	Node, Group, Cluster string
	// Repeat runs it until it passes or its time is over.
	Repeat bool
}

// Do fails with a Problem that holds the end of the command's output.
func (h Hook) Do(ctx context.Context, env plan.Env) error {
	deadline := time.Now().Add(h.Timeout)
	again := func(error) bool { return h.Repeat && time.Now().Before(deadline) }
	err := plan.Retry(ctx, env, h.Timeout, again, func() error { return h.once(ctx, env.Host) })
	if err == nil || ctx.Err() != nil || plan.IsPassing(err) {
		return err
	}
	return plan.Problem{Name: "hook-failed", Cause: err.Error(), Remedy: "Mend what the hook checks, or the hook, and apply again."}
}

func (h Hook) once(ctx context.Context, host *remote.Host) error {
	vars := []string{"KEDGE_NODE=" + h.Node, "KEDGE_GROUP=" + h.Group, "KEDGE_CLUSTER=" + h.Cluster}
	if h.Local == "" {
		limit := fmt.Sprintf("%.3f", h.Timeout.Seconds())
		_, err := host.Exec(ctx, remote.Command{Args: []string{"timeout", "--verbose", "--kill-after=5", limit, "sh", "-c", h.Run}, Env: vars})
		if failure := new(remote.ExitError); errors.As(err, &failure) {
			return hookFailed(fmt.Sprintf("exit status %d", failure.Status), failure.Output)
		}
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, h.Timeout)
	defer cancel()
	command := exec.CommandContext(ctx, "sh", "-c", h.Local)
	command.Dir, command.Env, command.WaitDelay = h.Dir, append(os.Environ(), vars...), time.Second
	if output, err := command.CombinedOutput(); err != nil {
		return hookFailed(err.Error(), string(output))
	}
	return nil
}

func hookFailed(status, output string) error {
	output = strings.TrimSpace(output[max(0, len(output)-1000):])
	return errors.New(strings.TrimSuffix(fmt.Sprintf("the hook ended with %s: %s", status, output), ": "))
}
