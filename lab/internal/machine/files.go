package machine

import (
	"context"
	"os"
	"path/filepath"
)

// WriteFiles writes each text at its path under root, making folders as needed.
func WriteFiles(root string, files map[string]string) error {
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// WriteSymlinks points each path under root at its target, making folders as needed and replacing what was there.
func WriteSymlinks(root string, targets map[string]string) error {
	for name, target := range targets {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.Remove(path); err != nil && !os.IsNotExist(err) {
			return err
		}
		if err := os.Symlink(target, path); err != nil {
			return err
		}
	}
	return nil
}

// RemoveTree deletes a folder. Unlike os.RemoveAll, it stays out of anything still mounted inside.
func RemoveTree(ctx context.Context, dir string) error {
	return Run(ctx, "rm", "-rf", "--one-file-system", dir)
}

// Exists reports whether anything is at path.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
