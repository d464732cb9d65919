package artifact

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"kedge/lab/internal/machine"
)

const (
	upstreamReleases   = "https://dl.k8s.io/release"
	kubernetesPrograms = "kubeadm kubelet kubectl kube-apiserver kube-controller-manager kube-scheduler kube-proxy"
)

// release is one version of Kubernetes.
type release struct {
	version string
	dir     string   // holds its programs
	images  []string // as its kubeadm names them
}

// Minor returns "1.32" for "1.32.3".
func Minor(version string) string {
	major, rest, _ := strings.Cut(version, ".")
	minor, _, _ := strings.Cut(rest, ".")
	return major + "." + minor
}

func (s Store) release(ctx context.Context, version string) (release, error) {
	dir, err := s.ensure(ctx, "kubernetes-"+version, kubernetesPrograms, func(dir string) error {
		if err := fetchPrograms(ctx, version, dir); err != nil {
			return err
		}
		images, err := machine.Output(exec.CommandContext(ctx, filepath.Join(dir, "kubeadm"), "config", "images", "list", "--kubernetes-version", version))
		if err != nil {
			return err
		}
		return machine.WriteFiles(dir, map[string]string{"images": images})
	})
	if err != nil {
		return release{}, err
	}
	images, err := os.ReadFile(filepath.Join(dir, "images"))
	return release{version, dir, strings.Fields(string(images))}, err
}

func fetchPrograms(ctx context.Context, version, dir string) error {
	if _, err := exec.LookPath("micromamba"); err == nil {
		return fetchFromConda(ctx, dir, strings.Fields(kubernetesPrograms), "kubernetes-server=="+version, "kubernetes-node=="+version, "kubernetes-client=="+version)
	}
	return fetchFromUpstream(ctx, upstreamReleases, version, dir)
}

// fetchFromConda leaves in dir just those programs of the packages.
func fetchFromConda(ctx context.Context, dir string, programs []string, packages ...string) error {
	prefix := filepath.Join(dir, "conda")
	args := []string{"create", "--quiet", "--yes", "--no-deps", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
	if err := machine.Run(ctx, "micromamba", append(args, packages...)...); err != nil {
		return err
	}
	for _, name := range programs {
		if err := os.Rename(filepath.Join(prefix, "bin", name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return os.RemoveAll(prefix)
}

func fetchFromUpstream(ctx context.Context, releases, version, dir string) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, name := range strings.Fields(kubernetesPrograms) {
		url := fmt.Sprintf("%s/v%s/bin/linux/%s/%s", releases, version, runtime.GOARCH, name)
		group.Go(func() error { return downloadProgram(ctx, url, filepath.Join(dir, name)) })
	}
	return group.Wait()
}

// downloadProgram saves url at path, and checks it against url.sha256.
func downloadProgram(ctx context.Context, url, path string) error {
	var published strings.Builder
	if err := download(ctx, url+".sha256", &published); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := errors.Join(download(ctx, url, io.MultiWriter(file, hash)), file.Close()); err != nil {
		return err
	}
	if got, want := fmt.Sprintf("%x", hash.Sum(nil)), strings.TrimSpace(published.String()); got != want {
		return fmt.Errorf("%s has the checksum %s, but %s is published", url, got, want)
	}
	return nil
}

func download(ctx context.Context, url string, to io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	_, err = io.Copy(to, response.Body)
	return err
}

// ProgramDirs returns the folders that hold a version's programs and its etcd, building what is not cached.
func (s Store) ProgramDirs(ctx context.Context, version string) ([]string, error) {
	r, err := s.release(ctx, version)
	if err != nil {
		return nil, err
	}
	dirs := []string{r.dir}
	for _, image := range r.images {
		if ref := parseReference(image); ref.repository == "etcd" {
			module, err := etcd(ref.tag)
			if err != nil {
				return nil, err
			}
			bin, err := s.compile(ctx, module)
			return append(dirs, bin), err
		}
	}
	return dirs, nil
}
