package spec

import (
	"reflect"

	kubeproxy "k8s.io/kube-proxy/config/v1alpha1"
	kubelet "k8s.io/kubelet/config/v1beta1"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
)

// upstreamTypes are what the Objects must decode into.
var upstreamTypes = map[string]reflect.Type{
	"spec.Settings.kubelet":  reflect.TypeFor[kubelet.KubeletConfiguration](),
	"spec.Kubeadm.cluster":   reflect.TypeFor[kubeadm.ClusterConfiguration](),
	"spec.Kubeadm.kubeProxy": reflect.TypeFor[kubeproxy.KubeProxyConfiguration](),
}

// upstreamChoices narrows upstream's text fields to what upstream, or kedge, can work with.
var upstreamChoices = map[string][]string{
	"v1beta1.KubeletConfiguration.apiVersion":    {"kubelet.config.k8s.io/v1beta1"},
	"v1beta1.KubeletConfiguration.kind":          {"KubeletConfiguration"},
	"v1beta1.KubeletConfiguration.cgroupDriver":  {"systemd"},
	"v1beta1.KubeletConfiguration.staticPodPath": {"/etc/kubernetes/manifests"},

	"v1beta4.ClusterConfiguration.apiVersion":      {"kubeadm.k8s.io/v1beta4", "kubeadm.k8s.io/v1beta3"},
	"v1beta4.ClusterConfiguration.kind":            {"ClusterConfiguration"},
	"v1beta4.ClusterConfiguration.certificatesDir": {"/etc/kubernetes/pki"},

	"v1alpha1.KubeProxyConfiguration.apiVersion": {"kubeproxy.config.k8s.io/v1alpha1"},
	"v1alpha1.KubeProxyConfiguration.kind":       {"KubeProxyConfiguration"},
	"v1alpha1.KubeProxyConfiguration.mode":       {"iptables", "ipvs", "nftables", ""},
}

var extraArgsType = reflect.TypeFor[[]kubeadm.Arg]()

// convertArgsMap turns v1beta3's mapping of extraArgs into v1beta4's list.
func (r *reader) convertArgsMap(v *value) any {
	values, _ := r.convertMap(v, reflect.TypeFor[map[string]string]()).(Object)
	args := make([]any, len(v.children))
	for i, child := range v.children {
		args[i] = Object{"name": child.name, "value": values[child.name]}
	}
	return args
}
