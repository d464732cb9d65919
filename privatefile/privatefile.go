// Package privatefile writes files on the operator's machine that appear only once they are whole, with mode 0600.
package privatefile

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// Replace leaves what was at the path unless write succeeds.
func Replace(path string, write func(io.Writer) error) error {
	partial, err := createPartial(path)
	if err != nil {
		return err
	}
	defer func() { _, _ = partial.Close(), os.Remove(partial.Name()) }() // both are done, if all went well
	if err := write(partial); err != nil {
		return err
	}
	if err := cmp.Or(partial.Sync(), partial.Close()); err != nil {
		return err
	}
	if err := os.Rename(partial.Name(), path); err != nil {
		return err
	}
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = folder.Sync(), folder.Close() // not every file system can
	}
	return nil
}

// Try finds what would keep Replace from starting.
func Try(path string) error {
	trial, err := createPartial(path)
	if err != nil {
		return err
	}
	return cmp.Or(trial.Close(), os.Remove(trial.Name()))
}

// createPartial makes the file that is renamed once it is whole. Any that a killed run left goes.
func createPartial(path string) (*os.File, error) {
	folder, prefix := filepath.Dir(path), "."+filepath.Base(path)+".partial-"
	entries, _ := os.ReadDir(folder) // a folder that can only be written to will do
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
	return os.CreateTemp(folder, prefix+"*")
}
