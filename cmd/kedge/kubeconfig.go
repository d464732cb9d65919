package main

import (
	"github.com/spf13/cobra"

	"kedge/controller"
)

func (c *cli) kubeconfigCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print an administrator's kubeconfig",
		Long:  "Print a kubeconfig for the cluster's administrator. It holds a private key.",
		Example: `  (umask 077; kedge kubeconfig > prod.kubeconfig)
  kubectl --kubeconfig prod.kubeconfig get nodes`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			kubeconfig, err := observe(command.Context(), c, controller.Options{}, controller.Kubeconfig)
			if err != nil {
				return err
			}
			return c.printYAML(kubeconfig)
		},
	}
}
