package artifact

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// upstream serves 1.32.3 as dl.k8s.io does. Each program's content is its name, but for the corrupt one.
func upstream(t *testing.T, corrupt string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		folder, file := path.Split(r.URL.Path)
		name, isChecksum := strings.CutSuffix(file, ".sha256")
		switch {
		case folder != "/v1.32.3/bin/linux/"+runtime.GOARCH+"/":
			http.NotFound(w, r)
		case isChecksum:
			_, _ = fmt.Fprintf(w, "%x\n", sha256.Sum256([]byte(name)))
		case name == corrupt:
			_, _ = fmt.Fprint(w, "something else")
		default:
			_, _ = fmt.Fprint(w, name)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestFetchFromUpstreamSavesEveryProgram(t *testing.T) {
	dir := t.TempDir()
	if err := fetchFromUpstream(t.Context(), upstream(t, ""), "1.32.3", dir); err != nil {
		t.Fatal(err)
	}
	for _, name := range strings.Fields(kubernetesPrograms) {
		file := filepath.Join(dir, name)
		if content, err := os.ReadFile(file); string(content) != name {
			t.Fatalf("%s holds %q (%v)", name, content, err)
		}
		if info, err := os.Stat(file); err != nil || info.Mode()&0o100 == 0 {
			t.Errorf("%s is not executable (%v)", name, err)
		}
	}
}

func TestFetchFromUpstreamFails(t *testing.T) {
	for name, test := range map[string]struct{ version, corrupt, want string }{
		"wrong checksum":  {"1.32.3", "kubelet", "kubelet has the checksum"},
		"unknown version": {"1.32.99", "", "404"},
	} {
		t.Run(name, func(t *testing.T) {
			err := fetchFromUpstream(t.Context(), upstream(t, test.corrupt), test.version, t.TempDir())
			if err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want an error with %q", err, test.want)
			}
		})
	}
}
