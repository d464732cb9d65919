package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"kedge/cmd/kedge/display"
	"kedge/controller"
	"kedge/plan"
	"kedge/spec"
)

// adoption is the flags of `init --from-cluster`.
type adoption struct{ host, sshConfig, folder, name string }

// adopt prints the file of a running cluster, and writes what that names beside where the file is to go.
func (c *cli) adopt(ctx context.Context, flags adoption) error {
	ssh := spec.SSH{Config: flags.sshConfig}
	draft, err := interruptible(ctx, c, controller.Options{}, func(ctx context.Context, opts controller.Options) (controller.Draft, error) {
		return controller.Adopt(ctx, flags.host, ssh, filepath.ToSlash(flags.folder), opts)
	})
	if err != nil {
		return err
	}
	if draft.Cluster.SSH = ssh; flags.name != "" {
		draft.Cluster.Name = flags.name
	}
	return c.printDraft(`What the cluster of `+flags.host+` is. Only the hosts that you keep here become kedge's.`, draft)
}

// printDraft prints a cluster file with its remarks, and writes the files that it names.
func (c *cli) printDraft(title string, draft controller.Draft) error {
	written, err := writeBeside(c.file, draft.Files)
	if err != nil {
		return err
	}
	comment := []string{title + ` "kedge plan" shows what would change.`}
	screen := display.NewScreen(c.stderr)
	for _, remark := range draft.Remarks {
		comment = append(comment, "- "+remark)
		_ = screen.Say("Note: " + remark) // the file has it too
	}
	for _, name := range written {
		_ = screen.Say("Wrote " + name)
	}
	text, err := spec.Format(draft.Cluster, comment)
	if err != nil {
		return err
	}
	return c.printYAML(text)
}

// writeBeside writes nothing if it would replace a file that differs.
func writeBeside(clusterFile string, files map[string][]byte) (paths []string, err error) {
	names := slices.Sorted(maps.Keys(files))
	for _, name := range names {
		path := filepath.FromSlash(name)
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(clusterFile), path)
		}
		if have, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) && !bytes.Equal(have, files[name]) {
			return nil, plan.Problem{Name: "usage", Where: path, Cause: "the cluster file needs this path, and something else is there", Remedy: "Name another folder with --files."}
		}
		paths = append(paths, path)
	}
	for i, path := range paths {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, files[names[i]], 0o600)); err != nil {
			return nil, fmt.Errorf("write what the cluster file names: %w", err)
		}
	}
	return paths, nil
}
