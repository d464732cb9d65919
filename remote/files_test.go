package remote

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func names(t *testing.T, h *Host, dir string) (names []string) {
	entries, err := h.List(t.Context(), dir)
	must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestFiles(t *testing.T) {
	t.Parallel()
	s := startServer(t, setup{})
	h, ctx := s.host(asOps), t.Context()
	odd := File{Path: s.path("a b/$c/it's\n%"), Data: noise(100_000), Mode: 0o640, UID: 12, GID: 34}
	empty := File{Path: s.path("empty"), Data: []byte{}, Mode: fs.ModeSetuid | 0o755}
	must(t, errors.Join(h.WriteFile(ctx, odd), h.WriteFile(ctx, empty)))
	files, err := h.ReadFiles(ctx, odd.Path, empty.Path, s.path("missing"), s.path("empty/below"))
	must(t, err)
	equal(t, files, map[string]File{odd.Path: odd, empty.Path: empty})
	parent, err := os.Stat(s.path("a b"))
	must(t, err)
	equal(t, parent.Mode().Perm(), 0o755)
	equal(t, names(t, h, s.path("a b/$c")), []string{"it's\n%"})

	must(t, os.Symlink("a b/real", s.path("link")))
	for _, content := range []string{"through a dangling link", "through a link"} {
		must(t, h.WriteFile(ctx, File{Path: s.path("link"), Data: []byte(content), Mode: 0o644}))
		equal(t, s.read("a b/real"), content)
	}

	kernel, err := h.ReadFile(ctx, "/proc/sys/kernel/ostype")
	must(t, err)
	equal(t, string(kernel), "Linux\n")
	_, err = h.ReadFile(ctx, s.path("missing"))
	wantIs(t, err, fs.ErrNotExist)
	_, err = h.ReadFile(ctx, s.dir)
	wantIs(t, err, syscall.EISDIR)
	must(t, os.Truncate(empty.Path, maxOutput+1))
	_, err = h.ReadFile(ctx, empty.Path)
	wantIs(t, err, errTooMuch)
	if err := h.WriteFile(ctx, File{Path: s.path("a b/$c")}); err == nil || errors.Is(err, ErrLost) {
		t.Errorf("writing over a folder: %v", err)
	}
	equal(t, names(t, h, s.path("a b")), []string{"$c", "real"})

	must(t, h.Remove(ctx, s.path("a b"), s.path("missing")))
	equal(t, names(t, h, s.path("a b")), nil)
	for _, path := range []string{"", "relative", "/", "/a/.."} {
		equal(t, checkPath(path) != nil, true)
	}
}

func TestStreams(t *testing.T) {
	t.Parallel()
	s := startServer(t, setup{})
	w := s.wire()
	h, ctx := s.pool().Host(Target{Destination: w.address}), t.Context()
	path, data := s.path("backups/archive"), noise(5<<20+1)
	create := func(then func() error) error {
		return h.Create(ctx, path, 0o600, func(w io.Writer) error {
			if _, err := w.Write(data); err != nil {
				return err
			}
			return then()
		})
	}

	wantIs(t, create(func() error { return io.ErrUnexpectedEOF }), io.ErrUnexpectedEOF)
	equal(t, names(t, h, s.path("backups")), nil)
	must(t, create(func() error { return nil }))

	_, err := h.Open(ctx, s.path("missing"))
	wantIs(t, err, fs.ErrNotExist)
	r, err := h.Open(ctx, path)
	must(t, err)
	back, err := io.ReadAll(r)
	must(t, errors.Join(err, r.Close()))
	equal(t, string(back) == string(data), true)

	// A stream that is cut must not pass for a whole one.
	r, err = h.Open(ctx, path)
	must(t, err)
	w.cut()
	_, err = io.ReadAll(r)
	wantIs(t, err, ErrLost)
	wantIs(t, create(func() error { w.cut(); return nil }), ErrLost)
	equal(t, s.read("backups/archive") == string(data), true)
}
