package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/pkg/sftp"
	"golang.org/x/sync/errgroup"
)

var errAbandoned = errors.New("the file's writer failed")

// WriteFile replaces a file atomically and durably, through a symlink if the
// path is one. It makes missing parents with mode 0755. The content is never
// readable beyond Mode.
func (h *Host) WriteFile(ctx context.Context, file File) error {
	return h.replace(ctx, file, bytes.NewReader(file.Data))
}

// Create is WriteFile for content of any size, owned by root. If write fails,
// the old file stays.
func (h *Host) Create(ctx context.Context, path string, mode fs.FileMode, write func(io.Writer) error) error {
	r, w := io.Pipe()
	upload := begin(func() (struct{}, error) {
		err := h.replace(ctx, File{Path: path, Mode: mode}, r)
		r.CloseWithError(err)
		return struct{}{}, err
	})
	err := write(w)
	if err != nil {
		w.CloseWithError(errAbandoned) // not err itself, which may pass for the end of the content
	}
	_ = w.Close()
	<-upload.done
	return cmp.Or(err, upload.err)
}

func (h *Host) replace(ctx context.Context, file File, content io.Reader) error {
	if err := checkPath(file.Path); err != nil {
		return err
	}
	h.logf("write %q, mode %04o", file.Path, file.Mode.Perm())
	resolve := func(server *fileServer) (string, error) { return server.RealPath(file.Path) }
	target, err := withFiles(ctx, h, "write", file.Path, resolve)
	if errors.Is(err, fs.ErrNotExist) {
		// Through the shell, whose umask gives each folder its mode as it is made.
		if _, err := h.Run(ctx, "mkdir", "-p", "--", path.Dir(file.Path)); err != nil {
			return err
		}
		target, err = withFiles(ctx, h, "write", file.Path, resolve)
	}
	if err != nil {
		return err
	}
	_, err = withFiles(ctx, h, "write", file.Path, func(server *fileServer) (struct{}, error) {
		return struct{}{}, server.replace(ctx, target, file, content)
	})
	return err
}

func (s *fileServer) replace(ctx context.Context, target string, file File, content io.Reader) error {
	dir, name := path.Split(target)
	folder := begin(func() (*sftp.File, error) { return s.Open(dir) })
	defer func() {
		if <-folder.done; folder.err == nil {
			closeLater(folder.value)
		}
	}()

	// The kubelet and apt pass over names that start with a dot. The name is always
	// the same for a file, so that what a killed run left goes when it is resumed.
	temporary := fmt.Sprintf("%s.%.64s.kedge-%08x", dir, name, crc32.ChecksumIEEE([]byte(name)))
	create := func() (*sftp.File, error) { return s.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL) }
	f, err := create()
	if err != nil && s.Remove(temporary) == nil {
		f, err = create()
	}
	if err != nil {
		return err
	}
	defer closeLater(f)
	// A caller that has given up may have written something newer since.
	if err = cmp.Or(s.fill(f, file, content), ctx.Err()); err == nil {
		err = s.PosixRename(temporary, target)
	}
	if err != nil {
		_ = s.Remove(temporary)
		return err
	}
	if <-folder.done; folder.err != nil {
		return folder.err
	}
	return folder.value.Sync()
}

func (s *fileServer) fill(f *sftp.File, file File, content io.Reader) error {
	var group errgroup.Group
	group.Go(func() error {
		_, err := f.ReadFromWithConcurrency(content, 0)
		return err
	})
	group.Go(func() error {
		// In this order, since a change of owner clears the setuid bit.
		if err := s.Chown(f.Name(), file.UID, file.GID); err != nil {
			return err
		}
		return s.Chmod(f.Name(), file.Mode)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return f.Sync()
}

// Remove deletes files or whole folders. It does not mind missing ones, follow
// links, or enter another file system, such as a pod's volume.
func (h *Host) Remove(ctx context.Context, paths ...string) error {
	if len(paths) == 0 {
		return nil
	}
	args := []string{"rm", "-rf", "--one-file-system", "--"}
	for _, p := range paths {
		if err := checkPath(p); err != nil {
			return err
		}
		args = append(args, path.Clean(p)) // a final slash would follow a link
	}
	_, err := h.Run(ctx, args...)
	return err
}

func checkPath(p string) error {
	if !path.IsAbs(p) || path.Clean(p) == "/" || strings.Contains(p, "\x00") {
		return fmt.Errorf("%q is not an absolute path below /", p)
	}
	return nil
}
