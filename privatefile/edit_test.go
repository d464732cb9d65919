package privatefile

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
)

func TestEdit(t *testing.T) {
	t.Chdir(t.TempDir())
	add := func(data []byte) ([]byte, error) { return append(data, 'x'), nil }
	holds := func(path, want string) {
		t.Helper()
		data, _ := os.ReadFile(path)
		if info, err := os.Lstat(path); err != nil || info.Mode() != 0o600 || string(data) != want {
			t.Fatalf("%s holds %q: %v, %v", path, data, info, err)
		}
	}
	if err := errors.Join(Edit("kube/config", add), os.Chmod("kube/config", 0o644), os.Symlink("kube/config", "link"), Edit("link", add)); err != nil {
		t.Fatal(err)
	}
	holds("kube/config", "xx")

	if Edit("link", func([]byte) ([]byte, error) { return nil, errors.New("no") }) == nil || Edit("kube", add) == nil {
		t.Error("a failed edit, or a folder, gave no error")
	}
	if err := os.WriteFile("link.lock", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := Edit("link", add); err == nil || !strings.Contains(err.Error(), "link.lock") {
		t.Errorf("with kubectl's lock taken: %v", err)
	}
	holds("kube/config", "xx")
	if entries, _ := os.ReadDir("kube"); len(entries) != 1 {
		t.Errorf("left behind: %v", entries)
	}
}

func TestAFailedReplaceLeavesTheOldFileAndNothingElse(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("a", []byte("old"), 0o600), os.WriteFile(".a.partial-1", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	err := Replace("a", func(out io.Writer) error {
		_, _ = io.WriteString(out, "half")
		return io.ErrUnexpectedEOF
	})
	data, _ := os.ReadFile("a")
	if entries, _ := os.ReadDir("."); !errors.Is(err, io.ErrUnexpectedEOF) || string(data) != "old" || len(entries) != 1 {
		t.Errorf("%v, and %q among %v", err, data, entries)
	}
}
