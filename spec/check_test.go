package spec

import (
	"strings"
	"testing"
)

type mistake struct{ text, field, words string }

// shapeMistakes are those that the schema finds too.
var shapeMistakes = []mistake{
	{"[a]", "", "expected a mapping"},
	{header, "controlPlane", "required"},
	{"name: a\nkubernets: 1.32.3\ncontrolPlane: {hosts: [a]}", "kubernets", "did you mean kubernetes?"},
	{"naem: a\nkubernetes: 1.32.3\ncontrolPlane: {hosts: [a]}", "naem", "did you mean name?"},
	{strings.Replace(minimal, "1.32.3", "1.30", 1), "kubernetes", `"1.30" is not a full version`},
	{strings.Replace(minimal, "1.32.3", "1.32.3-rc.1", 1), "kubernetes", "X.Y.Z"},
	{minimal + "apiVersion: kedge/v2", "apiVersion", "use kedge/v1"},
	{minimal + "zzzzzz: 1", "zzzzzz", "the keys here are apiVersion, name"},
	{minimal + "sysctl: {}", "sysctl", "did you mean os.sysctl?"},
	{minimal + "os: {addons: []}", "os.addons", "the top-level addons"},
	{minimal + "ssh: {sudoPassword: hunter2}", "ssh.sudoPassword", "{env: NAME}"},
	{minimal + "ssh: {hostKeyPolicy: off}", "ssh.hostKeyPolicy", "strict or accept-new"},
	{header + "controlPlane: {hosts: cp1}", "controlPlane.hosts", "expected a list"},
	{header + "controlPlane: {hosts: [{name: a}]}", "controlPlane.hosts[0].ssh", "required"},
	{header + "controlPlane: {hosts: [a, ~]}", "controlPlane.hosts[1]", "found nothing"},
	{minimal + "workers: [w1]", "workers[0]", "the keys here are name, hosts"},
	{minimal + "drain: {timeout: 600}", "drain.timeout", "a number and a unit"},
	{minimal + "os: {files: [{path: /a}]}", "os.files[0].content", "neither content nor source"},
	{minimal + "os: {files: [{path: /a, content: a, source: b}]}", "os.files[0].source", "keep one"},
	{minimal + "os: {files: [{path: /a, content: a, mode: rw}]}", "os.files[0].mode", "octal"},
	{minimal + "hooks: {ready: [{run: a, local: b}]}", "hooks.ready[0].local", "keep one"},
	{minimal + "network: {pods: [10.244.0.0]}", "network.pods[0]", "not an address range"},
	{minimal + "network: {plugin: calico}", "network.plugin", "flannel or none"},
	{minimal + "kubelet: {maxpods: 1}", "kubelet.maxpods", "did you mean maxPods?"},
	{minimal + "kubelet: {maxPods: many}", "kubelet.maxPods", "whole number"},
	{minimal + "kubelet: {failSwapOn: 0}", "kubelet.failSwapOn", "true or false"},
	{minimal + "kubelet: {cgroupDriver: cgroupfs}", "kubelet.cgroupDriver", "use systemd"},
	{minimal + "kubelet: {staticPodPath: /a}", "kubelet.staticPodPath", "/etc/kubernetes/manifests"},
	{minimal + "kubelet: {clusterDomain: a}", "kubelet.clusterDomain", "network.domain"},
	{minimal + "kubelet: {kind: ClusterConfiguration}", "kubelet.kind", "KubeletConfiguration"},
	{minimal + "kubeadm: {cluster: {apiServer: {certSans: []}}}", "kubeadm.cluster.apiServer.certSans", "certSANs"},
	{minimal + "kubeadm: {cluster: {networking: {}}}", "kubeadm.cluster.networking", "network.pods"},
	{minimal + "kubeadm: {cluster: {certificatesDir: /a}}", "kubeadm.cluster.certificatesDir", "/etc/kubernetes/pki"},
	{minimal + "kubeadm: {kubeProxy: {mode: userspace}}", "kubeadm.kubeProxy.mode", "iptables, ipvs or nftables"},
}

