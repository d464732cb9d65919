package artifact

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"kedge/lab/internal/machine"
)

const (
	// DockerPath is where the site keeps the repository of containerd.io.
	DockerPath = "/docker/"
	// Containerd2 is the newer containerd.io there. The older is the release that the hosts' own suite has.
	Containerd2 = "2.2.10"

	// Docker's stock config has no version, and turns the CRI off.
	dockerConfig = "# As Docker ships it.\ndisabled_plugins = [\"cri\"]\n\n#root = \"/var/lib/containerd\"\n"
	// Like Docker's, the package restarts its service when it is upgraded.
	dockerPostinst = "#!/bin/sh\nsystemctl daemon-reload\nsystemctl enable containerd\nsystemctl restart containerd || true\n"
)

func containerd2() goModule {
	const module = "github.com/containerd/containerd/v2"
	return goModule{
		name:     "containerd-" + Containerd2,
		requires: []string{module + " v" + Containerd2},
		packages: []string{module + "/cmd/containerd", module + "/cmd/containerd-shim-runc-v2"},
	}
}

// dockerRepository returns a repository of containerd.io, laid out as Docker's package is: with runc inside.
func (s Store) dockerRepository(ctx context.Context, mirror string) (string, error) {
	own, version, err := s.suiteRuntime(ctx, mirror)
	if err != nil {
		return "", err
	}
	built, err := s.compile(ctx, containerd2())
	if err != nil {
		return "", err
	}
	units, _ := filepath.Glob(filepath.Join(own, "lib/systemd/system/containerd.service"))
	merged, _ := filepath.Glob(filepath.Join(own, "usr/lib/systemd/system/containerd.service"))
	runc, _ := filepath.Glob(filepath.Join(own, "usr/*bin/runc"))
	if units = append(units, merged...); len(units) == 0 || len(runc) == 0 {
		return "", fmt.Errorf("%s lacks runc or containerd's unit", own)
	}
	unit, err := os.ReadFile(units[0])
	if err != nil {
		return "", err
	}
	release := func(version, bin string) deb {
		return deb{
			name: "containerd.io", version: version, depends: "libseccomp2", replaces: "containerd, runc",
			programs: map[string]string{
				"usr/bin/containerd": filepath.Join(bin, "containerd"), "usr/bin/runc": runc[0],
				"usr/bin/containerd-shim-runc-v2": filepath.Join(bin, "containerd-shim-runc-v2"),
			},
			files: map[string]string{
				"usr/lib/systemd/system/containerd.service": string(unit),
				"etc/containerd/config.toml":                dockerConfig + "# " + version + "\n", // a changed conffile is what makes dpkg ask
				"DEBIAN/conffiles":                          "/etc/containerd/config.toml\n",
				"DEBIAN/postinst":                           dockerPostinst,
			},
		}
	}
	key, err := s.signingKey(ctx, "debian")
	if err != nil {
		return "", err
	}
	return s.publish(ctx, "repository-docker", []deb{release(version, filepath.Join(own, "usr/bin")), release(Containerd2, built)}, key)
}

// suiteRuntime unpacks a mirror's containerd and runc, and gives containerd's release.
func (s Store) suiteRuntime(ctx context.Context, mirror string) (dir, version string, err error) {
	containerd, _ := filepath.Glob(filepath.Join(mirror, "containerd_*.deb"))
	runc, _ := filepath.Glob(filepath.Join(mirror, "runc_*.deb"))
	if len(containerd) != 1 || len(runc) != 1 {
		return "", "", fmt.Errorf("%s lacks containerd or runc", mirror)
	}
	version, _, _ = strings.Cut(strings.TrimPrefix(filepath.Base(containerd[0]), "containerd_"), "~")
	dir, err = s.ensure(ctx, "runtime-"+version, []string{filepath.Base(containerd[0]), filepath.Base(runc[0])}, func(dir string) error {
		if err := machine.Run(ctx, "dpkg-deb", "--extract", containerd[0], dir); err != nil {
			return err
		}
		return machine.Run(ctx, "dpkg-deb", "--extract", runc[0], dir)
	})
	return dir, version, err
}
