package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"kedge/cmd/internal/program"
	"kedge/cmd/kedge/display"
	"kedge/plan"
)

// exitStatus is the error of a command that has said all that it has to say.
type exitStatus int

const (
	exitFailed  exitStatus = 1
	exitChanges exitStatus = 2
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// cli is one invocation: its streams and the flags that commands share.
type cli struct {
	stdin          *terminal // nil when there is nobody to ask
	stdout, stderr io.Writer
	began          time.Time

	file          string
	json, verbose bool
	// work is the verb that heads the plan of a command other than apply.
	work string
}

// run returns the exit status.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	c := &cli{stdin: openTerminal(stdin, stderr), stdout: stdout, stderr: stderr, began: time.Now()}
	root := c.rootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	accepted := false
	root.PersistentPreRun = func(*cobra.Command, []string) { accepted = true }
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if !accepted {
		c.json = c.json || slices.Contains(args, "--json") // parsing may have stopped short of it
		err = plan.Problem{Name: "usage", Cause: err.Error(), Remedy: "See `" + command.CommandPath() + " --help`."}
	}
	c.report(program.Problems(err), "")
	return int(exitFailed)
}

func (c *cli) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "kedge",
		Short: "Create and upgrade kubeadm clusters over SSH",
		Long: `kedge creates and upgrades kubeadm clusters over SSH. Write what the cluster
should be in one file; kedge reads what it is, shows the difference, and closes
it. To resume a run that was cut short, run it again.`,
		Example: `  kedge init --control-plane ubuntu@10.0.0.11 > kedge.yaml
  kedge apply
  kedge kubeconfig > prod.kubeconfig`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	flags := root.PersistentFlags()
	flags.StringVarP(&c.file, "file", "f", "kedge.yaml", "the cluster `FILE`")
	flags.BoolVar(&c.json, "json", false, "print JSON, for programs")
	cobra.CheckErr(root.MarkPersistentFlagFilename("file", "yaml", "yml"))

	root.AddCommand(
		c.initCommand(),
		c.schemaCommand(),
		c.planCommand(),
		c.applyCommand(),
		c.rehearseCommand(),
		c.backupCommand(),
		c.restoreCommand(),
		c.statusCommand(),
		c.kubeconfigCommand(),
		c.certsCommand(),
		c.tunnelCommand(),
		c.rebootCommand(),
		c.resetCommand(),
		c.imagesCommand(),
		c.joinScriptCommand(),
		c.versionCommand(),
	)
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		if command.Name() == "completion" {
			command.Example = "  source <(kedge completion bash)"
			for _, shell := range command.Commands() {
				shell.Example = "  kedge completion " + shell.Name() + " > kedge." + shell.Name()
			}
		}
	}
	return root
}

// report tells why a command failed, and names its command log if it has one.
// A failure to write has nowhere left to go, and the exit status still tells.
func (c *cli) report(problems []plan.Problem, log string) {
	if c.json {
		_ = c.printResult(problems, log)
		return
	}
	screen := display.NewScreen(c.stderr)
	_ = screen.Errors(problems, c.verbose)
	if log != "" {
		_ = screen.Say("\nThe commands and their output are in " + log)
	}
}
