package spec

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

const (
	header  = "name: prod\nkubernetes: 1.32.3\n"
	minimal = header + "controlPlane: {hosts: [cp1]}\n"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func contentOf(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

// write puts a cluster file in a new folder, with other files given as name, content, name, content.
func write(t *testing.T, text string, others ...string) string {
	t.Helper()
	dir := t.TempDir()
	files := append([]string{"kedge.yaml", text}, others...)
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, []byte(files[i+1]), 0o600))
	}
	return filepath.Join(dir, "kedge.yaml")
}

func load(t *testing.T, text string, others ...string) Cluster {
	t.Helper()
	cluster, err := Load(write(t, text, others...))
	check(t, err)
	return cluster
}

func findings(t *testing.T, text string, others ...string) Errors {
	t.Helper()
	_, err := Load(write(t, text, others...))
	var found Errors
	if err != nil && !errors.As(err, &found) {
		t.Fatalf("not an Errors: %v", err)
	}
	return found
}

// onlyFinding wants one mistake to give one message.
func onlyFinding(t *testing.T, found Errors, field, words string) {
	t.Helper()
	if len(found) != 1 || found[0].Field != field || !strings.Contains(found[0].Cause+"; "+found[0].Remedy, words) {
		t.Errorf("want one finding at %q that says %q, got %d:\n%v", field, words, len(found), found)
	}
}
