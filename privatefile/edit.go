package privatefile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Edit replaces a file, which may be missing or a link, with what edit makes of it.
// It holds the lock that kubectl takes, so that neither loses the other's change.
func Edit(path string, edit func([]byte) ([]byte, error)) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	lock, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_EXCL, 0)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("another program is writing it, or has left %s.lock behind", path)
	} else if err != nil {
		return err
	}
	defer func() { _, _ = lock.Close(), os.Remove(lock.Name()) }()

	var data []byte
	if _, err := os.Lstat(path); err == nil {
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			return errors.New("it is not a regular file")
		}
		if data, err = os.ReadFile(path); err != nil {
			return err
		}
	}
	if data, err = edit(data); err != nil {
		return err
	}
	return Replace(path, func(out io.Writer) error {
		_, err := out.Write(data)
		return err
	})
}
