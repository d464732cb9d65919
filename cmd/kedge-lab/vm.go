package main

import (
	"github.com/spf13/cobra"

	"kedge/lab"
)

func vmCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "vm PROGRAM [ARG...]",
		Short:   "Run a program beside libvirt, a Debian image and the lab's services, with no way out",
		Example: "  kedge-lab vm bash",
		Args:    cobra.MinimumNArgs(1),
	}
	config := configFlags(cmd)
	cmd.Flags().SetInterspersed(false)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return lab.RunWithVMs(cmd.Context(), *config, args...) }
	return cmd
}
