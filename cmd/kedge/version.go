package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func (c *cli) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print kedge's version",
		Example: "  kedge version --json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			version, platform := "(devel)", runtime.GOOS+"/"+runtime.GOARCH
			if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
				version = build.Main.Version // go build takes it from the git tag or commit
			}
			if c.json {
				return c.printJSON(map[string]string{"version": version, "go": runtime.Version(), "platform": platform})
			}
			_, err := fmt.Fprintf(c.stdout, "kedge %s (%s, %s)\n", version, runtime.Version(), platform)
			return err
		},
	}
}
