package machine

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// ErrLocked means that someone else holds a lock.
var ErrLocked = errors.New("locked")

// TryLock takes the lock at path, or returns ErrLocked. Closing the file, or dying, releases it.
func TryLock(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = ErrLocked
		}
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// WithLock waits for the lock at path and holds it while do runs.
func WithLock(ctx context.Context, path string, do func() error) error {
	var file *os.File
	err := Poll(ctx, "the lock "+path, func() (_ bool, err error) {
		if file, err = TryLock(path); errors.Is(err, ErrLocked) {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		return err
	}
	return errors.Join(do(), file.Close())
}
