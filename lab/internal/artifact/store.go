// Package artifact builds and caches what the lab's hosts boot from, install and pull.
package artifact

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"kedge/lab/internal/machine"
)

// recipes is part of every artifact's name. Raise it when build code changes in a way that no input shows.
const recipes = 1

// Store is a cache of artifacts that several processes may share.
type Store struct {
	Dir string
	Log *log.Logger
}

// ensure returns the folder of an artifact, which build fills if it is not cached.
// The folder is named after the inputs, so its path can be an input of the next artifact,
// and it appears only once it is whole.
func (s Store) ensure(ctx context.Context, name string, inputs any, build func(dir string) error) (string, error) {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %q", recipes, inputs))
	dir := filepath.Join(s.Dir, fmt.Sprintf("%s-%x", name, sum[:5]))
	if machine.Exists(dir) {
		return dir, nil
	}
	err := machine.WithLock(ctx, filepath.Join(s.Dir, "locks", name), func() error {
		if machine.Exists(dir) {
			return nil
		}
		s.Log.Printf("building %s", name)
		start, partial := time.Now(), filepath.Join(s.Dir, "partial", name)
		if err := errors.Join(machine.RemoveTree(ctx, partial), os.MkdirAll(partial, 0o755)); err != nil {
			return err
		}
		if err := build(partial); err != nil {
			return err
		}
		s.Log.Printf("built %s in %.0f s", name, time.Since(start).Seconds())
		return os.Rename(partial, dir)
	})
	if err != nil {
		return "", fmt.Errorf("building %s: %w", name, err)
	}
	return dir, nil
}
