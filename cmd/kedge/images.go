package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"kedge/controller"
)

func (c *cli) imagesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "images",
		Short: "List the images and packages to mirror",
		Long: `List what hosts with no internet need: the images of every version on the way,
of the network and of the addons, one a line, and the packages in lines that
start with #. Each version's kubeadm is asked, on the first control plane, so
mirror the packages first.`,
		Example: `  kedge images
  kedge images --json | jq -r '.images[]'`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			mirror, err := observe(command.Context(), c, controller.Options{}, controller.ToMirror)
			if err == nil {
				err = c.printMirror(mirror)
			}
			if err != nil || len(mirror.Problems) == 0 {
				return err
			}
			if !c.json {
				c.report(mirror.Problems, "")
			}
			return exitFailed
		},
	}
}

func (c *cli) printMirror(m controller.Mirror) error {
	if c.json {
		return c.printJSON(controller.Mirror{
			Images: orEmpty(m.Images), Repositories: orEmpty(m.Repositories), SystemPackages: orEmpty(m.SystemPackages), Problems: orEmpty(m.Problems),
		})
	}
	var out strings.Builder
	for _, repository := range m.Repositories {
		fmt.Fprintf(&out, "# From %s: %s\n", repository.URL, strings.Join(repository.Packages, " "))
	}
	if len(m.SystemPackages) > 0 {
		fmt.Fprintf(&out, "# From the hosts' own sources: %s\n", strings.Join(m.SystemPackages, " "))
	}
	for _, image := range m.Images {
		fmt.Fprintln(&out, image)
	}
	_, err := io.WriteString(c.stdout, out.String())
	return err
}
