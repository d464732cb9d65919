package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kedge/cmd/internal/program"
	"kedge/cmd/kedge/display"
	"kedge/controller"
	"kedge/plan"
	"kedge/rehearsal"
	"kedge/spec"
)

type rehearseFlags struct {
	opts      rehearsal.Options
	driver    driverFlags
	from, log string
	destroy   bool
}

// reportLine comes before the result of `rehearse --json`.
type reportLine struct {
	Type string `json:"type"`
	rehearsal.Report
}

func (c *cli) rehearseCommand() *cobra.Command {
	var f rehearseFlags
	command := &cobra.Command{
		Use:   "rehearse",
		Short: "Try the file's pending change on a throwaway twin first",
		Long: `Read the cluster, build a small twin of it on virtual machines here, and apply
the file's change there while probing the API and DNS. The real cluster is not
changed, and the twin cannot reach it.

With no cluster yet, the creation is rehearsed. With no cluster file, the twin is
a built-in cluster of one node.`,
		Example: `  kedge rehearse
  kedge rehearse --from-version 1.32.3 --driver vagrant --provider libvirt
  kedge rehearse --keep
  kedge rehearse --destroy`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return c.rehearse(command.Context(), f, command.Flags().Changed)
		},
	}
	flags := command.Flags()
	flags.StringVar(&f.from, "from-version", "", "start the twin at this `VERSION`, and do not read the cluster")
	flags.BoolVar(&f.opts.Keep, "keep", false, "leave the twin, its cluster file and a kubeconfig")
	flags.BoolVar(&f.destroy, "destroy", false, "remove the twin that was left, and do nothing else")
	f.driver.add(command)
	flags.StringVar(&f.opts.System, "system", "", "the machines' `SYSTEM`, such as debian-12 (default: the real hosts', else "+rehearsal.DefaultSystem+")")
	flags.IntVar(&f.opts.CPUs, "cpus", 2, "give each machine this `NUMBER` of processors")
	flags.IntVar(&f.opts.MemoryMiB, "memory", 2048, "give each machine this many `MIB` of memory")
	flags.StringSliceVar(&f.opts.Allow, "allow", nil, "overrule the refusal `NAME[=TARGET]` in the twin; repeatable")
	flags.BoolVarP(&c.verbose, "verbose", "v", false, "show every host and whole diffs")
	flags.StringVar(&f.log, "log", "", "append command output to `FILE` (default: a new file in the user's cache)")
	command.MarkFlagsMutuallyExclusive("destroy", "keep")
	command.MarkFlagsMutuallyExclusive("destroy", "from-version")
	return command
}

func (f *rehearseFlags) check(given func(flag string) bool) error {
	f.opts.From = spec.VersionOf(f.from)
	switch {
	case given("from-version") && f.opts.From.String() != strings.TrimPrefix(f.from, "v"):
		return plan.Problem{Name: "usage", Where: "--from-version", Cause: "this is not a release", Remedy: "Give all three numbers, such as 1.32.3."}
	case given("system") && !rehearsal.IsSystem(f.opts.System):
		return plan.Problem{Name: "usage", Where: "--system", Cause: "kedge does not support this system", Remedy: "Give debian-12, debian-13, or ubuntu-22.04 to ubuntu-26.04."}
	case f.opts.CPUs < 2:
		return plan.Problem{Name: "usage", Where: "--cpus", Cause: "kubeadm needs two processors", Remedy: "Give 2 or more."}
	case f.opts.MemoryMiB < 2048:
		return plan.Problem{Name: "usage", Where: "--memory", Cause: "kubeadm needs 2 GiB", Remedy: "Give 2048 or more, in MiB."}
	}
	return nil
}

func (c *cli) rehearse(ctx context.Context, f rehearseFlags, given func(flag string) bool) error {
	err := errors.Join(f.check(given), c.checkOutput("--log", f.log))
	if err != nil {
		return err
	}
	want := rehearsal.Builtin()
	_, missing := os.Lstat(c.file)
	if f.opts.Builtin = errors.Is(missing, fs.ErrNotExist) && !given("file"); !f.opts.Builtin {
		if want, err = c.load(); err != nil {
			return err
		}
	}
	if !f.destroy {
		if f.opts.Driver, err = f.driver.choose(); err != nil {
			return err
		}
	}
	log, err := openLog(f.log, "rehearsal-"+want.Name, c.began)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // nothing is buffered
	if f.destroy {
		return c.destroyTwin(ctx, want.Name, log)
	}

	op := &operator{cli: c, progress: c.newProgress(), approved: true}
	say := func(text string) { op.Event(plan.Event{Time: time.Now(), Type: plan.Notice, Text: text}) }
	leave, stop, release := watchSignals(ctx, func(string) { say("Stopping. Interrupt again to leave the twin as it is.") })
	defer release()
	ctx, cancel := context.WithCancel(leave)
	defer cancel()
	go func() { // a twin has no step that is worth finishing
		select {
		case <-stop:
			cancel()
		case <-ctx.Done():
		}
	}()
	if f.opts.Builtin {
		say("There is no " + c.file + " here, so the twin is a built-in cluster of one node.")
	}
	f.opts.Prompt, f.opts.Log, f.opts.Who = c.newPrompter(op.progress, stop), log, program.Who()
	report, err := rehearsal.Run(ctx, leave, want, f.opts, audience{op})
	op.end()
	return c.concludeRehearsal(report, program.Problems(err), log.Name())
}

// audience shows the plan that is rehearsed, and of the twin's building only its progress.
type audience struct{ *operator }

func (a audience) Stage(name string) {
	if a.json {
		a.Event(plan.Event{Time: time.Now(), Type: plan.StageStarted, Stage: name})
	}
	a.progress.Head(name)
}

func (a audience) Begin(p controller.Proposal, rehearsed bool) {
	if rehearsed {
		_ = a.show(p) // a twin is harmed by no plan that went unseen
		a.separate()
	}
	a.progress.Begin(p.Plan)
}

func (c *cli) concludeRehearsal(report rehearsal.Report, problems []plan.Problem, log string) error {
	for i := range problems {
		problems[i].Remedy = strings.TrimSuffix(problems[i].Remedy, " It goes on from here.") // the next twin starts afresh
	}
	if c.json {
		report.Machines, report.Stages = orEmpty(report.Machines), orEmpty(report.Stages)
		report.Blocked, report.LeftOut, report.Notes = orEmpty(report.Blocked), orEmpty(report.LeftOut), orEmpty(report.Notes)
		_ = c.printJSON(reportLine{"rehearsal", report})
	} else if len(report.Machines) > 0 {
		_ = display.NewScreen(c.stdout).Rehearsal(report)
	}
	if c.json || len(problems) > 0 {
		c.report(problems, log)
	}
	if len(problems) > 0 {
		return exitFailed
	}
	return nil
}

func (c *cli) destroyTwin(ctx context.Context, cluster string, log io.Writer) error {
	found, err := rehearsal.Destroy(ctx, cluster, driverFlags{}.all(), log)
	switch {
	case err != nil:
		return err
	case c.json:
		return c.printJSON(map[string]any{"cluster": cluster, "destroyed": found})
	case !found:
		return display.NewScreen(c.stdout).Say(cluster + " has no twin.")
	}
	return display.NewScreen(c.stdout).Say("The twin of " + cluster + " is removed.")
}
