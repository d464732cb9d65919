package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/pkg/sftp"
	"golang.org/x/sync/errgroup"
)

// maxOpenFiles stays well under sftp-server's limit of descriptors.
const maxOpenFiles = 64

// File is a regular file on a host.
type File struct {
	Path     string
	Data     []byte
	Mode     fs.FileMode
	UID, GID int
}

// ReadFile returns a file's content. The error for a missing one is fs.ErrNotExist.
func (h *Host) ReadFile(ctx context.Context, path string) ([]byte, error) {
	file, err := h.readFile(ctx, path)
	return file.Data, err
}

// ReadFiles reads files at once, following links. Missing ones are left out.
func (h *Host) ReadFiles(ctx context.Context, paths ...string) (map[string]File, error) {
	read := make([]File, len(paths))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxOpenFiles)
	for i, path := range paths {
		group.Go(func() (err error) {
			if read[i], err = h.readFile(ctx, path); errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	files := map[string]File{}
	for _, file := range read {
		if file.Path != "" {
			files[file.Path] = file
		}
	}
	return files, nil
}

func (h *Host) readFile(ctx context.Context, path string) (File, error) {
	return withFiles(ctx, h, "read", path, func(server *fileServer) (File, error) { return server.read(path) })
}

// read takes two round trips for most files: it learns the size while it opens,
// and checks while it reads that the size was the open file's.
func (s *fileServer) read(path string) (File, error) {
	expected := begin(func() (fs.FileInfo, error) { return s.Stat(path) })
	f, err := s.Open(path)
	if err != nil {
		return File{}, err
	}
	defer closeLater(f)
	actual := begin(f.Stat)

	var data []byte
	if <-expected.done; expected.err == nil && expected.value.Size() <= maxOutput {
		data = make([]byte, expected.value.Size())
		n, _ := f.ReadAt(data, 0) // a failure shows as a short read, and comes again below
		data = data[:n]
	}
	if <-actual.done; actual.err != nil {
		return File{}, actual.err
	}
	info := actual.value
	switch {
	case info.IsDir():
		return File{}, syscall.EISDIR
	case info.Size() > maxOutput:
		return File{}, errTooMuch
	case info.Size() == 0 || info.Size() != int64(len(data)): // as in /proc and /sys
		var whole boundedBuffer
		if _, err := f.WriteTo(&whole); err != nil {
			return File{}, err
		}
		data = append([]byte{}, whole.data.Bytes()...)
	}
	file := File{Path: path, Data: data, Mode: info.Mode() &^ fs.ModeType}
	if owner, ok := info.Sys().(*sftp.FileStat); ok {
		file.UID, file.GID = int(owner.UID), int(owner.GID)
	}
	return file, nil
}

type boundedBuffer struct{ data bytes.Buffer }

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if b.data.Len()+len(data) > maxOutput {
		return 0, errTooMuch
	}
	return b.data.Write(data)
}

// List returns a folder's entries by name, without following links. A missing folder is empty.
func (h *Host) List(ctx context.Context, dir string) ([]fs.FileInfo, error) {
	entries, err := withFiles(ctx, h, "list", dir, func(server *fileServer) ([]fs.FileInfo, error) { return server.ReadDir(dir) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

// Open streams a file of any size, until ctx ends.
func (h *Host) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	r, w := io.Pipe()
	opened := make(chan struct{})
	copying := begin(func() (int64, error) {
		n, err := withFiles(ctx, h, "read", path, func(server *fileServer) (int64, error) {
			f, err := server.Open(path)
			if err != nil {
				return 0, err
			}
			defer closeLater(f)
			close(opened)
			return f.WriteTo(w)
		})
		w.CloseWithError(err)
		return n, err
	})
	select {
	case <-opened:
	case <-copying.done:
		if copying.err != nil {
			return nil, copying.err
		}
	}
	return r, nil
}
