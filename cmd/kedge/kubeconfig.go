package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"kedge/cmd/kedge/display"
	"kedge/controller"
	"kedge/plan"
	"kedge/privatefile"
	"kedge/spec"
)

type kubeconfigFlags struct {
	user, merge string
	ttl         time.Duration
}

func (c *cli) kubeconfigCommand() *cobra.Command {
	var flags kubeconfigFlags
	command := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print or merge a kubeconfig, for the administrator or a user",
		Long: `Print a kubeconfig for the cluster's administrator or, with --user, issue one
to a user of the cluster file. It holds a private key.`,
		Example: `  (umask 077; kedge kubeconfig > prod.kubeconfig)
  kedge kubeconfig --merge ~/.kube/config
  kedge kubeconfig --user deploy --ttl 1h`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := flags.check(command.Flags().Changed); err != nil {
				return err
			}
			if err := c.checkOutput("--merge", flags.merge); err != nil {
				return err
			}
			credential, err := observe(command.Context(), c, controller.Options{}, flags.fetch)
			if err != nil {
				return err
			}
			if flags.merge != "" {
				return c.mergeKubeconfig(credential, flags.merge)
			}
			text, err := credential.Bytes()
			if err != nil {
				return err
			}
			return c.printYAML(text)
		},
	}
	command.Flags().StringVar(&flags.user, "user", "", "issue a certificate to the file's user of this `NAME`")
	command.Flags().DurationVar(&flags.ttl, "ttl", controller.DefaultTTL, "let the user's certificate last this `DURATION`")
	command.Flags().StringVar(&flags.merge, "merge", "", "add the context to the kubeconfig `FILE`, and print no key")
	return command
}

func (f kubeconfigFlags) check(given func(flag string) bool) error {
	usage := func(flag, cause, remedy string) error {
		return plan.Problem{Name: "usage", Where: flag, Cause: cause, Remedy: remedy}
	}
	switch {
	case given("user") && f.user == "": // an unset variable must not yield the administrator's
		return usage("--user", "the name is empty", "Name a user of the cluster file.")
	case given("merge") && f.merge == "":
		return usage("--merge", "the path is empty", "Name a file, such as ~/.kube/config.")
	case given("ttl") && f.user == "":
		return usage("--ttl", "the administrator's certificate is kubeadm's, and has its own life", "Add --user NAME.")
	case f.ttl < time.Second || f.ttl > controller.LongestTTL:
		return usage("--ttl", "a certificate lasts from 1s to 8760h", "Give a time such as 30m or 12h.")
	}
	return nil
}

func (f kubeconfigFlags) fetch(ctx context.Context, want spec.Cluster, opts controller.Options) (controller.Credential, error) {
	if f.user == "" {
		return controller.Kubeconfig(ctx, want, opts)
	}
	return controller.UserKubeconfig(ctx, want, opts, f.user, f.ttl)
}

func (c *cli) mergeKubeconfig(credential controller.Credential, path string) error {
	if err := privatefile.Edit(path, credential.MergeInto); err != nil {
		return plan.Problem{
			Name: "kubeconfig-file", Where: path, Cause: "cannot merge into the file, which is unchanged: " + err.Error(),
			Remedy: "Mend that, or name another file.",
		}
	}
	if c.json {
		return c.printJSON(map[string]string{"file": path, "context": credential.Context()})
	}
	return display.NewScreen(c.stdout).Say(fmt.Sprintf("%s has the context %s.", path, credential.Context()))
}
