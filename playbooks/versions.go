package playbooks

import (
	"kedge/agent/kubeadm"
	"kedge/spec"
)

// The minors that kedge manages. A cluster one minor older can still be upgraded.
const (
	oldestMinor = 31
	newestMinor = 37
)

// minor is what one minor of Kubernetes needs, and what it takes away.
type minor struct {
	// etcd is the minor of etcd 3 that kubeadm ships.
	etcd int
	// containerd is the oldest series that containerd's own table pairs with it.
	containerd spec.Version

	// kubeletFlags stop the kubelet. Those in deadKubeletFlags no longer did anything, and are dropped unasked.
	kubeletFlags, deadKubeletFlags []string
	componentFlags                 map[string][]string
	kubeadmGates                   []string
	apis                           []api

	// externalCloudOnly: the controller manager's --cloud-provider must be empty or "external".
	externalCloudOnly bool
	// failsCgroupV1: the kubelet refuses cgroup v1 unless told otherwise.
	failsCgroupV1 bool
}

// api is a version that is no longer served, of the kinds given or else of all.
type api struct {
	groupVersion string
	kinds        []string
}

// table is by minor. Removals stand in the minor that makes them.
func table() map[int]minor {
	containerd := func(major, minor int) spec.Version { return spec.Version{Major: major, Minor: minor} }
	return map[int]minor{
		30: {etcd: 5, containerd: containerd(1, 6)},
		31: {
			etcd: 5, containerd: containerd(1, 6),
			kubeletFlags: []string{"keep-terminated-pod-volumes", "iptables-masquerade-bit", "iptables-drop-bit"},
			componentFlags: map[string][]string{kubeadm.ControllerManager: {
				"volume-host-cidr-denylist", "volume-host-allow-local-loopback",
				"horizontal-pod-autoscaler-upscale-delay", "horizontal-pod-autoscaler-downscale-delay",
			}},
			kubeadmGates: []string{"UpgradeAddonsBeforeControlPlane"},
		},
		32: {
			etcd: 5, containerd: containerd(1, 6),
			kubeletFlags:      []string{"runonce"},
			externalCloudOnly: true,
			apis:              []api{{groupVersion: "flowcontrol.apiserver.k8s.io/v1beta3"}},
		},
		33: {
			etcd: 5, containerd: containerd(1, 6),
			componentFlags: map[string][]string{kubeadm.APIServer: {"cloud-provider", "cloud-config"}},
			kubeadmGates:   []string{"EtcdLearnerMode"},
			apis:           []api{{"authentication.k8s.io/v1beta1", []string{"SelfSubjectReview"}}},
		},
		34: {
			etcd: 6, containerd: containerd(1, 6),
			kubeletFlags: []string{"cloud-config", "register-schedulable"},
			apis: []api{
				{"admissionregistration.k8s.io/v1beta1", []string{"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"}},
				{"resource.k8s.io/v1alpha3", []string{"DeviceClass", "ResourceClaim", "ResourceClaimTemplate", "ResourceSlice"}},
			},
		},
		35: {
			etcd: 6, containerd: containerd(1, 7),
			deadKubeletFlags: []string{"pod-infra-container-image"},
			kubeadmGates:     []string{"WaitForAllControlPlaneComponents"},
			apis:             []api{{groupVersion: "storagemigration.k8s.io/v1alpha1"}},
			failsCgroupV1:    true,
		},
		36: {
			etcd: 6, containerd: containerd(2, 2),
			kubeadmGates: []string{"ControlPlaneKubeletLocalMode"},
		},
		37: {
			etcd: 7, containerd: containerd(2, 3),
			kubeletFlags: []string{
				"containerd", "containerd-namespace", "boot-id-file", "machine-id-file", "container-hints",
				"enable-load-reader", "log-cadvisor-usage", "global-housekeeping-interval",
				"application-metrics-count-limit", "event-storage-*", "storage-driver-*",
			},
			componentFlags: map[string][]string{kubeadm.ControllerManager: {"concurrent-service-syncs"}},
			kubeadmGates:   []string{"NodeLocalCRISocket", "PublicKeysECDSA"},
			apis: []api{
				{"networking.k8s.io/v1beta1", []string{"IPAddress", "ServiceCIDR"}},
				{"storage.k8s.io/v1beta1", []string{"VolumeAttributesClass"}},
				{groupVersion: "scheduling.k8s.io/v1alpha2"},
			},
		},
	}
}

// row is a minor's own row, or the newest for one that is beyond the table.
func row(number int) minor { return table()[min(number, newestMinor)] }

// upTo calls visit for each minor up to a version's, since a removal holds for all later ones.
func upTo(version spec.Version, visit func(series string, m minor)) {
	rows := table()
	for number := oldestMinor; number <= min(version.Minor, newestMinor); number++ {
		visit(spec.Version{Major: 1, Minor: number}.Series(), rows[number])
	}
}

// etcdFloor is the oldest release from which etcd supports the move to a minor.
func etcdFloor(to int) spec.Version {
	return map[int]spec.Version{6: {Major: 3, Minor: 5, Patch: 26}, 7: {Major: 3, Minor: 6, Patch: 11}}[to]
}

// kubeletSkew is how many minors a kubelet may be behind the API server.
const kubeletSkew = 3
