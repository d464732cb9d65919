package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"kedge/lab"
	"kedge/plan"
)

// likeKubeVIP stands in for kube-vip, which cannot be had here: it takes the address only once admin.conf may read a Lease on the local server.
const likeKubeVIP = `until ` + adminKubectl + `--server https://10.77.0.11:6443 -n kube-system get leases; do sleep 1; done; ip address add 10.77.0.100/32 dev eth0`

const kubeVIPPod = `{apiVersion: v1, kind: Pod, metadata: {name: kube-vip, namespace: kube-system}, spec: {hostNetwork: true,
  containers: [{name: vip, image: "registry.k8s.io/pause:3.10", volumeMounts: [{name: admin, mountPath: /admin.conf}]}],
  volumes: [{name: admin, hostPath: {path: /etc/kubernetes/admin.conf}}]}}`

func encryptionWith(names ...string) string {
	var providers []string
	for _, name := range names {
		provider := fmt.Sprintf("{aescbc: {keys: [{name: %s, secret: %s}]}}", name, secretOf(name))
		if name == "identity" {
			provider = "{identity: {}}"
		}
		providers = append(providers, provider)
	}
	return "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources: [{resources: [secrets], providers: [" + strings.Join(providers, ", ") + "]}]\n"
}

func secretOf(name string) string {
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%32s", name))
}

