package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"kedge/lab"
)

func hostCommands() []*cobra.Command {
	return []*cobra.Command{
		hostCommand("boot", "Boot hosts from their disks, or new hosts from fresh ones", lab.Host.Boot),
		hostCommand("poweroff", "Cut hosts' power, keeping their disks", lab.Host.PowerOff),
		hostCommand("wipe", "Boot hosts from fresh disks, with new host keys", lab.Host.Wipe),
		hostCommand("cut", "Drop all traffic to and from hosts", lab.Host.Cut),
		hostCommand("reconnect", "End a cut", lab.Host.Reconnect),
	}
}

func hostCommand(name, short string, act func(lab.Host, context.Context) error) *cobra.Command {
	return &cobra.Command{
		Use:   name + " HOST...",
		Short: short,
		Args:  cobra.MinimumNArgs(1),
		RunE: inLab(func(cmd *cobra.Command, l *lab.Lab, args []string) error {
			numbers, err := parseHosts(args)
			if err != nil {
				return err
			}
			var group errgroup.Group
			for _, number := range numbers {
				group.Go(func() error { return act(l.Host(number), cmd.Context()) })
			}
			return group.Wait()
		}),
	}
}

// inLab gives a command the lab that is up.
func inLab(run func(*cobra.Command, *lab.Lab, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		l, err := lab.Open()
		if err != nil {
			return err
		}
		return run(cmd, l, args)
	}
}

func parseHosts(args []string) ([]int, error) {
	var numbers []int
	for _, arg := range args {
		number, err := strconv.Atoi(strings.TrimPrefix(arg, "h"))
		if err != nil {
			return nil, fmt.Errorf("%q is not a host, such as 11 or h11", arg)
		}
		if !slices.Contains(numbers, number) {
			numbers = append(numbers, number)
		}
	}
	return numbers, nil
}
