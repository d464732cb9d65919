package lab

import (
	"strings"

	"go.yaml.in/yaml/v3"

	"kedge/lab/internal/artifact"
)

const (
	// User logs in to hosts, and has passwordless sudo.
	User = artifact.User
	// Endpoint is the load balancer in front of the API servers of hosts 11 to 13.
	Endpoint = artifact.BalancerAddress
	// Mirror serves the lab's images, whichever registry their names begin with.
	Mirror = "http://" + artifact.RegistryAddress
	// WebImage serves its hostname on port 8080. In it, `web get URL` prints a page or fails.
	WebImage = artifact.WebImage
)

// RepositoryURL returns the address of the apt repository of a minor, such as "1.32".
func RepositoryURL(minor string) string {
	return "http://" + artifact.WebAddress + artifact.RepositoryPath(minor)
}

// ClusterFile is a kedge cluster file that a test may change before it writes it.
type ClusterFile map[string]any

// ClusterFile describes a cluster on the numbered hosts, with the settings that lab hosts need.
func (l *Lab) ClusterFile(version string, controlPlanes, workers []int) ClusterFile {
	file := ClusterFile{"apiVersion": "kedge/v1", "name": "lab", "kubernetes": version}
	file.Set("ssh", map[string]any{"user": User, "key": l.SSHKey(), "knownHosts": l.KnownHosts()})
	file.Set("controlPlane.hosts", l.addresses(controlPlanes))
	if len(controlPlanes) > 1 {
		file.Set("endpoint", Endpoint)
	}
	if len(workers) > 0 {
		file.Set("workers", []any{map[string]any{"name": "general", "hosts": l.addresses(workers)}})
	}
	file.SetSources(l.ReleaseKey())

	file.Set("containerd.cri.restrict_oom_score_adj", true)                   // hosts lack CAP_SYS_RESOURCE
	file.Set("containerd.cri.disable_hugetlb_controller", true)               // the machine may lack the controller
	file.Set("kubeadm.kubeProxy.conntrack.maxPerCore", 0)                     // the limit is the machine's
	file.Set("kubeadm.ignorePreflightErrors", []string{"SystemVerification"}) // hosts have no kernel files
	return file
}

// SetSources has packages and images come from the lab's services.
func (f ClusterFile) SetSources(releaseKey string) ClusterFile {
	registries := map[string]any{}
	for _, registry := range []string{"registry.k8s.io", "ghcr.io", "docker.io"} {
		registries[registry] = map[string]any{"mirrors": []string{Mirror}}
	}
	return f.Set("registries", registries).Set("repository", map[string]any{"url": RepositoryURL("{minor}"), "key": releaseKey})
}

func (l *Lab) addresses(numbers []int) []string {
	addresses := make([]string, len(numbers))
	for i, number := range numbers {
		addresses[i] = l.Host(number).Address()
	}
	return addresses
}

// Set puts a value at a dotted path, such as "controlPlane.upgrade", keeps its neighbours, and returns the file.
func (f ClusterFile) Set(path string, value any) ClusterFile {
	key, rest, nested := strings.Cut(path, ".")
	if nested {
		table, ok := f[key].(map[string]any)
		if !ok {
			table = map[string]any{}
		}
		ClusterFile(table).Set(rest, value)
		value = table
	}
	f[key] = value
	return f
}

// YAML returns the file's text.
func (f ClusterFile) YAML() ([]byte, error) { return yaml.Marshal(f) }
