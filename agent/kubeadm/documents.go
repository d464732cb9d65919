package kubeadm

import (
	"bytes"
	"maps"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	tokens "k8s.io/kubernetes/cmd/kubeadm/app/apis/bootstraptoken/v1"
	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"

	"kedge/agent/containerd"
	"kedge/spec"
)

// APIVersion is that of the documents that kedge writes.
const APIVersion = "kubeadm.k8s.io/v1beta4"

// DefaultPort is where a new API server listens.
const DefaultPort = 6443

// Node is how a host registers.
type Node struct {
	Name      string
	Addresses []netip.Addr // one a family, the primary first
	// Endpoint is where its API server listens, and is zero for a worker.
	Endpoint        netip.AddrPort
	Taints          []corev1.Taint
	IgnorePreflight []string
}

// Token is a bootstrap token.
type Token struct {
	ID, Secret  string
	Description string
	Life        time.Duration
}

func (t Token) String() string { return t.ID + "." + t.Secret }

// Bootstrap is the token as kubeadm stores it.
func (t Token) Bootstrap() tokens.BootstrapToken {
	return tokens.BootstrapToken{
		Token:       &tokens.BootstrapTokenString{ID: t.ID, Secret: t.Secret},
		Description: t.Description,
		TTL:         &metav1.Duration{Duration: t.Life},
		Usages:      []string{"authentication"},
		Groups:      []string{"system:bootstrappers:kubeadm:default-node-token"},
	}
}

func (n Node) registration() v1beta4.NodeRegistrationOptions {
	options := v1beta4.NodeRegistrationOptions{
		Name:                  n.Name,
		CRISocket:             containerd.Socket,
		Taints:                append([]corev1.Taint{}, n.Taints...), // null would mean kubeadm's default
		IgnorePreflightErrors: n.IgnorePreflight,
	}
	if len(n.Addresses) > 0 {
		var addresses []string
		for _, address := range n.Addresses {
			addresses = append(addresses, address.String())
		}
		options.KubeletExtraArgs = []v1beta4.Arg{{Name: "node-ip", Value: strings.Join(addresses, ",")}}
	}
	return options
}

func (n Node) localEndpoint() v1beta4.APIEndpoint {
	return v1beta4.APIEndpoint{AdvertiseAddress: n.Endpoint.Addr().String(), BindPort: int32(n.Endpoint.Port())}
}

func (n Node) initConfiguration() v1beta4.InitConfiguration {
	return v1beta4.InitConfiguration{
		TypeMeta:         metav1.TypeMeta{APIVersion: APIVersion, Kind: "InitConfiguration"},
		NodeRegistration: n.registration(),
		LocalAPIEndpoint: n.localEndpoint(),
		Patches:          &v1beta4.Patches{Directory: PatchDir},
	}
}

func (n Node) joinConfiguration(discovery string, token Token) v1beta4.JoinConfiguration {
	join := v1beta4.JoinConfiguration{
		TypeMeta:         metav1.TypeMeta{APIVersion: APIVersion, Kind: "JoinConfiguration"},
		NodeRegistration: n.registration(),
		Discovery:        v1beta4.Discovery{File: &v1beta4.FileDiscovery{KubeConfigPath: discovery}, TLSBootstrapToken: token.String()},
		Patches:          &v1beta4.Patches{Directory: PatchDir},
	}
	if n.Endpoint.IsValid() {
		join.ControlPlane = &v1beta4.JoinControlPlane{LocalAPIEndpoint: n.localEndpoint()}
	}
	return join
}

// AtVersion is a ClusterConfiguration with another kubernetesVersion.
func AtVersion(cluster spec.Object, version spec.Version) spec.Object {
	cluster = maps.Clone(cluster)
	cluster["kubernetesVersion"] = "v" + version.String()
	return cluster
}

func documents(all ...any) ([]byte, error) {
	var parts [][]byte
	for _, document := range all {
		part, err := yaml.Marshal(document)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return bytes.Join(parts, []byte("---\n")), nil
}