func mistakes() []mistake {
	host := func(text string) string { return header + "controlPlane: {hosts: [" + text + "]}\n" }
	group := func(text string) string { return minimal + "workers: [{name: a, hosts: [w1], " + text + "}]" }
	return append([]mistake{
		{"# nothing\n", "", "empty"},
		{minimal + "---\nname: b", "", "second YAML document"},
		{minimal + "os:\n\tswap: keep", "", "not tabs"},
		{"```yaml\n" + minimal + "```", "", "Markdown fence"},
		{strings.Replace(minimal, ": ", ":\u00a0", 1), "", "no-break spaces"},
		{minimal + "os: [", "", "not valid YAML"},
		{minimal + "endpoint: !vault abc", "endpoint", "tag"},
		{minimal + "endpoint: {{ lb }}", "endpoint", "template"},
		{minimal + "os: {<<: a}", `os["<<"]`, "only mappings"},
		{strings.Replace(minimal, "prod", "My Cluster", 1), "name", "lower-case"},
		{minimal + "endpoint: https://k8s:6443", "endpoint", "leave out the scheme"},
		{minimal + "endpoint: k8s:65536", "endpoint", "optional port"},
		{minimal + "endpoint: 10.0.0.256", "endpoint", "IP address"},
		{host(""), "controlPlane.hosts", "needs a control plane"},
		{host("-oFoo"), "controlPlane.hosts[0]", "not an SSH destination"},
		{host("a b"), "controlPlane.hosts[0]", "one host an entry"},
		{host("'a:ssh'"), "controlPlane.hosts[0]", "port"},
		{host("'fd00::1', '[fd00:0::1]:22'"), "controlPlane.hosts[1]", "already given"},
		{host("{ssh: a, name: CP1}"), "controlPlane.hosts[0].name", "lower-case"},
		{host("{ssh: a, name: n}, {ssh: b, name: n}"), "controlPlane.hosts[1].name", "controlPlane.hosts[0].name"},
		{host("{ssh: a, addresses: [10.0.0.1]}, {ssh: b, addresses: [10.0.0.1]}"), "controlPlane.hosts[1].addresses[0]", "already given"},
		{host("{ssh: a, addresses: [10.0.0.1, 10.0.0.2]}"), "controlPlane.hosts[0].addresses", "at most one"},
		{host("{ssh: a, addresses: [127.0.0.1]}"), "controlPlane.hosts[0].addresses[0]", "cannot reach"},
		{host("{ssh: a, addresses: [10.0.0.1/24]}"), "controlPlane.hosts[0].addresses[0]", "not an IP address"},
		{host("{ssh: a, addresses: [10.1.0.1]}") + "network: {pods: [10.1.0.0/16]}", "controlPlane.hosts[0].addresses[0]", "inside 10.1.0.0/16"},
		{host("{ssh: a, hostKey: AAAA}"), "controlPlane.hosts[0].hostKey", "not an SSH public key"},
		{minimal + "workers: [{name: controlPlane, hosts: []}]", "workers[0].name", "reserved"},
		{minimal + "workers: [{name: a, hosts: []}, {name: a, hosts: []}]", "workers[1].name", "already given"},
		{group("maxUnavailable: 0"), "workers[0].maxUnavailable", "from 1"},
		{group("maxUnavailable: 101%"), "workers[0].maxUnavailable", "100%"},
		{group("labels: {a/b/c: d}"), `workers[0].labels["a/b/c"]`, "label key"},
		{group("labels: {a: b c}"), "workers[0].labels.a", "label value"},
		{group("labels: {a: null}"), "workers[0].labels.a", "found nothing"},
		{group("taints: [a=b]"), "workers[0].taints[0]", "no effect"},
		{group("taints: ['a:Never']"), "workers[0].taints[0]", "NoExecute"},
		{group("taints: ['a=b:NoSchedule', 'a=c:NoSchedule']"), "workers[0].taints[1]", "already given"},
		{group("kubeletArgs: {--node-ip: 10.0.0.1}"), "workers[0].kubeletArgs.--node-ip", "addresses"},
		{minimal + "httpProxy: {}", "httpProxy.https", "neither http nor https"},
		{minimal + "httpProxy: {https: 'proxy:3128'}", "httpProxy.https", "not the URL of an HTTP proxy"},
		{minimal + "httpProxy: {http: 'http://p', noProxy: ['a,b']}", "httpProxy.noProxy[0]", "one name alone"},
		{minimal + "containerd: {version: 1.5.9}", "containerd.version", "1.6 to 2.x"},
		{minimal + "registries: {docker.io: {username: a}}", `registries["docker.io"].password`, "a username and no password"},
		{minimal + "kubeletArgs: {v: 1, --v: 2}", "kubeletArgs.--v", "already given"},
		{minimal + `kubeletArgs: {v: "1\n2"}`, "kubeletArgs.v", "one line"},
		{minimal + "kubeletArgs: {cgroup-driver: cgroupfs}", "kubeletArgs.cgroup-driver", "use systemd"},
		{minimal + "os: {sysctl: {a.b=1: 2}}", `os.sysctl["a.b=1"]`, "not a sysctl key"},
		{minimal + `os: {sysctl: {a.b: "1\nc.d=2"}}`, `os.sysctl["a.b"]`, "one line"},
		{minimal + "os: {modules: [-r]}", "os.modules[0]", "module name"},
		{minimal + "os: {packages: [curl-]}", "os.packages[0]", "package name"},
		{minimal + "os: {services: [--now]}", "os.services[0]", "unit name"},
		{minimal + "os: {files: [{path: /a/../b, content: a}]}", "os.files[0].path", "clean absolute path"},
		{minimal + "os: {files: [{path: /a, content: a}, {path: /a, content: b}]}", "os.files[1].path", "already given"},
		{minimal + "os: {files: [{path: /a, content: a, mode: 648}]}", "os.files[0].mode", "octal"},
		{minimal + "os: {files: [{path: /a, source: none}]}", "os.files[0].source", "no such file"},
		{minimal + "hooks: {ready: ['']}", "hooks.ready[0]", "empty"},
		{minimal + "drain: {timeout: 0s}", "drain.timeout", "above zero"},
		{minimal + "network: {pods: [10.0.0.0/8], services: [10.96.0.0/12]}", "network.services[0]", "overlaps"},
		{minimal + "network: {pods: [10.1.0.0/16, 10.2.0.0/16]}", "network.pods", "at most one"},
		{minimal + "network: {services: [10.196.0.0/12]}", "network.services[0]", "write 10.192.0.0/12"},
		{minimal + "network: {services: ['fd00::/64']}", "network.services[0]", "from /108 to /124"},
		{minimal + "network: {pods: ['fd00::/40']}", "network.pods[0]", "use /48"},
		{host("a, b") + "network: {pods: [10.1.0.0/24]}", "network.pods[0]", "too small"},
		{host("a, b") + "network: {pods: [10.1.0.0/23]}\nkubeadm: {cluster: {controllerManager: {extraArgs: {node-cidr-mask-size: 23}}}}", "network.pods[0]", "each node a /23"},
		{minimal + "network: {domain: a..b}", "network.domain", "not a valid domain"},
		{minimal + "repository: {url: 'http://mirror/v{minor}/'}", "repository.url", "never trusted"},
		{minimal + "repository: {url: 'ftp://mirror/'}", "repository.url", "https or http"},
		{minimal + "repository: {url: 'https://mirror/{version}/'}", "repository.url", "{minor}"},
		{minimal + "repository: {key: kedge.yaml}", "repository.key", "not an OpenPGP"},
		{minimal + "registries: {../a: {}}", `registries["../a"]`, "registry's host"},
		{minimal + "registries: {a: {mirrors: [mirror.example.com]}}", "registries.a.mirrors[0]", "URL"},
		{minimal + "addons: [{name: a, content: b}, {name: a, content: b}]", "addons[1].name", "already given"},
		{minimal + "addons: [{name: a, manifest: 'http://example.com/a'}]", "addons[0].manifest", "https URL"},
		{minimal + "addons: [{name: a, manifest: none}]", "addons[0].manifest", "no such file"},
		{minimal + "addons: [{name: a, manifest: ., sha256: abc}]", "addons[0].sha256", "64 hex"},
		{minimal + "addons: [{name: a}]", "addons[0].manifest", "no manifest, content, chart, secrets or patches"},
		{minimal + "addons: [{name: a, content: b, chart: .}]", "addons[0].chart", "content is given too"},
		{minimal + "addons: [{name: a, content: b, namespace: c}]", "addons[0].namespace", "is for a chart"},
		{minimal + "addons: [{name: a, chart: cilium/cilium}]", "addons[0].chart", "together with repository"},
		{minimal + "addons: [{name: a, chart: 'oci://example.com/a'}]", "addons[0].version", "exact version"},
		{minimal + "addons: [{name: a, chart: a, repository: 'https://example.com', version: ^1.2.0}]", "addons[0].version", "exact version"},
		{minimal + "addons: [{name: a, chart: b/a, repository: 'https://example.com', version: 1.2.0}]", "addons[0].chart", "name alone"},
		{minimal + "addons: [{name: a, chart: ., version: 1.2.0}]", "addons[0].version", "its own version"},
		{minimal + "addons: [{name: a, chart: ., valuesFiles: [none]}]", "addons[0].valuesFiles[0]", "no such file"},
		{minimal + "addons: [{name: a, content: b, replace: [{from: '', to: c}]}]", "addons[0].replace[0].from", "empty"},
		{minimal + "addons: [{name: a, content: b, patches: [{kind: A, name: b}]}]", "addons[0].patches[0].merge", "changes nothing"},
		{minimal + "addons: [{name: a, patches: [{kind: A, name: b, merge: {c: null}}]}]", "addons[0].patches[0].apiVersion", "find the object"},
		{minimal + "addons: [{name: a, patches: [{apiVersion: v1, kind: A, name: b, omit: true}]}]", "addons[0].patches[0].omit", "merge alone"},
		{minimal + "containerd: {cri: {a: .inf}}", "containerd.cri.a", "plain number"},
		{minimal + "virtualIP: 224.0.0.18", "virtualIP", "not an address that a host can serve"},
		{minimal + "virtualIP: 10.0.0.9\nworkers: [{name: a, hosts: [\"ops@10.0.0.9:22\"]}]", "virtualIP", "the address of workers[0].hosts[0]"},
		{minimal + "kubelet: {maxPods: 010}", "kubelet.maxPods", "leading zero"},
		{minimal + "kubelet: {maxPods: 3000000000}", "kubelet.maxPods", "in range"},
		{minimal + "kubelet: {syncFrequency: 60}", "kubelet.syncFrequency", "unit"},
		{minimal + "kubeadm: {cluster: {scheduler: {extraArgs: [{name: --v, value: 1}]}}}", "kubeadm.cluster.scheduler.extraArgs[0].name", "dashes"},
		{minimal + "kubeadm: {patches: none}", "kubeadm.patches", "no such file"},
	}, shapeMistakes...)
}

