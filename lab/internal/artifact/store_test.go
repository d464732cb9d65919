//go:build linux

package artifact

import (
	"errors"
	"io"
	"log"
	"path/filepath"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"kedge/lab/internal/machine"
)

func newStore(t *testing.T) Store { return Store{Dir: t.TempDir(), Log: log.New(io.Discard, "", 0)} }

func TestEnsureBuildsOnceForEachInput(t *testing.T) {
	store := newStore(t)
	var builds atomic.Int32
	var group errgroup.Group
	for _, input := range []string{"a", "a", "b", "a", "b"} {
		group.Go(func() error {
			_, err := store.ensure(t.Context(), "thing", input, func(string) error { builds.Add(1); return nil })
			return err
		})
	}
	if err := group.Wait(); err != nil || builds.Load() != 2 {
		t.Errorf("got %d builds and error %v, want 2 and none", builds.Load(), err)
	}
}

func TestEnsureKeepsNothingOfAFailedBuild(t *testing.T) {
	store, broken := newStore(t), errors.New("broken")
	_, err := store.ensure(t.Context(), "thing", "", func(dir string) error {
		return errors.Join(machine.WriteFiles(dir, map[string]string{"half": ""}), broken)
	})
	if !errors.Is(err, broken) {
		t.Fatalf("got %v, want the build's error", err)
	}
	dir, err := store.ensure(t.Context(), "thing", "", func(dir string) error {
		return machine.WriteFiles(dir, map[string]string{"whole": ""})
	})
	if err != nil {
		t.Fatal(err)
	}
	if files, _ := filepath.Glob(dir + "/*"); len(files) != 1 || filepath.Base(files[0]) != "whole" {
		t.Errorf("the artifact holds %q, want only the second build's file", files)
	}
}
