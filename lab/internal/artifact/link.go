package artifact

import (
	"os"
	"path/filepath"
)

// linkPrograms puts each cached program at its path under root. Hard links cost nothing, and archive as plain files.
func linkPrograms(root string, sources map[string]string) error {
	for name, source := range sources {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.Link(source, path); err != nil {
			return err
		}
		// conda's programs are group-writable.
		if err := os.Chmod(path, 0o755); err != nil {
			return err
		}
	}
	return nil
}
