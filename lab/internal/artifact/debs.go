package artifact

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"

	"kedge/lab/internal/machine"
)

var (
	//go:embed files/kubelet.service
	kubeletUnit string
	//go:embed files/kubelet.postinst
	kubeletPostinst string
	//go:embed files/10-kubeadm.conf
	kubeadmDropIn string
)

// PackageRevision follows the version of every package in the Kubernetes repositories.
const PackageRevision = "-1.1"

// deb describes a Debian package.
type deb struct {
	name, version, depends string
	replaces               string            // packages that it provides, and conflicts with
	programs               map[string]string // path in the package: path in the cache
	files                  map[string]string // path in the package: text
}

// debs returns a release's own packages, with the files and dependencies of those on pkgs.k8s.io.
func (r release) debs() []deb {
	program := func(name string) map[string]string {
		return map[string]string{"usr/bin/" + name: filepath.Join(r.dir, name)}
	}
	kubeadmDepends, kubeletDepends := "", "iptables, kubernetes-cni, mount, util-linux"
	if minor := Minor(r.version); minor < "1.32" {
		kubeadmDepends = "cri-tools (>= " + minor + ".0)"
		kubeletDepends += ", conntrack" // these minors' preflight fails without it
	}
	return []deb{
		{name: "kubectl", version: r.version, programs: program("kubectl")},
		{name: "kubeadm", version: r.version, depends: kubeadmDepends, programs: program("kubeadm"), files: map[string]string{
			"usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf": kubeadmDropIn,
		}},
		{name: "kubelet", version: r.version, depends: kubeletDepends, programs: program("kubelet"), files: map[string]string{
			"usr/lib/systemd/system/kubelet.service": kubeletUnit,
			"etc/default/kubelet":                    "KUBELET_EXTRA_ARGS=\n",
			"etc/kubernetes/manifests/.kubelet-keep": "",
			"var/lib/kubelet/.kubelet-keep":          "",
			"DEBIAN/conffiles":                       "/etc/default/kubelet\n",
			"DEBIAN/postinst":                        kubeletPostinst,
		}},
	}
}

// toolDebs returns the packages that a minor's repository holds beside its releases.
func (s Store) toolDebs(ctx context.Context, minor string) ([]deb, error) {
	plugins, err := s.compile(ctx, cniPlugins())
	if err != nil {
		return nil, err
	}
	cni := deb{name: "kubernetes-cni", version: cniPluginsVersion, programs: map[string]string{}}
	for _, plugin := range cniPlugins().packages {
		cni.programs["opt/cni/bin/"+path.Base(plugin)] = filepath.Join(plugins, path.Base(plugin))
	}
	clients, err := s.compile(ctx, clientPrograms())
	crictl := map[string]string{"usr/bin/crictl": filepath.Join(clients, "crictl")}
	return []deb{cni, {name: "cri-tools", version: minor + ".0", programs: crictl}}, err
}

// pack returns the path of a package's file.
func (s Store) pack(ctx context.Context, d deb) (string, error) {
	control := fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: %s\nMaintainer: kedge lab\nDescription: %[1]s for the lab\n",
		d.name, d.version+PackageRevision, runtime.GOARCH)
	if d.depends != "" {
		control += "Depends: " + d.depends + "\n"
	}
	if d.replaces != "" {
		control += fmt.Sprintf("Provides: %s\nConflicts: %[1]s\nReplaces: %[1]s\n", d.replaces)
	}
	file := fmt.Sprintf("%s_%s_%s.deb", d.name, d.version+PackageRevision, runtime.GOARCH)
	dir, err := s.ensure(ctx, "deb-"+d.name+"-"+d.version, []any{control, d.programs, d.files}, func(dir string) error {
		tree := filepath.Join(dir, "tree")
		if err := d.layOut(ctx, tree, control); err != nil {
			return err
		}
		if err := machine.Run(ctx, "dpkg-deb", "--root-owner-group", "-Zzstd", "-z1", "--build", tree, filepath.Join(dir, file)); err != nil {
			return err
		}
		return os.RemoveAll(tree)
	})
	return filepath.Join(dir, file), err
}

func (d deb) layOut(ctx context.Context, tree, control string) error {
	for _, files := range []map[string]string{d.files, {"DEBIAN/control": control}} {
		if err := machine.WriteFiles(tree, files); err != nil {
			return err
		}
	}
	if postinst := filepath.Join(tree, "DEBIAN/postinst"); machine.Exists(postinst) {
		if err := os.Chmod(postinst, 0o755); err != nil {
			return err
		}
	}
	return installPrograms(ctx, tree, d.programs)
}

// repository returns the apt repository of one minor, holding the given releases of it.
func (s Store) repository(ctx context.Context, minor string, releases []release, key signingKey) (string, error) {
	debs, err := s.toolDebs(ctx, minor)
	if err != nil {
		return "", err
	}
	for _, r := range releases {
		debs = append(debs, r.debs()...)
	}
	return s.publish(ctx, "repository-"+minor, debs, key)
}

// publish returns a signed repository of the packages.
func (s Store) publish(ctx context.Context, name string, debs []deb, key signingKey) (string, error) {
	var files []string
	for _, d := range debs {
		file, err := s.pack(ctx, d)
		if err != nil {
			return "", err
		}
		files = append(files, file)
	}
	return s.ensure(ctx, name, []any{files, key.public}, func(dir string) error {
		for _, file := range files {
			if err := os.Link(file, filepath.Join(dir, filepath.Base(file))); err != nil {
				return err
			}
		}
		return indexRepository(ctx, dir, key)
	})
}
