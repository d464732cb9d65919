package rehearsal

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"kedge/cluster/addons"
	"kedge/spec"
)

const maxControlPlanes = 3

// twin makes cluster files for a cluster's like, and does no I/O. It starts from nothing and copies
// field by field, so that what it does not know of stays out.
type twin struct {
	name string
	// dir is where files are to be written.
	dir string
	// groups names the worker groups that get a machine.
	groups []string
	// loaded has the real file's addons, in its order.
	loaded []addons.Addon
	actual production

	// Once the machines run: each one's address, and all their networks.
	addresses map[string]netip.Addr
	networks  []netip.Prefix

	files   map[string][]byte
	leftOut []string
}

func twinName(cluster string) string {
	const prefix = "twin-"
	return strings.TrimRight(prefix+cluster[:min(len(cluster), 63-len(prefix))], "-")
}

func controlPlaneName(i int) string { return fmt.Sprint("twin-cp", i+1) }

func (t *twin) workerName(group string) string {
	return fmt.Sprint("twin-w", slices.Index(t.groups, group)+1)
}

func (t *twin) leave(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(t.leftOut, text) {
		t.leftOut = append(t.leftOut, text)
	}
}

func (t *twin) leaveIf(given bool, text string) {
	if given {
		t.leave("%s", text)
	}
}

// keep has a file written, and gives its path.
func (t *twin) keep(name string, data []byte) string {
	path := filepath.Join(t.dir, filepath.FromSlash(name))
	t.files[path] = data
	return path
}

// of is the twin of a cluster, ready for spec.Format. The files that it names go in folder.
func (t *twin) of(actual spec.Cluster, folder string) spec.Cluster {
	d := draft{twin: t, folder: folder, absent: map[string]bool{}}
	d.findAbsent(actual)
	c := spec.Cluster{
		APIVersion: "kedge/v1", Name: t.name, Kubernetes: actual.Kubernetes,
		SSH:        spec.SSH{Config: filepath.Join(t.dir, sshConfigFile), KnownHosts: filepath.Join(t.dir, "known_hosts"), HostKeyPolicy: "accept-new"},
		Settings:   d.settings(actual.Settings, "all"),
		Network:    d.network(actual.Network),
		Repository: spec.Repository{URL: actual.Repository.URL},
		Registries: actual.Registries,
		HTTPProxy:  proxy(actual.HTTPProxy),
		Containerd: spec.Containerd{Package: actual.Containerd.Package, Version: actual.Containerd.Version, CRI: actual.Containerd.CRI},
		Users:      actual.Users,
	}
	if len(actual.Repository.KeyData) > 0 {
		c.Repository.Key = d.keep("Release.key", actual.Repository.KeyData)
	}
	var servers []string
	for i := range min(len(actual.ControlPlane.Hosts), maxControlPlanes) {
		servers = append(servers, controlPlaneName(i))
	}
	c.ControlPlane = spec.ControlPlane{Group: d.group(actual.ControlPlane.Group, spec.ControlPlaneGroup, servers...), Upgrade: actual.ControlPlane.Upgrade}
	for _, workers := range actual.Workers {
		if len(workers.Hosts) > 0 {
			c.Workers = append(c.Workers, spec.Workers{Name: workers.Name, Group: d.group(workers.Group, workers.Name, t.workerName(workers.Name))})
		}
	}
	c.Kubeadm = d.kubeadm(actual.Kubeadm, c.Network)
	c.Addons = d.addons(actual, c.Network, true)

	t.leaveIf(actual.Endpoint != "", "endpoint: the twin's is its first control plane")
	t.leaveIf(actual.VirtualIP.IsValid(), "virtualIP")
	t.leaveIf(actual.JoinToken.Reveal() != "", "joinToken")
	t.leaveIf(actual.PKI.CA != nil, "pki.ca: the twin makes its own")
	return c
}

// untried holds the addons that get only a dry run. Its one host does not exist, so it cannot be applied.
func (t *twin) untried(actual spec.Cluster, folder string) spec.Cluster {
	d := draft{twin: t, folder: folder}
	c := spec.Cluster{Name: t.name, Kubernetes: actual.Kubernetes, Addons: d.addons(actual, d.network(actual.Network), false)}
	c.ControlPlane.Hosts = []spec.Host{{SSH: "nowhere.invalid"}}
	return c
}

// draft is the making of one cluster file.
type draft struct {
	*twin
	folder string
	// absent has the paths of the real hosts' files that the twin's hosts lack.
	absent map[string]bool
}

func (d draft) keep(name string, data []byte) string { return d.twin.keep(d.folder+"/"+name, data) }

func (d draft) group(actual spec.Group, name string, machines ...string) spec.Group {
	group := spec.Group{Labels: actual.Labels, Annotations: actual.Annotations, Taints: actual.Taints, Settings: d.settings(actual.Settings, "group-"+name)}
	for i, machine := range machines {
		host := spec.Host{SSH: machine, Name: machine, Labels: actual.Hosts[i].Labels}
		if address := d.addresses[machine]; address.IsValid() {
			host.Addresses = []netip.Addr{address}
		}
		group.Hosts = append(group.Hosts, host)
	}
	return group
}

func (d draft) settings(actual spec.Settings, owner string) spec.Settings {
	d.leaveIf(len(actual.Hooks.BeforeDrain)+len(actual.Hooks.Ready) > 0, "hooks")
	for _, service := range actual.OS.Services {
		d.leave("os.services: %s", service)
	}
	return spec.Settings{
		Kubelet: d.kubelet(actual.Kubelet), KubeletArgs: d.kubeletArgs(actual.KubeletArgs),
		OS: spec.OS{
			Sysctl: d.sysctl(actual.OS.Sysctl), Modules: actual.OS.Modules, Packages: actual.OS.Packages,
			Files: d.hostFiles(actual.OS.Files, owner), Swap: actual.OS.Swap,
		},
		Drain: spec.Drain{Timeout: actual.Drain.Timeout, EmptyDir: actual.Drain.EmptyDir},
	}
}

func (d draft) network(actual spec.Network) spec.Network {
	network := spec.Network{Pods: d.ranges("pods", actual.Pods), Services: d.ranges("services", actual.Services), Domain: actual.Domain, Plugin: "none"}
	if !d.bringsNetwork() {
		network.Plugin = addons.FlannelName
		d.leaveIf(actual.Plugin == "none" || d.actual.otherNetwork, "network.plugin: flannel stands in, since no addon with `rehearse: true` brings a network")
	}
	return network
}

// ranges keeps those that the machines can have, and else leaves the choice to kedge's default.
func (d draft) ranges(key string, actual []netip.Prefix) []netip.Prefix {
	return slices.DeleteFunc(slices.Clone(actual), func(prefix netip.Prefix) bool {
		switch {
		case prefix.Addr().Is6():
			d.leave("network.%s: %s, since the twin has IPv4 alone", key, prefix)
		case slices.ContainsFunc(d.networks, prefix.Overlaps):
			d.leave("network.%s: %s, since the machines' own network is in it", key, prefix)
		default:
			return false
		}
		return true
	})
}

// proxy puts a login back in the URL that it came from. Only pulls go through the proxy.
func proxy(actual spec.HTTPProxy) spec.HTTPProxy {
	p := spec.HTTPProxy{HTTP: actual.HTTP, HTTPS: actual.HTTPS, NoProxy: actual.NoProxy, Username: actual.Username, Password: actual.Password}
	if actual.Username == "" && actual.HasLogin() {
		p.HTTP, p.HTTPS = actual.URLs["http"].Reveal(), actual.URLs["https"].Reveal()
	}
	return p
}
