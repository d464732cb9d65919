package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"kedge/lab"
)

func lifecycleCommands() []*cobra.Command {
	return []*cobra.Command{
		{
			Use:   "check",
			Short: "Fail, saying why, if this machine cannot run the lab",
			Args:  cobra.NoArgs,
			RunE:  func(*cobra.Command, []string) error { return lab.CheckMachine() },
		},
		{
			Use:   "setup",
			Short: "Install the Debian packages that the lab needs",
			Args:  cobra.NoArgs,
			RunE:  func(cmd *cobra.Command, _ []string) error { return lab.Setup(cmd.Context(), cmd.ErrOrStderr()) },
		},
		buildCommand(),
		{
			Use:   "path",
			Short: "Print a PATH with the lab's Kubernetes programs and etcd",
			Args:  cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error {
				dirs, err := lab.ProgramDirs(cmd.Context(), cmd.ErrOrStderr())
				if err != nil {
					return err
				}
				_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Join(append(dirs, os.Getenv("PATH")), ":"))
				return err
			},
		},
		upCommand(),
		{
			Use:   "down",
			Short: "Remove the lab and its hosts",
			Args:  cobra.NoArgs,
			RunE:  func(cmd *cobra.Command, _ []string) error { return lab.Down(cmd.Context()) },
		},
	}
}

func buildCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "build", Short: "Fill the cache ahead of time", Args: cobra.NoArgs}
	config := configFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return lab.Build(cmd.Context(), *config) }
	return cmd
}

func upCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "up [HOST...]", Short: "Start a lab with these hosts and leave it up", Example: "  kedge-lab up 11 21 22"}
	config := configFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		numbers, err := parseHosts(args)
		if err != nil {
			return err
		}
		l, err := lab.Up(cmd.Context(), *config)
		if err != nil {
			return err
		}
		if err := l.Start(cmd.Context(), numbers...); err != nil {
			return errors.Join(err, l.Down(cmd.Context()))
		}
		return l.Keep()
	}
	return cmd
}

func configFlags(cmd *cobra.Command) *lab.Config {
	config := &lab.Config{Log: cmd.ErrOrStderr()}
	cmd.Flags().StringSliceVar(&config.Versions, "kubernetes", []string{lab.OldVersion, lab.NewVersion}, "versions to serve")
	cmd.Flags().StringVar(&config.Suite, "suite", lab.DefaultSuite, "Debian suite of the hosts")
	return config
}
