package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"

	"github.com/pkg/sftp"
)

// fileServer is a root sftp-server. sshd's own subsystem would run as the login user.
type fileServer struct {
	*sftp.Client
	session *session
}

func (l *link) startFileServer() (*fileServer, error) {
	// The umask keeps a new file private until it has its mode.
	s, err := l.startSession("077", "/usr/lib/openssh/sftp-server", "/usr/libexec/openssh/sftp-server", "/usr/lib/ssh/sftp-server", "/usr/libexec/sftp-server")
	if err != nil {
		return nil, err
	}
	client, err := sftp.NewClientPipe(s, s, sftp.UseFstat(true))
	if err != nil {
		return nil, l.lost(err)
	}
	return &fileServer{client, s}, nil
}

func (s *fileServer) alive() bool { return s.session.alive() }

// withFiles runs work, which cannot be cancelled, and waits for it until ctx ends.
func withFiles[T any](ctx context.Context, h *Host, verb, path string, work func(*fileServer) (T, error)) (T, error) {
	var none T
	l, err := h.connected(ctx)
	if err != nil {
		return none, err
	}
	server, err := l.files.get(l.startFileServer).wait(ctx)
	if err != nil {
		return none, err
	}
	result, err := begin(func() (T, error) { return work(server) }).wait(ctx)
	if err == nil {
		return result, nil
	}
	if ctx.Err() != nil {
		return none, ctx.Err()
	}
	if status, ok := errors.AsType[*sftp.StatusError](err); ok && status.FxCode() == sftp.ErrSSHFxFailure {
		// The protocol has one code for all of these.
		err = fmt.Errorf("%w (the disk may be full or read-only, or the path a folder)", err)
	} else if !isAboutFile(err) && (errors.Is(err, sftp.ErrSSHFxConnectionLost) || isHangUp(err) || !server.alive() || !l.alive()) {
		return none, l.broken(ctx, errors.New("sftp-server ended"))
	}
	return none, &fs.PathError{Op: verb, Path: path, Err: err}
}

func isAboutFile(err error) bool {
	for _, known := range []error{fs.ErrNotExist, fs.ErrPermission, syscall.EISDIR, errTooMuch, errAbandoned} {
		if errors.Is(err, known) {
			return true
		}
	}
	return false
}

// closeLater saves the round trip of a close that has nothing to report.
func closeLater(f io.Closer) {
	go func() { _ = f.Close() }()
}
