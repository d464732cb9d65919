package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// watchSignals closes stop at the first interrupt or hangup, and cancels the
// context at the second interrupt. Release gives the signals back.
func watchSignals(parent context.Context, notify func(string)) (_ context.Context, stop <-chan struct{}, release func()) {
	signals := make(chan os.Signal, 8)
	// With SIGPIPE caught, a reader that has gone away fails the write and not the run.
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	if !signal.Ignored(syscall.SIGHUP) { // under nohup the run goes on
		signal.Notify(signals, syscall.SIGHUP)
	}
	ctx, cancel := context.WithCancel(parent)
	stopping := make(chan struct{})
	go func() {
		if awaitSecondInterrupt(ctx, signals, stopping, notify) {
			cancel()
			signal.Reset(os.Interrupt, syscall.SIGTERM) // a third kills, whatever hangs
		}
	}()
	return ctx, stopping, func() {
		cancel()
		signal.Stop(signals)
	}
}

func awaitSecondInterrupt(ctx context.Context, signals <-chan os.Signal, stop chan<- struct{}, notify func(string)) bool {
	for stopping := false; ; {
		select {
		case <-ctx.Done():
			return false
		case received := <-signals:
			switch {
			case received == syscall.SIGPIPE:
			case !stopping:
				stopping = true
				close(stop)
				// A stalled reader of the notice must not hold up the second signal.
				go notify("Stopping once the steps in flight have finished. Interrupt again to leave at once.")
			case received != syscall.SIGHUP: // a closing terminal sends several
				return true
			}
		}
	}
}
