// Command kedge-lab runs kedge's test lab by hand. docs/lab.md describes it.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	root := &cobra.Command{
		Use:           "kedge-lab",
		Short:         "Real hosts for kedge on one Linux machine",
		Long:          "Real hosts for kedge on one Linux machine. Host N is hN at 10.77.0.N; 11 to 13 are behind 10.77.0.1:6443.",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(lifecycleCommands()...)
	root.AddCommand(hostCommands()...)
	root.AddCommand(programCommands()...)
	root.AddCommand(fileCommand(), runbookCommand(), vmCommand())
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "kedge-lab:", err)
		return 1
	}
	return 0
}