// TestReconfiguring covers adm-08 and adm-15, and INVARIANTS row 16.
func TestReconfiguring(t *testing.T) {
	inSuite(t, "day2")
	c := newCluster(t, 2, 0, lab.OldVersion)
	files := func(policy string, keys ...string) {
		list := []any{
			map[string]any{"path": "/etc/kubernetes/manifests/kube-vip.yaml", "content": kubeVIPPod},
			map[string]any{"path": "/etc/api/audit.yaml", "content": policy},
		}
		if len(keys) > 0 {
			list = append(list, map[string]any{"path": "/etc/api/keys.yaml", "content": encryptionWith(keys...)})
		}
		c.file.Set("controlPlane.os.files", list)
	}
	policy, audit := fmt.Sprintf(auditPolicy, "secrets"), flags("audit-policy-file", "/etc/api/audit.yaml", "audit-log-path", "/var/log/audit/log")
	files(policy)
	c.file.Set("endpoint", "10.77.0.100").Set("kubeadm.cluster.apiServer.extraArgs", audit).Set("kubeadm.cluster.apiServer.extraVolumes", []any{
		map[string]any{"name": "api", "hostPath": "/etc/api", "mountPath": "/etc/api"},
		map[string]any{"name": "audit", "hostPath": "/var/log/audit", "mountPath": "/var/log/audit", "pathType": "DirectoryOrCreate"},
	})
	const sysctl = "cat /proc/sys/net/ipv4/tcp_keepalive_time"
	former := c.on(11, sysctl)
	c.file.Set("os.sysctl", map[string]any{"net.ipv4.tcp_keepalive_time": 123}).Set("os.services", []string{"containerd"})

	c.step("created behind an address that needs the admin's rights", func(c *cluster) {
		c.on(11, "systemd-run --quiet sh -c '%s'", likeKubeVIP)
		c.apply()
		c.kubectl("create secret generic early --from-literal=key=value")
	})
	c.aside("a removed sysctl goes back", func(c *cluster) {
		c.equal("the key", c.on(11, sysctl), "123")
		c.file.Set("os", nil)
		shown, _ := c.kedge("plan")
		c.contains(shown, "stop looking after service containerd")
		c.appliesWithNoRestart()
		c.equal("the key", c.on(11, sysctl), former)
	})
	c.aside("a bad audit policy is taken back", func(c *cluster) {
		files("kind: Nonsense\n")
		result := c.try(nil)
		if result.ok || len(result.steps(plan.StepUndone)) != 1 {
			c.Errorf("the run was not undone: %+v %+v", result.problems, result.plan.Refusals)
		}
		for _, host := range c.controlPlanes {
			c.equal("the policy", c.on(host, "cat /etc/api/audit.yaml")+"\n", policy)
			c.on(host, adminKubectl+"--server https://10.77.0.%d:6443 get --raw /readyz", host)
		}
	})
	readable := func(c *cluster) {
		for _, host := range c.controlPlanes {
			c.equal("the secret", c.on(host, adminKubectl+"--server https://10.77.0.%d:6443 get secret early -o jsonpath={.data.key}", host), "dmFsdWU=")
		}
	}
	policy = fmt.Sprintf(auditPolicy, "namespaces")
	c.aside("a key comes in two passes, through a kill", func(c *cluster) {
		c.file.Set("kubeadm.cluster.apiServer.extraArgs", append(audit, flags("encryption-provider-config", "/etc/api/keys.yaml")...))
		files(policy, "one")
		c.refuses(c.plan(), "encryption-keys", "secrets", "identity")
		files(policy, "one", "identity")
		if shown, _ := c.kedge("plan", "--verbose"); strings.Contains(shown, secretOf("one")) {
			c.Errorf("the plan shows the key:\n%s", shown)
		}
		passed := 0
		c.killed(func(event plan.Event, kedge *os.Process) {
			if event.Type == plan.StepDone && strings.HasSuffix(event.Step, "/restart") {
				if passed++; passed == 3 {
					kill(kedge)
				}
			}
		})
		// One server now writes with the key, and the other does not yet.
		for _, host := range c.controlPlanes {
			c.on(host, adminKubectl+"--server https://10.77.0.%d:6443 create secret generic from-%[1]d --from-literal=key=value", host)
		}
		for _, host := range c.controlPlanes {
			c.on(host, adminKubectl+"--server https://10.77.0.%d:6443 get secret from-11 from-12", host)
		}
		c.apply()
		c.on(11, "grep -rqa k8s:enc:aescbc:v1:one: /var/lib/etcd/member")
		c.kubectl("get namespace default")
		c.until(11, `grep -q '"resource":"namespaces"' /var/log/audit/log`)
	})
	c.aside("what is stored is rewritten before a provider goes", func(c *cluster) {
		etcd := c.processes("etcd")
		files(policy, "one")
		c.contains(strings.Join(c.apply().steps(plan.StepDone), "\n"), "/rewrite")
		readable(c)
		c.equal("etcd", c.processes("etcd"), etcd)
	})
	c.aside("images move, and etcd takes a flag and a name", func(c *cluster) {
		c.file.Set("kubeadm.cluster.imageRepository", "ghcr.io").Set("kubeadm.cluster.dns.imageRepository", "ghcr.io/coredns")
		c.file.Set("kubeadm.cluster.etcd.local.extraArgs", flags("snapshot-count", "9000"))
		c.file.Set("kubeadm.cluster.apiServer.certSANs", []string{"api.example.com"}).Set("kubeadm.cluster.etcd.local.peerCertSANs", []string{"etcd.example.com"})
		c.apply()
		c.contains(c.on(12, "openssl x509 -noout -ext subjectAltName -in /etc/kubernetes/pki/etcd/peer.crt"), "etcd.example.com")
		c.runsWith(12, "etcd", "--snapshot-count=9000")
		c.equal("images from the old registry", c.kubectl("-n kube-system get daemonset/kube-proxy deployment/coredns -o yaml | cat - /etc/kubernetes/manifests/[ek][tu]*[dr].yaml | grep -c 'image: registry.k8s.io' || true"), "0")
		readable(c)
	})
	c.aside("a lost cluster file can be read off the cluster", func(c *cluster) {
		began := time.Now()
		empty := c.plan().Empty()
		c.Logf("a plan with nothing to do (%v) took %s", empty, time.Since(began))
		c.adopt()
		c.appliesWithNoRestart()
		c.on(12, "test -e /etc/api/keys.yaml -a -e /etc/kubernetes/manifests/kube-vip.yaml")
	})
}
