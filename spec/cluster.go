// Package spec is the cluster file: its types, reading, validation and schema.
package spec

import (
	"io/fs"
	"net/netip"
	"time"
)

// Cluster is what the user wants. Load returns it valid, with paths made absolute and files read.
type Cluster struct {
	APIVersion   string              `json:"apiVersion,omitempty" choices:"kedge/v1"`
	Name         string              `json:"name"`
	Kubernetes   Version             `json:"kubernetes"`
	BaseDir      string              `json:"baseDir,omitempty"`  // after Load, empty or absolute
	Endpoint     string              `json:"endpoint,omitempty"` // after Load, empty or host:port
	VirtualIP    netip.Addr          `json:"virtualIP,omitzero"`
	SSH          SSH                 `json:"ssh,omitzero"`
	ControlPlane ControlPlane        `json:"controlPlane"`
	Workers      []Workers           `json:"workers,omitempty"`
	Settings                         // defaults for every group
	Network      Network             `json:"network,omitzero"`
	Repository   Repository          `json:"repository,omitzero"`
	Registries   map[string]Registry `json:"registries,omitempty"`
	HTTPProxy    HTTPProxy           `json:"httpProxy,omitzero"`
	Containerd   Containerd          `json:"containerd,omitzero"`
	PKI          PKI                 `json:"pki,omitzero"`
	JoinToken    Secret              `json:"joinToken,omitzero"`
	Kubeadm      Kubeadm             `json:"kubeadm,omitzero"`
	Addons       []Addon             `json:"addons,omitempty"`
	Users        []User              `json:"users,omitempty"`
}

// Object is a part of an upstream configuration, as encoding/json decodes it.
type Object = map[string]any

// SSH says how to reach hosts. What it leaves out comes from the user's ssh_config.
type SSH struct {
	User          string `json:"user,omitempty"`
	Key           string `json:"key,omitempty" or:"secret"`
	KeySecret     Secret `json:"-"`
	Jump          *Jump  `json:"jump,omitempty"`
	Config        string `json:"config,omitempty"`
	KnownHosts    string `json:"knownHosts,omitempty"`
	HostKeyPolicy string `json:"hostKeyPolicy,omitempty" choices:"strict,accept-new"`
	SudoPassword  Secret `json:"sudoPassword,omitzero"`
}

// Jump is a bastion. In the file it may be just the ssh string.
type Jump struct {
	SSH       string `json:"ssh"`
	Key       string `json:"key,omitempty" or:"secret"`
	KeySecret Secret `json:"-"`
	HostKey   string `json:"hostKey,omitempty"`
}

// Host is one machine. In the file it may be just the ssh string.
type Host struct {
	SSH       string            `json:"ssh"`
	Name      string            `json:"name,omitempty"`
	Addresses []netip.Addr      `json:"addresses,omitempty"`
	HostKey   string            `json:"hostKey,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
}

// Group is hosts that share settings.
type Group struct {
	Hosts       []Host            `json:"hosts"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// Taints is nil when the file leaves it out, and empty for `taints: []`.
	Taints []Taint `json:"taints,omitzero"`
	Settings
}

// ControlPlane is the group that runs etcd and the API.
type ControlPlane struct {
	Group
	Upgrade string `json:"upgrade,omitempty" choices:"swap,kubeadm"` // after Load, UpgradeSwap or UpgradeKubeadm
}

// Who replaces a control plane's static pods in an upgrade.
const (
	UpgradeSwap    = "swap"
	UpgradeKubeadm = "kubeadm"
)

// Workers is a named group of workers.
type Workers struct {
	Name string `json:"name"`
	Group
	MaxUnavailable string `json:"maxUnavailable,omitempty"`
}

// Taint is a node's taint. In the file it may be kubectl's key=value:Effect.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect" choices:"NoSchedule,PreferNoSchedule,NoExecute"`
}

// Settings may stand at the top of the file and in a group.
type Settings struct {
	Kubelet     Object            `json:"kubelet,omitempty"`
	KubeletArgs map[string]string `json:"kubeletArgs,omitempty"`
	OS          OS                `json:"os,omitzero"`
	Drain       Drain             `json:"drain,omitzero"`
	Hooks       Hooks             `json:"hooks,omitzero"`
}

// OS is what a host needs besides Kubernetes.
type OS struct {
	Sysctl   map[string]string `json:"sysctl,omitempty"`
	Modules  []string          `json:"modules,omitempty"`
	Packages []string          `json:"packages,omitempty"`
	Services []string          `json:"services,omitempty"`
	Files    []File            `json:"files,omitempty"`
	Swap     string            `json:"swap,omitempty" choices:"disable,keep"`
}

// File is a file to keep on a host.
type File struct {
	Path    string      `json:"path"`
	Content string      `json:"content,omitempty" or:"secret"` // after Load, also what Source or Secret holds
	Secret  Secret      `json:"-"`
	Source  string      `json:"source,omitempty"`
	Mode    fs.FileMode `json:"mode,omitempty"` // after Load, 0644 unless given
	Restart []string    `json:"restart,omitempty"`
}

// Drain says how pods leave a node.
type Drain struct {
	Timeout  time.Duration `json:"timeout,omitempty"`
	EmptyDir string        `json:"emptyDir,omitempty" choices:"delete,refuse"`
}

// Hooks are the user's commands around a node's turn.
type Hooks struct {
	BeforeDrain []Hook `json:"beforeDrain,omitempty"`
	Ready       []Hook `json:"ready,omitempty"`
}

// Hook is a shell command: Run on the node as root, or Local where kedge runs. In the file a bare string is Run.
type Hook struct {
	Run     string        `json:"run,omitempty"`
	Local   string        `json:"local,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"` // after Load, 5m unless given
	Dir     string        `json:"-"`                 // the cluster file's folder
}

// Network is left as written: its defaults apply only when a cluster is created.
type Network struct {
	Pods     []netip.Prefix `json:"pods,omitempty"`
	Services []netip.Prefix `json:"services,omitempty"`
	Domain   string         `json:"domain,omitempty"`
	Plugin   string         `json:"plugin,omitempty" choices:"flannel,none"`
}

// Repository is where Kubernetes' packages come from.
type Repository struct {
	URL     string `json:"url,omitempty"` // after Load, never empty; may hold {minor}
	Key     string `json:"key,omitempty"`
	KeyData []byte `json:"-"`
}

// Registry is how hosts pull from one image registry.
type Registry struct {
	Mirrors  []string `json:"mirrors,omitempty"`
	Username string   `json:"username,omitempty"`
	Password Secret   `json:"password,omitzero"`
}

// Containerd is the container runtime.
type Containerd struct {
	Package string  `json:"package,omitempty" choices:"containerd,containerd.io"`
	Version Version `json:"version,omitzero"`
	CRI     Object  `json:"cri,omitempty"`
}

// PKI is the user's own authority.
type PKI struct {
	CA *CA `json:"ca,omitempty"`
}

// CA is a certificate authority.
type CA struct {
	Cert    string `json:"cert"` // after Load, empty if the file has the certificate itself
	Key     Secret `json:"key"`
	CertPEM []byte `json:"-"`
}

// Kubeadm holds upstream's own fields.
type Kubeadm struct {
	Cluster               Object            `json:"cluster,omitempty"`
	KubeProxy             Object            `json:"kubeProxy,omitempty"`
	Patches               string            `json:"patches,omitempty"`
	PatchFiles            map[string][]byte `json:"-"` // by base name
	IgnorePreflightErrors []string          `json:"ignorePreflightErrors,omitempty"`
}
