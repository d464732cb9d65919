package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"kedge/lab"
	"kedge/lab/runbook"
)

type layout struct{ controlPlanes, workers []int }

func layoutFlags(cmd *cobra.Command) *layout {
	var hosts layout
	cmd.Flags().IntSliceVarP(&hosts.controlPlanes, "control-planes", "c", []int{11}, "numbers of the control planes")
	cmd.Flags().IntSliceVarP(&hosts.workers, "workers", "w", nil, "numbers of the workers")
	return &hosts
}

func fileCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "file VERSION",
		Short:   "Print a kedge cluster file for the lab's hosts",
		Example: "  kedge-lab file 1.31.4 -c 11,12,13 -w 21,22 >kedge.yaml",
		Args:    cobra.ExactArgs(1),
	}
	hosts := layoutFlags(cmd)
	cmd.RunE = inLab(func(cmd *cobra.Command, l *lab.Lab, args []string) error {
		text, err := l.ClusterFile(args[0], hosts.controlPlanes, hosts.workers).YAML()
		if err != nil {
			return err
		}
		_, err = cmd.OutOrStdout().Write(text)
		return err
	})
	return cmd
}

func runbookCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "runbook", Short: "Follow kubeadm's manual steps, without kedge"}
	cmd.AddCommand(
		procedureCommand("create", "Create a cluster on fresh hosts", runbook.Cluster.Create),
		procedureCommand("upgrade", "Upgrade a cluster that the runbook created", runbook.Cluster.Upgrade))
	return cmd
}

func procedureCommand(name, short string, follow func(runbook.Cluster, context.Context, string) error) *cobra.Command {
	cmd := &cobra.Command{Use: name + " VERSION", Short: short, Args: cobra.ExactArgs(1)}
	hosts := layoutFlags(cmd)
	cmd.RunE = inLab(func(cmd *cobra.Command, l *lab.Lab, args []string) error {
		cluster := runbook.Cluster{Lab: l, ControlPlanes: hosts.controlPlanes, Workers: hosts.workers, Log: cmd.ErrOrStderr()}
		start := time.Now()
		if err := follow(cluster, cmd.Context(), args[0]); err != nil {
			return err
		}
		cmd.Printf("%s took %.0f s\n", name, time.Since(start).Seconds())
		return nil
	})
	return cmd
}
