package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"kedge/plan"
	"kedge/spec"
)

const defaultKubernetes = "1.37.2"

func (c *cli) initCommand() *cobra.Command {
	var (
		name, kubernetes       string
		controlPlanes, workers []string
	)
	command := &cobra.Command{
		Use:   "init",
		Short: "Print a cluster file to start from",
		Long:  "Print a cluster file to start from. A HOST is anything that ssh takes, or\nuser@host:port. No host is contacted and no file is written.",
		Example: `  kedge init --name prod --control-plane ubuntu@10.0.0.11 \
    --worker ubuntu@10.0.0.21 --worker ubuntu@10.0.0.22 > kedge.yaml`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			version := spec.VersionOf(kubernetes)
			if version.IsZero() || version.String() != strings.TrimPrefix(kubernetes, "v") {
				return plan.Problem{
					Name: "usage", Where: "--kubernetes",
					Cause:  fmt.Sprintf("%q is not a release", kubernetes),
					Remedy: "Give all three numbers, such as " + defaultKubernetes + ".",
				}
			}
			return c.printYAML(spec.Starter(name, version, controlPlanes, workers))
		},
	}
	flags := command.Flags()
	flags.StringVar(&name, "name", "kubernetes", "the cluster's `NAME`")
	flags.StringVar(&kubernetes, "kubernetes", defaultKubernetes, "the Kubernetes `VERSION`")
	flags.StringSliceVar(&controlPlanes, "control-plane", nil, "a control-plane `HOST`; repeatable")
	flags.StringSliceVar(&workers, "worker", nil, "a worker `HOST`; repeatable")
	return command
}
