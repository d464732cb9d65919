package rehearsal

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"kedge/agent/kubeadm"
	"kedge/cluster/addons"
	"kedge/cluster/settings"
	"kedge/playbooks"
	"kedge/spec"
)

// These fit only the real machines, their cloud, their etcd or their network.
var (
	boundKubeletKeys = regexp.MustCompile(`^(clusterDNS|providerID|tracing|(system|kube)Reserved(Cgroup)?|enforceNodeAllocatable|reservedSystemCPUs|reservedMemory|(cpu|memory)ManagerPolicy(Options)?)$`)
	boundKubeletArgs = regexp.MustCompile(`^(cloud-.*|provider-id|cluster-dns|image-credential-provider-.*|(system|kube)-reserved.*|enforce-node-allocatable|reserved-.*|(cpu|memory)-manager-policy.*)$`)
	boundFlags       = regexp.MustCompile(`^(cloud-.*|external-cloud-volume-plugin|etcd-(servers.*|cafile|certfile|keyfile)|initial-(cluster.*|advertise-peer-urls)|discovery.*|advertise-.*|node-cidr-mask-size-ipv6|cluster-cidr|service-cluster-ip-range)$`)
	boundSysctls     = regexp.MustCompile(`hugepages|^net[./]ipv[46][./](conf|neigh)[./]`)
	generalSysctls   = regexp.MustCompile(`^net[./]ipv[46][./](conf|neigh)[./](all|default|lo)[./]`)
)

// without drops the keys that are bound, and those whose value names something that the twin does not have.
func without[V any](d draft, field string, actual map[string]V, bound func(string) bool) map[string]V {
	kept := maps.Clone(actual)
	for _, key := range slices.Sorted(maps.Keys(actual)) {
		text, _ := any(actual[key]).(string)
		if bound(key) || d.absent[text] || d.actual.isNamedIn(text) {
			d.leave("%s: %s", field, key)
			delete(kept, key)
		}
	}
	return kept
}

func (d draft) kubelet(actual spec.Object) spec.Object {
	return without(d, "kubelet", actual, boundKubeletKeys.MatchString)
}

func (d draft) kubeletArgs(actual map[string]string) map[string]string {
	return without(d, "kubeletArgs", actual, func(flag string) bool { return boundKubeletArgs.MatchString(strings.ReplaceAll(flag, "_", "-")) })
}

func (d draft) sysctl(actual map[string]string) map[string]string {
	return without(d, "os.sysctl", actual, func(key string) bool { return boundSysctls.MatchString(key) && !generalSysctls.MatchString(key) })
}

func (d draft) kubeadm(actual spec.Kubeadm, network spec.Network) spec.Kubeadm {
	cluster := runtime.DeepCopyJSON(actual.Cluster)
	drop := func(field, why string) {
		keys := strings.Split(field, ".")
		if _, given, _ := unstructured.NestedFieldNoCopy(cluster, keys...); given {
			unstructured.RemoveNestedField(cluster, keys...)
			d.leave("kubeadm.cluster.%s%s", field, why)
		}
	}
	drop("etcd.external", ": the twin has an etcd of its own")
	for _, names := range []string{"apiServer.certSANs", "etcd.local.serverCertSANs", "etcd.local.peerCertSANs"} {
		drop(names, "")
	}
	if network.Plugin == addons.FlannelName {
		drop("proxy.disabled", ": flannel needs kube-proxy")
	}
	typed := settings.Documents{Cluster: actual.Cluster}.Kubeadm()
	components := map[string]v1beta4.ControlPlaneComponent{
		kubeadm.APIServer: typed.APIServer.ControlPlaneComponent, kubeadm.ControllerManager: typed.ControllerManager, kubeadm.Scheduler: typed.Scheduler,
	}
	for _, component := range kubeadm.Components() {
		if section, _, _ := unstructured.NestedFieldNoCopy(cluster, strings.Split(kubeadm.Section(component), ".")...); section != nil {
			d.component("kubeadm.cluster."+kubeadm.Section(component), section.(spec.Object), components[component])
		}
	}
	k := spec.Kubeadm{
		Cluster: cluster, IgnorePreflightErrors: actual.IgnorePreflightErrors,
		KubeProxy: without(d, "kubeadm.kubeProxy", actual.KubeProxy, func(key string) bool { return key == "nodePortAddresses" || key == "hostnameOverride" }),
	}
	for _, name := range slices.Sorted(maps.Keys(actual.PatchFiles)) {
		if text, has := d.patch(name, actual.PatchFiles[name]); has {
			k.Patches = filepath.Dir(d.keep("patches/"+name, text))
		}
	}
	return k
}

// component edits one static pod's section in place.
func (d draft) component(field string, section spec.Object, typed v1beta4.ControlPlaneComponent) {
	filter := func(list string, drops func(name string, item spec.Object) bool) {
		items, given := section[list].([]any)
		if !given {
			return
		}
		section[list] = slices.DeleteFunc(items, func(entry any) bool {
			item, _ := entry.(spec.Object)
			name, _ := item["name"].(string)
			dropped := drops(name, item)
			d.leaveIf(dropped, field+"."+list+": "+name)
			return dropped
		})
	}
	filter("extraArgs", func(name string, arg spec.Object) bool {
		value, _ := arg["value"].(string)
		file := playbooks.OnHost(typed, value)
		return boundFlags.MatchString(name) || d.actual.isNamedIn(value) || d.absent[file] && !isKubeadms(file)
	})
	filter("extraVolumes", func(_ string, volume spec.Object) bool {
		if volume["pathType"] == "Directory" { // whoever made it on the real hosts has not been here
			volume["pathType"] = "DirectoryOrCreate"
		}
		path, _ := volume["hostPath"].(string)
		return d.absent[path] || volume["pathType"] == "Socket"
	})
	filter("extraEnvs", func(name string, variable spec.Object) bool {
		return !strings.HasPrefix(name, "GO") || isSecretVariable(variable) // Go's runtime settings are plain
	})
}

// patch gives a kubeadm patch with dummies in its secret variables, unless it names a real host or a file that the twin lacks.
func (d draft) patch(name string, text []byte) ([]byte, bool) {
	namesAbsent := slices.ContainsFunc(slices.Collect(maps.Keys(d.absent)), func(file string) bool {
		return d.absent[file] && !isKubeadms(file) && bytes.Contains(text, []byte(file))
	})
	var rewritten bytes.Buffer
	encoder, changed := yaml.NewEncoder(&rewritten), false
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		scrubbed := scrubber{}.scrub("", document)
		if changed = changed || !reflect.DeepEqual(scrubbed, document); err != nil || namesAbsent || d.actual.isNamedIn(string(text)) || encoder.Encode(scrubbed) != nil {
			d.leave("kubeadm.patches: %s, which names a real host or a file that is left out", name)
			return nil, false
		}
	}
	if !changed {
		return text, true
	}
	d.leave("kubeadm.patches: the secrets in %s, which are dummies", name)
	return rewritten.Bytes(), true
}
