package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"kedge/cmd/internal/program"
	"kedge/cmd/kedge/display"
	"kedge/controller"
	"kedge/plan"
	"kedge/remote"
	"kedge/spec"
)

func (c *cli) load() (spec.Cluster, error) {
	want, err := spec.Load(c.file)
	if errors.Is(err, fs.ErrNotExist) {
		err = plan.Problem{
			Name: "cluster-file", Where: c.file, Cause: "there is no such cluster file",
			Remedy: "Name yours with -f FILE, or start one with `kedge init > kedge.yaml`.",
		}
	}
	return want, err
}

// addPlanFlags adds the flags that plan and apply share.
func (c *cli) addPlanFlags(command *cobra.Command, opts *controller.Options) {
	flags := command.Flags()
	flags.StringSliceVar(&opts.Allow, "allow", nil, "overrule the refusal `NAME[=TARGET]`; repeatable")
	flags.StringSliceVar(&opts.Limit, "limit", nil, "work only on this `GROUP|HOST`; repeatable")
	flags.BoolVarP(&c.verbose, "verbose", "v", false, "show every host and whole diffs")
}

// newProgress shows nothing with --json, whose events go to standard output.
func (c *cli) newProgress() *display.Progress {
	if c.json {
		return display.NewProgress(display.NewScreen(io.Discard))
	}
	return display.NewProgress(display.NewScreen(c.stderr))
}

// newPrompter returns nil without a terminal.
func (c *cli) newPrompter(progress *display.Progress, stop <-chan struct{}) remote.Prompter {
	if c.stdin == nil {
		return nil
	}
	return prompter{c.stdin, progress, stop}
}

func (c *cli) describe(p controller.Proposal, opts controller.Options) display.Proposal {
	shown := display.Proposal{Plan: p.Plan, Cluster: p.Cluster, From: p.From, To: p.To, File: c.file, Limit: opts.Limit}
	if opts.Playbook != nil || c.work != "" {
		shown.Work = cmp.Or(c.work, "Change")
	}
	return shown
}

// observe calls a part of the controller that changes nothing, so that the first interrupt may end it.
func observe[T any](ctx context.Context, c *cli, opts controller.Options, call func(context.Context, spec.Cluster, controller.Options) (T, error)) (T, error) {
	want, err := c.load()
	if err != nil {
		return *new(T), err
	}
	return interruptible(ctx, c, opts, func(ctx context.Context, opts controller.Options) (T, error) { return call(ctx, want, opts) })
}

// interruptible is observe for a call that has no cluster file.
func interruptible[T any](ctx context.Context, c *cli, opts controller.Options, call func(context.Context, controller.Options) (T, error)) (T, error) {
	var none T
	ctx, release := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer release()
	progress := c.newProgress()
	defer progress.Close()
	opts.Prompt, opts.Who = c.newPrompter(progress, ctx.Done()), program.Who()
	result, err := call(ctx, opts)
	if ctx.Err() != nil { // the hosts that were cut off are not unreachable
		return none, ctx.Err()
	}
	return result, err
}
