package plan

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// DefaultTimeout is how long a gate may take unless its step says otherwise.
	DefaultTimeout = 4 * time.Minute

	checkTimeout = 20 * time.Second
	workingTime  = time.Minute
	firstPause   = 100 * time.Millisecond
	longestPause = 2 * time.Second
)

// Await is the action of polling a gate until it passes.
type Await struct {
	Gate    Gate
	Timeout time.Duration // zero means DefaultTimeout
}

// Do fails with a Problem that names what was last awaited.
func (a Await) Do(ctx context.Context, env Env) error {
	timeout := a.Timeout
	if timeout == 0 {
		timeout = DefaultTimeout
	}
	lasts := func(err error) bool { return !errors.As(err, new(Problem)) }
	return Retry(ctx, env, timeout, lasts, func() error {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		return a.Gate.Check(ctx, env)
	})
}

// Persist is the action of repeating another for as long as its errors are passing ones.
type Persist struct{ Action Action }

// Do gives up once the action has been failing for two minutes.
func (p Persist) Do(ctx context.Context, env Env) error {
	return Retry(ctx, env, 2*time.Minute, IsPassing, func() error { return p.Action.Do(ctx, env) })
}

// Retry calls try until it succeeds, fails with an error that passing rejects,
// or has been failing for the whole timeout.
func Retry(ctx context.Context, env Env, timeout time.Duration, passing func(error) bool, try func() error) error {
	var since time.Time
	for said := ""; ; {
		tried := time.Now()
		err := try()
		if ctx.Err() != nil && err != nil {
			return context.Cause(ctx)
		}
		if err == nil || !passing(err) {
			return err
		}
		// A try that lasted longer than any check may was doing work, and not failing.
		if since.IsZero() || time.Since(tried) > workingTime {
			since = time.Now()
		}
		waited := time.Since(since)
		if waited >= timeout {
			return timedOut(ctx, timeout, err)
		}
		if err.Error() != said {
			said = err.Error()
			env.Say(said)
		}
		// The pause grows with the wait, so polling adds a few per cent to it at most.
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(min(firstPause+waited/30, longestPause)):
		}
	}
}

func timedOut(ctx context.Context, timeout time.Duration, last error) Problem {
	cause := fmt.Sprintf("gave up after %s: %v", timeout, last)
	if waiting := (Waiting{}); errors.As(last, &waiting) {
		cause += "\n" + waiting.Diagnose(ctx)
	}
	return Problem{Name: "timeout", Cause: cause}
}
