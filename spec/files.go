package spec

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/mitchellh/go-homedir"
)

// readAtMost reads one byte past the limit, so that the caller can tell a file that is too large.
func readAtMost(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, int64(limit)+1))
}

// localPath is the absolute form of the path that v gives, or "" if it gives none.
func (r *reader) localPath(v *value) string {
	if v.kind != scalar || !v.isSound() {
		return ""
	}
	if v.text == "" || hasControl(v.text) { // not shown: it may be a pasted key
		r.refuse(v, "expected a path, found text that is empty or not one line", "put the text in a file and give its path")
		return ""
	}
	path, err := homedir.Expand(v.text)
	if err != nil {
		r.refuse(v, err.Error(), "start the path with ~/ or write it out")
		return ""
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(r.dir, path)
}

// baseDir moves the start of all other paths.
func (r *reader) baseDir(v *value, dir *string) {
	if v.kind != scalar {
		return
	}
	*dir = r.existingPath(v)
	r.dir = cmp.Or(*dir, r.dir)
}

// localFile reads the file that v names. It reports false if there is none to use.
func (r *reader) localFile(v *value) (path string, data []byte, ok bool) {
	if path = r.localPath(v); path == "" {
		return "", nil, false
	}
	data, ok = r.readFile(v, path)
	return path, data, ok
}

func (r *reader) readFile(v *value, path string) ([]byte, bool) {
	data, err := readAtMost(path, maxNamedMiB<<20-r.namedBytes)
	r.namedBytes += len(data)
	switch {
	case err != nil:
		r.refuseUnreadable(v, err)
	case r.namedBytes > maxNamedMiB<<20:
		r.refuse(v, fmt.Sprintf("the files named so far hold more than %d MiB", maxNamedMiB), "ship large files as packages or images")
	default:
		return data, true
	}
	return nil, false
}

func (r *reader) refuseUnreadable(v *value, err error) {
	r.refuse(v, err.Error(), "check the path; a relative one starts at the cluster file's folder")
}
