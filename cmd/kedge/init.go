package main

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"kedge/cmd/internal/program"
	"kedge/controller"
	"kedge/plan"
	"kedge/spec"
	"kedge/spec/inventory"
)

const (
	defaultName       = "kubernetes"
	defaultKubernetes = "1.37.2"
)

func (c *cli) initCommand() *cobra.Command {
	var (
		name, kubernetes, from, fromCluster string
		opts                                inventory.Options
	)
	command := &cobra.Command{
		Use:   "init",
		Short: "Print a cluster file to start from",
		Long: `Print a cluster file to start from. A HOST is anything that ssh takes, or
user@host:port.

With --from, the hosts are those of an Ansible or Kubespray inventory, or of
what "vagrant ssh-config", "limactl list --json" or "terraform output -json"
prints. Notes say what was guessed and what was left out; no password or key is
copied. --control-plane and --worker then name its groups or machines.

With --from-cluster, the file says what a running kubeadm cluster is, with the
edits made to it by hand. The cluster is only read. Nothing else contacts a host.

Files that the cluster file names, such as patches or an ssh_config, are written
to a folder beside it.`,
		Example: `  kedge init --name prod --control-plane ubuntu@10.0.0.11 \
    --worker ubuntu@10.0.0.21 --worker ubuntu@10.0.0.22 > kedge.yaml
  kedge init --from inventory/mycluster/inventory.ini > kedge.yaml
  terraform output -json | kedge init --from - > kedge.yaml
  kedge init --from-cluster ubuntu@10.0.0.11 > kedge.yaml`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			given := command.Flags().Changed
			version, err := releaseOf(kubernetes)
			if err != nil {
				return err
			}
			if opts.SSHConfig != "" {
				if opts.SSHConfig, err = filepath.Abs(opts.SSHConfig); err != nil {
					return err
				}
			}
			if given("name") {
				opts.Name = name
			}
			if given("kubernetes") {
				opts.Kubernetes = version
			}
			switch {
			case given("from-cluster"):
				return c.adopt(command.Context(), adoption{fromCluster, opts.SSHConfig, opts.Folder, opts.Name})
			case from != "":
				opts.Defaults = spec.Cluster{Name: name, Kubernetes: version}
				return c.importInventory(from, command.InOrStdin(), opts)
			case given("from"):
				return plan.Problem{Name: "usage", Where: "--from", Cause: "the path is empty", Remedy: "Name a file or a folder, or - for standard input."}
			case given("ssh-config") || given("files"):
				return plan.Problem{Name: "usage", Cause: "--ssh-config and --files are for reading an inventory or a cluster", Remedy: "Add --from PATH or --from-cluster HOST, or leave them out."}
			}
			return c.printYAML(spec.Starter(name, version, opts.ControlPlanes, opts.Workers))
		},
	}
	flags := command.Flags()
	flags.StringVar(&name, "name", defaultName, "the cluster's `NAME`")
	flags.StringVar(&kubernetes, "kubernetes", defaultKubernetes, "the Kubernetes `VERSION`")
	flags.StringSliceVar(&opts.ControlPlanes, "control-plane", nil, "a control-plane `HOST`; repeatable")
	flags.StringSliceVar(&opts.Workers, "worker", nil, "a worker `HOST`; repeatable")
	flags.StringVar(&from, "from", "", "read the inventory at `PATH`, or - for standard input")
	flags.StringVar(&fromCluster, "from-cluster", "", "read the running cluster that has this control-plane `HOST`")
	flags.StringVar(&opts.SSHConfig, "ssh-config", "", "with --from or --from-cluster, an ssh_config `FILE` in place of your own")
	flags.StringVar(&opts.Folder, "files", "kedge-files", "with --from or --from-cluster, the `FOLDER` for what the cluster file names")
	cobra.CheckErr(command.MarkFlagDirname("files"))
	for _, other := range []string{"from", "kubernetes", "control-plane", "worker"} {
		command.MarkFlagsMutuallyExclusive("from-cluster", other)
	}
	return command
}

func releaseOf(text string) (spec.Version, error) {
	version := spec.VersionOf(text)
	if version.IsZero() || version.String() != strings.TrimPrefix(text, "v") {
		return version, plan.Problem{
			Name: "usage", Where: "--kubernetes",
			Cause:  fmt.Sprintf("%q is not a release", text),
			Remedy: "Give all three numbers, such as " + defaultKubernetes + ".",
		}
	}
	return version, nil
}

func (c *cli) importInventory(path string, stdin io.Reader, opts inventory.Options) (err error) {
	if opts.Dir, err = filepath.Abs(filepath.Dir(c.file)); err != nil {
		return err
	}
	draft, err := inventory.Read(path, stdin, opts)
	if err != nil {
		problem := program.Problems(err)[0]
		problem.Name = "inventory"
		return problem
	}
	return c.printDraft("The hosts of your "+draft.Kind+".", controller.Draft{Cluster: draft.Cluster, Remarks: draft.Notes, Files: draft.Files})
}
