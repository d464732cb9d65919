package artifact

import (
	"context"
	"path/filepath"

	"kedge/lab/internal/machine"
)

// installPrograms copies each cached program to its path under root.
// A hard link would not do: making one looks like a change to a tar that is reading the same file.
func installPrograms(ctx context.Context, root string, sources map[string]string) error {
	for name, source := range sources {
		if err := machine.Run(ctx, "install", "-D", source, filepath.Join(root, name)); err != nil {
			return err
		}
	}
	return nil
}
