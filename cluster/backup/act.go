package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"kedge/agent/kubeadm"
	"kedge/agent/kubelet"
	"kedge/agent/packages"
	"kedge/plan"
	"kedge/remote"
	"kedge/spec"
)

type take struct {
	Contents
	Path string
}

func (t take) Do(ctx context.Context, env plan.Env) error {
	t.Nodes = slices.Clone(t.Nodes)
	files := make([][]byte, len(t.Nodes))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for i := range t.Nodes {
		group.Go(func() (err error) {
			files[i], err = gather(groupCtx, env.Peer(t.Nodes[i].Name), &t.Nodes[i])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if _, err := env.Host.Run(ctx, "install", "-d", "-m", "700", Dir); err != nil {
		return err
	}
	if err := env.Host.Create(ctx, t.Path, 0o600, func(out io.Writer) error { return t.write(ctx, env, out, files) }); err != nil {
		return err
	}
	return prune(ctx, env.Host, path.Base(t.Path))
}

// gather fills in a node's packages, and returns its files as a tar stream.
func gather(ctx context.Context, host *remote.Host, node *Node) ([]byte, error) {
	installed, err := packages.Observe(ctx, host, spec.Repository{}, nil)
	if err != nil {
		return nil, err
	}
	node.Packages = map[string]string{}
	for name, found := range installed.Installed {
		node.Packages[name] = found.Version
	}
	paths := append(kubelet.Files(), kubeadm.PatchDir)
	if node.ControlPlane {
		manifests, err := kubeadm.ReadManifests(ctx, host, kubeadm.ManifestDir)
		if err != nil {
			return nil, err
		}
		paths = slices.DeleteFunc(append(paths, filesRead(manifests)...), func(p string) bool { return strings.HasPrefix(p, kubeadm.Dir+"/") })
		paths = append(paths, kubeadm.Dir)
	}
	return host.Exec(ctx, remote.Command{Secret: true, Args: remote.Script(packScript, paths...)})
}

// A file that is not there is left out. One that cannot be read fails the backup.
const packScript = `# Write the files that exist as a tar stream.
for file; do [ ! -e "$file" ] || printf '%s\0' "${file#/}"; done |
	tar -c -C / --dereference --hard-dereference --exclude=etc/kubernetes/tmp --exclude='*.log' --null -T -`

var namesInput = regexp.MustCompile(`(file|config|-key|-certificate|-authority)$`)

// filesRead are the host's files that the components' flags name, such as the keys for encryption at rest.
func filesRead(manifests map[string]kubeadm.Manifest) (paths []string) {
	for _, manifest := range manifests {
		for _, flag := range manifest.Flags() {
			name, value, _ := strings.Cut(flag, "=")
			if namesInput.MatchString(name) {
				paths = append(paths, manifest.HostPath(value)...)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (t take) write(ctx context.Context, env plan.Env, out io.Writer, files [][]byte) error {
	compressed, err := gzip.NewWriterLevel(out, gzip.BestSpeed)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(compressed)
	open := func(name string, size int64) (io.Writer, error) {
		return archive, archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: time.Now()})
	}
	contents, err := json.MarshalIndent(t.Contents, "", "  ")
	if err != nil {
		return err
	}
	if _, err := open("contents.json", int64(len(contents))); err != nil {
		return err
	}
	if _, err := archive.Write(contents); err != nil {
		return err
	}
	for i, node := range t.Nodes {
		if err := nest(archive, "hosts/"+node.Name, files[i]); err != nil {
			return err
		}
	}
	etcd, err := env.Etcd(ctx)
	if err != nil {
		return err
	}
	if err := etcd.Snapshot(ctx, t.Nodes[0].Name, func(size int64) (io.Writer, error) { return open("etcd.db", size) }); err != nil {
		return err
	}
	return errors.Join(archive.Close(), compressed.Close())
}

// nest copies a tar stream's members into the archive, under a folder.
func nest(archive *tar.Writer, folder string, stream []byte) error {
	members := tar.NewReader(bytes.NewReader(stream))
	for {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		header.Name, header.Format = folder+path.Clean("/"+header.Name), tar.FormatPAX
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(archive, members); err != nil {
			return err
		}
	}
}

// prune runs only as an archive is taken, which is never while an upgrade is open.
func prune(ctx context.Context, host *remote.Host, newest string) error {
	entries, err := host.List(ctx, Dir)
	if err != nil {
		return err
	}
	older := slices.DeleteFunc(entries, func(entry fs.FileInfo) bool {
		ours, _ := path.Match("*-before-*.tar.gz", entry.Name())
		return !ours || entry.Name() == newest
	})
	slices.SortFunc(older, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var doomed []string
	for _, entry := range older[min(kept-1, len(older)):] {
		doomed = append(doomed, path.Join(Dir, entry.Name()))
	}
	return host.Remove(ctx, doomed...)
}
