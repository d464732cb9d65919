package packages

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // the scripts
	"encoding/base64"
	"fmt"
	"strings"

	"kedge/plan"
	"kedge/remote"
	"kedge/spec"
)

const (
	releases = plan.StateDir + "/releases"
	// runtimeFolder keeps the former containerd during a node's turn.
	runtimeFolder = plan.StateDir + "/containerd-package"
	sourceList    = "/etc/apt/sources.list.d/kubernetes.list"
	pinFile       = "/etc/apt/preferences.d/kubernetes"
	keyrings      = "/etc/apt/keyrings/"
	armouredKey   = "kubernetes.asc" // apt tells a key's form by its name
	binaryKey     = "kubernetes.gpg"
)

var (
	//go:embed repository.sh
	repositoryScript string
	//go:embed install.sh
	installScript string
)

// versioned are the packages that carry Kubernetes' own version.
func versioned() []string { return []string{"kubeadm", "kubelet", "kubectl"} }

// tools come from the same repository, at its newest version.
func tools() []string { return []string{"cri-tools", "kubernetes-cni"} }

func runtimes() []string { return []string{"containerd", "containerd.io"} }

// Release is one version of Kubernetes and where to get it.
type Release struct {
	Version    spec.Version
	Repository spec.Repository
	Proxy      spec.HTTPProxy
}

// Kubeadm is the path of this release's kubeadm once it is fetched, installed or not.
func (r Release) Kubeadm() string { return r.folder() + "/kubeadm" }

// Replace is the command that installs the fetched packages over the present ones.
func (r Release) Replace() []string { return remote.Script(installScript, "replace", r.folder()) }

// Revert is the command that undoes Replace, however far that got.
func (r Release) Revert() []string { return remote.Script(installScript, "revert", r.folder()) }

// Packages names what hosts take from the repository.
func (r Release) Packages() []string { return append(r.exactly(versioned()...), tools()...) }

// URL is the repository of the release's minor.
func (r Release) URL() string {
	return strings.TrimSuffix(r.Repository.URLFor(r.Version), "/") + "/"
}

func (r Release) folder() string { return releases + "/" + r.Version.String() }

func (r Release) keyFile() string {
	if key := r.Repository.KeyData; len(key) > 0 && !bytes.Contains(key, []byte(armourHead)) {
		return binaryKey
	}
	return armouredKey
}

func (r Release) repository(args ...string) (command, env []string) {
	return remote.Script(repositoryScript, append([]string{r.URL(), r.keyFile()}, args...)...),
		[]string{"KEY=" + base64.StdEncoding.EncodeToString(r.Repository.KeyData), "PROXY=" + string(proxyConfig(r.Proxy, []string{r.URL()}).Data)}
}

// aptFiles leave apt ready for an operator who goes on by hand. The pin stays
// under 1000, so that it never downgrades what such an operator has upgraded.
func (r Release) aptFiles() []remote.File {
	source := fmt.Sprintf("deb [signed-by=%s] %s /\n", keyrings+r.keyFile(), r.URL())
	pin := fmt.Sprintf("Package: %s\nPin: version %s-*\nPin-Priority: 999\n", strings.Join(versioned(), " "), r.Version)
	return []remote.File{{Path: sourceList, Data: []byte(source), Mode: 0o644}, {Path: pinFile, Data: []byte(pin), Mode: 0o644}}
}

// digestOfKey shortens a key, which is only ever compared, and leaves other files as they are.
func digestOfKey(path string, data []byte) string {
	if strings.HasPrefix(path, keyrings) {
		return fmt.Sprintf("%x", sha256.Sum256(data))
	}
	return string(data)
}
