package artifact

import (
	"context"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"kedge/lab/internal/machine"
)

// sources holds the lab's own programs, and in _mains those that import modules which kedge does not require.
//
//go:embed programs/*/main.go _mains/*/main.go
var sources embed.FS

const (
	cniPluginsVersion = "1.6.2"
	cniPluginsModule  = "github.com/containernetworking/plugins"
	flannelModule     = "github.com/flannel-io/flannel"
	flannelVersion    = "v0.28.9"
)

// goModule is a throwaway module that yields static programs.
type goModule struct {
	name     string
	requires []string // "module version"
	mains    []string // folders of sources
	packages []string // other packages to build
	prepare  func(ctx context.Context, dir string) error
}

func ownProgram(name string) goModule {
	return goModule{name: name, mains: []string{"programs/" + name}}
}

// clientPrograms share a module so that client-go and gRPC, most of the work, are compiled once.
func clientPrograms() goModule {
	return goModule{
		name:     "coredns-crictl-flannel",
		requires: []string{"github.com/coredns/coredns v1.13.2", "sigs.k8s.io/cri-tools v1.34.0", flannelModule + " " + flannelVersion},
		mains:    []string{"_mains/coredns"},
		packages: []string{"sigs.k8s.io/cri-tools/cmd/crictl", "./flanneld", flannelModule + "/cmd/install_conf"},
		prepare:  writeFlanneld,
	}
}

// writeFlanneld copies flanneld's main package without two backends: udp needs cgo, and tencentvpc a cloud SDK.
func writeFlanneld(ctx context.Context, dir string) error {
	upstream, err := goTool(ctx, dir, "list", "-mod=mod", "-f", "{{.Dir}}", flannelModule+"/pkg/version")
	if err != nil {
		return err
	}
	source, err := os.ReadFile(filepath.Join(strings.TrimSpace(upstream), "../../main.go"))
	if err != nil {
		return err
	}
	unwanted := regexp.MustCompile(`_ ".*/backend/(udp|tencentvpc)"`)
	return machine.WriteFiles(dir, map[string]string{"flanneld/main.go": unwanted.ReplaceAllString(string(source), "")})
}

func cniPlugins() goModule {
	module := goModule{name: "cni-plugins", requires: []string{cniPluginsModule + " v" + cniPluginsVersion}}
	for _, plugin := range []string{"main/bridge", "main/loopback", "ipam/host-local", "meta/portmap"} {
		module.packages = append(module.packages, cniPluginsModule+"/plugins/"+plugin)
	}
	return module
}

// flannelPlugin is flannel's CNI plugin as it last stood among the standard ones.
func flannelPlugin() goModule {
	return goModule{
		name:     "flannel-plugin",
		requires: []string{cniPluginsModule + " v0.9.1"},
		packages: []string{cniPluginsModule + "/plugins/meta/flannel"},
	}
}

// etcd returns the one build that stands for every tag of a minor.
func etcd(tag string) (goModule, error) {
	version, ok := map[string]string{"3.5": "v3.5.30", "3.6": "v3.6.17", "3.7": "v3.7.4"}[Minor(tag)]
	if !ok {
		return goModule{}, fmt.Errorf("the lab has no build of etcd for the tag %s", tag)
	}
	return goModule{name: "etcd-" + version, requires: []string{"go.etcd.io/etcd/server/v3 " + version}, mains: []string{"_mains/etcd"}}, nil
}

// compile returns the folder that holds a module's programs.
func (s Store) compile(ctx context.Context, module goModule) (string, error) {
	files := map[string]string{"go.mod": "module programs\ngo 1.26.0\n"}
	for _, requirement := range module.requires {
		files["go.mod"] += "require " + requirement + "\n"
	}
	packages := module.packages
	for _, folder := range module.mains {
		source, err := sources.ReadFile(folder + "/main.go")
		if err != nil {
			return "", err
		}
		files[path.Base(folder)+"/main.go"] = string(source)
		packages = append(packages, "./"+path.Base(folder))
	}
	dir, err := s.ensure(ctx, module.name, []any{files, packages}, func(dir string) error {
		if err := machine.WriteFiles(dir, files); err != nil {
			return err
		}
		if module.prepare != nil {
			if err := module.prepare(ctx, dir); err != nil {
				return err
			}
		}
		_, err := goTool(ctx, dir, append([]string{"build", "-mod=mod", "-buildvcs=false", "-ldflags=-s -w", "-o", "bin/"}, packages...)...)
		return err
	})
	return filepath.Join(dir, "bin"), err
}

func goTool(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	return machine.Output(cmd)
}
