package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"kedge/cmd/internal/program"
	"kedge/cmd/kedge/display"
	"kedge/controller"
	"kedge/plan"
	"kedge/spec"
)

type applyFlags struct {
	opts      controller.Options
	yes       bool
	plan, log string
	// question, if set, is asked in the place of yes or no.
	question func(*operator, controller.Proposal) (bool, error)
	// run takes the place of controller.Apply.
	run func(context.Context, spec.Cluster, controller.Options, controller.Operator, <-chan struct{}) (controller.Proposal, error)
}

func (c *cli) applyCommand() *cobra.Command {
	var flags applyFlags
	command := &cobra.Command{
		Use:   "apply",
		Short: "Create, upgrade or change the cluster to match the file",
		Long: `Show the plan, ask, and run it.

Ctrl-C lets the steps in flight finish and then stops; a second leaves at once.
Either way, the same command goes on from there, on this machine or another.`,
		Example: `  kedge apply
  kedge apply --yes --limit controlPlane
  kedge apply --plan tonight.plan --json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return c.apply(command.Context(), flags) },
	}
	command.Flags().StringVar(&flags.plan, "plan", "", "run what is left of the plan saved in `FILE`")
	c.addRunFlags(command, &flags)
	return command
}

// addRunFlags adds the flags of every command that runs a plan.
func (c *cli) addRunFlags(command *cobra.Command, flags *applyFlags) {
	command.Flags().BoolVarP(&flags.yes, "yes", "y", false, "run the plan without asking")
	command.Flags().StringVar(&flags.log, "log", "", "append command output to `FILE` (default: a new file in the user's cache)")
	command.Flags().DurationVar(&flags.opts.Wait, "wait", controller.DefaultWait, "give a host that is still booting this `DURATION` to answer")
	c.addPlanFlags(command, &flags.opts)
}

func (c *cli) apply(ctx context.Context, flags applyFlags) error {
	if flags.opts.Wait < 0 {
		return plan.Problem{Name: "usage", Where: "--wait", Cause: "a wait cannot be negative", Remedy: "Give a time such as 90s or 5m, or 0 for none."}
	}
	want, err := c.load()
	if err != nil {
		return err
	}
	opts := flags.opts
	if flags.plan != "" {
		if opts.Saved, err = readPlan(flags.plan); err != nil {
			return err
		}
	}
	if err := c.checkOutput("--log", flags.log); err != nil {
		return err
	}
	log, err := openLog(flags.log, want.Name, c.began)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // nothing is buffered

	op := &operator{cli: c, progress: c.newProgress(), approved: flags.yes || opts.Saved != nil, question: flags.question}
	ctx, stop, release := watchSignals(ctx, func(text string) {
		op.Event(plan.Event{Time: time.Now(), Type: plan.Notice, Text: text})
	})
	defer release()
	opts.Prompt, opts.Log, opts.Who = c.newPrompter(op.progress, stop), log, program.Who()
	op.opts = opts

	if flags.run == nil {
		flags.run = controller.Apply
	}
	proposal, err := flags.run(ctx, want, opts, op, stop)
	if err != nil && ctx.Err() != nil { // whatever failed was cut off
		err = ctx.Err()
	}
	return op.conclude(proposal, err, log.Name())
}

// conclude says how the run ended. Output that cannot be written does not change that.
func (o *operator) conclude(p controller.Proposal, err error, log string) error {
	o.end()
	refused, skipped := errors.Is(err, controller.ErrRefused), errors.Is(err, controller.ErrSkipped)
	if !o.shown && (err == nil || refused || skipped) {
		_ = o.show(p)
	}
	problems := program.Outcome(p, err)
	if o.json {
		_ = o.printResult(problems, log)
	} else {
		o.tell(p, problems, log)
	}
	if err != nil {
		return exitFailed
	}
	return nil
}

func (o *operator) tell(p controller.Proposal, problems []plan.Problem, log string) {
	ran := !o.started.IsZero()
	if ran || len(problems) > 0 && !p.Empty() {
		_ = display.NewScreen(o.stderr).Say("")
	}
	switch {
	case len(problems) > 0 && o.shown && !ran && len(p.Refusals)+len(p.Skipped) == 0:
		o.report(problems, "") // not approved, which the log cannot explain
	case len(problems) > 0:
		o.report(problems, log)
	case ran:
		_ = display.NewScreen(o.stdout).Finished(o.describe(p, o.opts), time.Since(o.started))
	}
}
