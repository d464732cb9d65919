package e2e

import (
	"fmt"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kedge/lab"
)

// The checks use kubeadm, kubectl and the hosts' own tools as judges, and none of kedge's code.

// isSettledAt checks that the cluster is whole at a version, and that kedge left nothing behind.
func (c *cluster) isSettledAt(version string) {
	c.Helper()
	if p := c.plan(); !p.Empty() || len(p.Refusals) > 0 {
		c.Errorf("the plan is not empty: %+v", p)
	}
	api := c.api()
	c.eventually("nodes", func() error {
		nodes, err := api.CoreV1().Nodes().List(c.Context(), metav1.ListOptions{})
		if err != nil || len(nodes.Items) != len(c.hosts()) {
			return fmt.Errorf("%d nodes, %w", len(nodes.Items), err)
		}
		for _, node := range nodes.Items {
			ready := false
			for _, condition := range node.Status.Conditions {
				ready = ready || condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
			}
			if !ready || node.Spec.Unschedulable || node.Status.NodeInfo.KubeletVersion != "v"+version {
				return fmt.Errorf("%s: ready %v, cordoned %v, at %s", node.Name, ready, node.Spec.Unschedulable, node.Status.NodeInfo.KubeletVersion)
			}
		}
		return nil
	})
	c.contains(c.kubectl("-n kube-system get configmap kubeadm-config -o yaml"), "kubernetesVersion: v"+version)
	c.contains(c.kubectl("-n kube-system get daemonset kube-proxy -o yaml"), "kube-proxy:v"+version)
	c.kubectl("-n kube-system rollout status --timeout=2m deployment/coredns daemonset/kube-proxy")
	if tokens := c.on(c.controlPlanes[0], "kubeadm token list"); strings.Contains(tokens, "kedge") {
		c.Errorf("a token is left:\n%s", tokens)
	}
	for _, host := range c.hosts() {
		c.equal("packages", c.on(host, `dpkg-query -W -f '${Version} ${Status}\n' kubeadm kubelet kubectl | sort -u`), version+"-1.1 hold ok installed")
		c.equal("leftovers", c.on(host, "find /etc /var/lib/kedge -name '.*.kedge-*'; cd /var/lib/kedge; ls -A pending; ls -d releases operation.json /run/kedge-setup 2>/dev/null || true"), "")
	}
	for _, host := range c.controlPlanes {
		c.contains(c.on(host, adminKubectl+"--server https://10.77.0.%d:6443 get --raw /version", host), `"v`+version+`"`)
	}
}

func (c *cluster) contains(text, want string) {
	c.Helper()
	if !strings.Contains(text, want) {
		c.Errorf("no %q in:\n%s", want, text)
	}
}

func (c *cluster) equal(what string, got, want any) {
	c.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		c.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// kubeadmAgrees checks that kubeadm's own upgrade, run dry, would write the manifests that run.
func (c *cluster) kubeadmAgrees() {
	c.Helper()
	for _, host := range c.controlPlanes {
		c.on(host, `dry=$(mktemp -d)
			KUBEADM_UPGRADE_DRYRUN_DIR=$dry kubeadm upgrade node phase control-plane --dry-run --patches /var/lib/kedge/patches >$dry.out
			for pod in kube-apiserver kube-controller-manager kube-scheduler; do
				awk -v pod="/$pod.yaml\"" '/^\[/ { on = index($0, pod); next } on { sub(/^\t/, ""); print }' $dry.out | diff - /etc/kubernetes/manifests/$pod.yaml
			done
			# Its dry run leaves etcd out, so that one is rendered from the stored configuration.
			{
				printf 'apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\nlocalAPIEndpoint: {advertiseAddress: 10.77.0.%d}\n---\n'
				`+adminKubectl+`-n kube-system get configmap kubeadm-config -o jsonpath={.data.ClusterConfiguration}
			} >$dry.yaml
			mkdir -p $dry; KUBEADM_INIT_DRYRUN_DIR=$dry kubeadm init phase etcd local --dry-run --config $dry.yaml >/dev/null
			diff "$(find $dry -name etcd.yaml)" /etc/kubernetes/manifests/etcd.yaml`, host)
	}
}

// expiries has the end of every leaf certificate and kubeconfig on the control planes, by host and file.
func (c *cluster) expiries() map[string]time.Time {
	c.Helper()
	ends := map[string]time.Time{}
	for _, host := range c.controlPlanes {
		listing := c.on(host, `cd /etc/kubernetes
			for file in $(find pki -name '*.crt' ! -name '*ca.crt'); do echo "$file $(openssl x509 -noout -enddate -in $file)"; done
			for file in $(grep -l client-certificate-data *.conf | grep -v kubelet); do
				echo "$file $(awk '/client-certificate-data/ { print $2 }' $file | base64 -d | openssl x509 -noout -enddate)"
			done`)
		for line := range strings.Lines(listing) {
			file, date, _ := strings.Cut(strings.TrimSpace(line), " notAfter=")
			end, err := time.Parse("Jan _2 15:04:05 2006 MST", date)
			must(c, err)
			ends[fmt.Sprint(host, " ", file)] = end
		}
	}
	return ends
}

func (c *cluster) expiriesMovedSince(before map[string]time.Time) {
	c.Helper()
	if len(before) < 10*len(c.controlPlanes) {
		c.Errorf("only %d certificates were found", len(before))
	}
	after := c.expiries()
	for file, end := range before {
		if !after[file].After(end) {
			c.Errorf("%s still ends at %s", file, after[file])
		}
	}
}

// fingerprint changes when a package, a service's process, a container or a file of the node's does.
func (c *cluster) fingerprint(hosts ...int) map[int]string {
	c.Helper()
	prints := map[int]string{}
	for _, host := range hosts {
		prints[host] = c.on(host, `dpkg-query -W -f '${Package} ${Version} ${Status}\n' | sha256sum
			systemctl show kubelet containerd ssh --property=Id,InvocationID
			systemctl list-unit-files --no-legend --state=enabled,disabled,masked | sha256sum
			! command -v crictl >/dev/null || crictl ps --quiet --label io.kubernetes.pod.namespace=kube-system | sort
			find /etc /var/lib/kedge /var/lib/kubelet/config.yaml -type f -printf '%p %T@\n' 2>/dev/null | sort || true`)
	}
	return prints
}

// appliesNothing checks that another apply changes and restarts nothing.
func (c *cluster) appliesNothing() {
	c.Helper()
	before := c.fingerprint(c.hosts()...)
	if result := c.apply(); !result.plan.Empty() || len(result.events) > 0 {
		c.Errorf("a second apply did %+v", result.events)
	}
	c.equal("hosts after a second apply", c.fingerprint(c.hosts()...), before)
}

// reachesServiceByName checks that a pod on one host reaches, by its DNS name, a Service whose pod is on another.
func (c *cluster) reachesServiceByName(from, to int) {
	c.Helper()
	c.kubectl(`run far --image %s --overrides '{"spec":{"nodeName":"h%d"}}' --expose --port 8080`, lab.WebImage, to)
	c.kubectl(`run near --image %s --overrides '{"spec":{"nodeName":"h%d"}}'`, lab.WebImage, from)
	c.until(c.controlPlanes[0], adminKubectl+"exec near -- web get http://far.default.svc.cluster.local:8080 | grep -x far")
	c.kubectl("delete --now pod/near pod/far service/far")
}
