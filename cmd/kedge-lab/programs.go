package main

import (
	"context"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"

	"kedge/lab"
)

func programCommands() []*cobra.Command {
	return []*cobra.Command{
		programCommand("run PROGRAM [ARG...]", "Run a program of this machine on the lab's network", 1,
			func(ctx context.Context, l *lab.Lab, args []string) (*exec.Cmd, error) {
				return l.Command(ctx, args[0], args[1:]...), nil
			}),
		programCommand("ssh HOST [COMMAND...]", "Log in to a host as "+lab.User, 1,
			func(ctx context.Context, l *lab.Lab, args []string) (*exec.Cmd, error) {
				numbers, err := parseHosts(args[:1])
				if err != nil {
					return nil, err
				}
				return l.Host(numbers[0]).SSH(ctx, args[1:]...), nil
			}),
		programCommand("exec HOST PROGRAM [ARG...]", "Run a program on a host as root, even when it is cut off", 2,
			func(ctx context.Context, l *lab.Lab, args []string) (*exec.Cmd, error) {
				numbers, err := parseHosts(args[:1])
				if err != nil {
					return nil, err
				}
				return l.Host(numbers[0]).Command(ctx, args[1], args[2:]...), nil
			}),
	}
}

// programCommand replaces this process with a program, which so gets the terminal, the signals and the exit status.
func programCommand(use, short string, minArgs int, choose func(context.Context, *lab.Lab, []string) (*exec.Cmd, error)) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.MinimumNArgs(minArgs),
		RunE: inLab(func(cmd *cobra.Command, l *lab.Lab, args []string) error {
			program, err := choose(cmd.Context(), l, args)
			if err != nil {
				return err
			}
			if program.Err != nil {
				return program.Err
			}
			return syscall.Exec(program.Path, program.Args, program.Environ())
		}),
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}
