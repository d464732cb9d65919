package artifact

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kedge/lab/internal/machine"
)

// toolSuite is where the balancer and the images' libraries come from, whatever the hosts run.
const toolSuite = "bookworm"

// bootstrap makes a Debian tree, without documentation, at dir.
func bootstrap(ctx context.Context, suite, dir string, options ...string) error {
	// A mount namespace of its own keeps a killed mmdebstrap from leaving mounts behind.
	args := slices.Concat([]string{"--mount", "mmdebstrap", "--mode=root"}, options, []string{suite, dir})
	if err := machine.Run(ctx, "unshare", args...); err != nil {
		return err
	}
	return removeMatches(dir, "usr/share/doc/*", "usr/share/man/*/*", "usr/share/info/*", "usr/share/locale/*", "usr/lib/*/gconv")
}

// unpack makes a tree that holds only some packages and their dependencies, with no script run.
func unpack(ctx context.Context, dir string, packages []string) error {
	return bootstrap(ctx, toolSuite, dir, "--variant=extract", "--include="+strings.Join(packages, ","))
}

func removeMatches(root string, patterns ...string) error {
	for _, pattern := range patterns {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		if err != nil {
			return err
		}
		for _, path := range paths {
			if err := os.RemoveAll(path); err != nil {
				return err
			}
		}
	}
	return nil
}
