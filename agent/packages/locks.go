package packages

import (
	"context"
	_ "embed" // the script
	"errors"
	"regexp"
	"strings"
	"sync"
	"time"

	"kedge/plan"
	"kedge/remote"
)

// lockTimeout is also in install.sh.
const lockTimeout = 10 * time.Minute

//go:embed locks.sh
var locksScript string

// AwaitLocks is the action of waiting until nothing else runs apt. It comes before the kubelet is stopped for an install.
func AwaitLocks() plan.Action { return plan.Await{Gate: unlocked{}, Timeout: lockTimeout} }

type unlocked struct{}

type locked string

func (l locked) Error() string { return "waiting for " + string(l) }

func (unlocked) Check(ctx context.Context, env plan.Env) error {
	holder, err := env.Host.Query(ctx, remote.Script(locksScript))
	if err == nil && len(holder[0].Stdout) > 0 {
		return locked(strings.TrimSpace(string(holder[0].Stdout)))
	}
	return err
}

// Watched is an action that runs install.sh. It names whoever keeps that waiting, and puts apt's failures in plain words.
type Watched struct{ plan.Action }

// Do leaves the waiting to the script, which goes on without kedge.
func (w Watched) Do(ctx context.Context, env plan.Env) error {
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for said := locked(""); ; {
			select {
			case <-done:
				return
			case <-time.After(2 * time.Second):
			}
			if holder, held := errors.AsType[locked](unlocked{}.Check(ctx, env)); held && holder != said {
				said = holder
				env.Say(holder.Error())
			}
		}
	})
	err := w.Action.Do(ctx, env)
	close(done)
	watcher.Wait()
	return explain(err)
}

var (
	removed    = regexp.MustCompile(`The following packages will be REMOVED:\n((?: .*\n)+)`)
	notOffered = regexp.MustCompile(`(?m)^Not offered: (.*)$`)
	lockedOut  = regexp.MustCompile(`(?m)^Still locked: (.*)$`)
)

func explain(err error) error {
	failure, ok := errors.AsType[*remote.ExitError](err)
	if !ok {
		return err
	}
	if match := removed.FindStringSubmatch(failure.Output); match != nil {
		return conflict("", "the install", strings.Fields(match[1])...)
	}
	if match := notOffered.FindStringSubmatch(failure.Output); match != nil {
		return plan.Problem{Name: "containerd-not-found", Cause: match[1], Remedy: "Set containerd.version to one of those, or give the host a source that has it."}
	}
	if match := lockedOut.FindStringSubmatch(failure.Output); match != nil {
		return plan.Problem{Name: "apt-locked", Cause: "apt has been locked for ten minutes: " + match[1], Remedy: "Let that process end, and apply again. Do not delete the lock."}
	}
	return err
}