func TestOneMistakeGivesOneFinding(t *testing.T) {
	for _, tt := range mistakes() {
		t.Run(tt.field, func(t *testing.T) { onlyFinding(t, findings(t, tt.text), tt.field, tt.words) })
	}
}

func TestPatches(t *testing.T) {
	const text = minimal + "kubeadm: {patches: p}"
	c := load(t, text, "p/etcd.yaml", "a: b\n---\nc: d", "p/kube-apiserver0+json.json", "[]", "p/.keep", "", "p/README.md", "")
	equal(t, c.Kubeadm.PatchFiles, map[string][]byte{"etcd.yaml": []byte("a: b\n---\nc: d"), "kube-apiserver0+json.json": []byte("[]")})

	for _, tt := range []struct{ name, content, words string }{
		{"etcd.yml", "a: b", "not named"},
		{"apiserver.yaml", "a: b", "not named"},
		{"etcd+other.yaml", "a: b", "not named"},
		{"etcd.yaml", "a: [", "does not parse"},
		{"etcd.yaml", "[]", "+json"},
		{"etcd+json.yaml", "a: b", "list of operations"},
		{"kubeproxydaemonset.yaml", "a: b", "only from 1.37"},
	} {
		onlyFinding(t, findings(t, text, "p/"+tt.name, tt.content), "kubeadm.patches", tt.words)
	}
	equal(t, len(findings(t, text, "p/a", "", "p/b", "")), 2)
}
