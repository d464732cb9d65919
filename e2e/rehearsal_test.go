package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"kedge/lab"
	"kedge/plan"
	"kedge/rehearsal"
)

// rehearsed is what one `kedge rehearse --json` printed.
type rehearsed struct {
	outcome
	rehearsal.Report
}

// rehearseCommand finds a stand-in for Vagrant, whose machines are hosts 31 and up.
func (c *cluster) rehearseCommand(args ...string) *exec.Cmd {
	c.Helper()
	programs, err := filepath.Abs("testdata/bin")
	must(c, err)
	cmd := c.command(append([]string{"rehearse", "--driver", "vagrant"}, args...)...)
	cmd.Env = append(cmd.Env, "PATH="+programs+":"+os.Getenv("PATH"), "LAB_KEY="+c.lab.SSHKey(), "LAB_CALLS="+filepath.Join(c.dir, "calls"))
	return cmd
}

// rehearse gives the twin blank machines.
func (c *cluster) rehearse(machines int, args ...string) rehearsed {
	c.Helper()
	for i := range machines {
		must(c, c.lab.Host(31+i).Wipe(c.Context()))
	}
	return c.reportOf(c.rehearseCommand(append(args, "--json")...))
}

func (c *cluster) reportOf(cmd *exec.Cmd) (result rehearsed) {
	c.Helper()
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, c.Output()
	if os.Getenv("KEDGE_TRACE") != "" {
		cmd.Stdout = io.MultiWriter(&out, os.Stdout)
	}
	err := cmd.Run()
	for text := range bytes.Lines(out.Bytes()) {
		var line struct {
			Type     string
			OK       bool
			Plan     plan.Plan
			Problems []plan.Problem
		}
		must(c, json.Unmarshal(text, &line))
		switch line.Type {
		case "plan":
			result.plan = line.Plan
		case "rehearsal":
			c.Logf("%s", text)
			must(c, json.Unmarshal(text, &result.Report))
		case "result":
			result.ok, result.problems = line.OK, line.Problems
		}
	}
	if (err == nil) != result.ok || result.Passed != result.ok {
		c.Errorf("kedge ended with %v, the result says ok=%v, and the report passed=%v", err, result.ok, result.Passed)
	}
	return result
}

// objectsDigest changes with any object that no controller keeps rewriting.
func (c *cluster) objectsDigest() string {
	return c.kubectl(`get namespaces,configmaps,secrets,serviceaccounts,services,deployments,daemonsets,pdb,crd,clusterrolebindings,pods -A ` +
		`-o jsonpath='{range .items[*]}{.kind} {.metadata.name} {.metadata.uid} {.metadata.generation} {.data} {.spec}{"\n"}{end}' | sha256sum`)
}

const productionSecret = "only-production-knows"

func secretAddon(name string, rehearse bool) map[string]any {
	return map[string]any{"name": name, "rehearse": rehearse, "content": `{apiVersion: v1, kind: Namespace, metadata: {name: ` + name + `}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: ` + name + `}, stringData: {password: ` + productionSecret + `}}`}
}

// TestRehearsal covers row 22 of the invariants.
func TestRehearsal(t *testing.T) {
	inSuite(t, "rehearsal")
	c := newCluster(t, 1, 1)
	const keys = "/etc/kubernetes/keys/encryption.yaml"
	encrypted := []string{"encryption-provider-config", keys}
	hookRan := filepath.Join(c.dir, "hook-ran")
	c.file.Set("endpoint", lab.Endpoint).Set("addons", []any{secretAddon("tried", true), secretAddon("external-dns", false)}).
		Set("controlPlane.os.files", []any{
			map[string]any{"path": "/etc/backup.conf", "content": "token=" + productionSecret},
			map[string]any{"path": keys, "content": `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources: [{resources: [secrets], providers: [{aescbc: {keys: [{name: first, secret: cHJvZHVjdGlvbi1rZXktMQ==}]}}, {identity: {}}]}]`},
		}).
		Set("kubeadm.cluster.apiServer.extraVolumes", []any{map[string]any{"name": "keys", "hostPath": filepath.Dir(keys), "mountPath": filepath.Dir(keys)}}).
		Set("kubeadm.cluster.apiServer.extraArgs", flags(append(encrypted, "feature-gates", "CloudDualStackNodeIPs=true")...)) // 1.32 has no such gate
	c.apply()
	c.file.Set("kubernetes", lab.NewVersion).Set("hooks.beforeDrain", []any{map[string]any{"local": "touch " + hookRan}})
	c.until(11, "! "+adminKubectl+"get pods -A | grep Terminating") // a replica of CoreDNS has just moved
	hosts, objects := c.fingerprint(11, 21), c.objectsDigest()
	twin := filepath.Join(c.dir, "kedge", "twins", "lab")

	c.part("a flag that only the new version rejects", func(c *cluster) {
		result := c.rehearse(2)
		c.fails(result.outcome, "flag-rejected", "twin-cp1", "CloudDualStackNodeIPs")
		if !slices.ContainsFunc(result.Stages, func(s rehearsal.Stage) bool { return s.Name == "Build the twin at "+lab.OldVersion && !s.Failed }) {
			c.Errorf("the old version did not take the flag: %+v", result.Stages)
		}
		calls, _ := os.ReadFile(filepath.Join(c.dir, "calls"))
		c.equal("Vagrant's commands", strings.Fields(string(calls)), []string{"up", "status", "ssh-config", "destroy"})
		if _, err := os.Stat(twin); err == nil {
			c.Error("the twin's folder is left")
		}
	})
	c.part("a good upgrade", func(c *cluster) {
		c.file.Set("kubeadm.cluster.apiServer.extraArgs", flags(encrypted...)).Set("kubelet.maxPods", 77)
		defer func() {
			out, err := c.rehearseCommand("--destroy").CombinedOutput()
			must(c, err)
			c.contains(string(out), "is removed")
		}()
		result := c.rehearse(2, "--keep")
		c.succeeds(result.outcome)
		c.equal("the versions", result.From.String()+" "+result.To.String(), lab.OldVersion+" "+lab.NewVersion)
		c.equal("the system", result.Machines[1].System, "debian-12")
		if result.API.Failed == 0 || result.API.Failed > result.API.Probes/2 || result.DNS.Probes < 50 || result.DNS.Failed > result.DNS.Probes/2 {
			c.Errorf("one control plane's restart shows as %+v for the API and %+v for DNS", result.API, result.DNS)
		}
		for _, left := range []string{"hooks", "endpoint", "/etc/backup.conf", keys, "external-dns"} {
			c.contains(strings.Join(result.LeftOut, "\n"), left)
		}

		config, err := clientcmd.BuildConfigFromFlags("", result.Kept.Kubeconfig)
		must(c, err)
		config.Dial = c.lab.DialContext
		nodes, err := kubernetes.NewForConfigOrDie(config).CoreV1().Nodes().List(c.Context(), metav1.ListOptions{})
		must(c, err)
		var seen []string
		for _, node := range nodes.Items {
			seen = append(seen, node.Name, node.Status.NodeInfo.KubeletVersion, node.Status.Capacity.Pods().String())
		}
		c.equal("the twin's nodes", seen, []string{"twin-cp1", "v" + lab.NewVersion, "77", "twin-w1", "v" + lab.NewVersion, "77"})
		out, err := c.lab.Command(c.Context(), binary, "plan", "--detailed-exitcode", "-f", result.Kept.File).CombinedOutput()
		if err != nil {
			c.Errorf("the kept file does not describe the twin: %v\n%s", err, out)
		}
		out, _ = c.rehearseCommand().CombinedOutput()
		c.contains(string(out), "has a twin already")
		c.isApartFromProduction(twin)
	})
	c.part("the real cluster is untouched", func(c *cluster) {
		c.equal("its hosts", c.fingerprint(11, 21), hosts)
		c.equal("its objects", c.objectsDigest(), objects)
		if _, err := os.Stat(hookRan); err == nil {
			c.Error("a hook ran")
		}
	})
	c.part("with no cluster the creation is rehearsed, and an addon's dry run can fail it", func(c *cluster) {
		for _, host := range []int{21, 32} {
			must(c, c.lab.Host(host).PowerOff(c.Context()))
		}
		for _, host := range []int{11, 31} {
			must(c, c.lab.Host(host).Wipe(c.Context()))
		}
		c.file = c.lab.ClusterFile(lab.NewVersion, []int{11}, nil).Set("addons", []any{map[string]any{"name": "shop", "content": `{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {ports: [{port: 70000}]}}`}})
		out, err := c.rehearseCommand().CombinedOutput()
		c.Logf("%s", out)
		for _, words := range []string{"Create twin-lab at " + lab.NewVersion, "The rehearsal failed: creating lab", "Service shop/web", "between 1 and 65535"} {
			c.contains(string(out), words)
		}
		c.equal("failed", err != nil, true)
		c.equal("the real host", c.on(11, "ls -d /etc/kubernetes /var/lib/kedge 2>/dev/null || true"), "")
	})
}

// isApartFromProduction looks at a kept twin of hosts 11 and 21, on hosts 31 and 32.
func (c *cluster) isApartFromProduction(folder string) {
	const ca = "cat /etc/kubernetes/pki/ca.crt"
	if c.on(31, ca) == c.on(11, ca) {
		c.Error("the twin has the real CA")
	}
	c.contains(c.on(31, adminKubectl+"-n kube-system get configmap kubeadm-config -o yaml"), "controlPlaneEndpoint: 10.77.0.31:6443")
	c.equal("the twin's Secrets", c.on(31, adminKubectl+`get secrets -A --field-selector metadata.name=login -o go-template='{{range .items}}{{.metadata.namespace}} {{.data.password | base64decode}}{{end}}'`), "tried kedgeTwinDummy00")
	patterns := []string{"-rl", "-e", productionSecret, "-e", "cHJvZHVjdGlvbi1rZXktMQ", "-e", "b25seS1wcm9kdWN0aW9uLWtub3dz"}
	c.equal("secrets on the twin", c.on(31, "grep %s /etc /var/lib/kedge /var/lib/etcd || true", strings.Join(patterns, " ")), "")
	found, _ := exec.CommandContext(c.Context(), "grep", append(patterns, folder)...).CombinedOutput()
	c.equal("secrets in its folder", string(found), "")

	// A pod's packets are forwarded, as are those of a namespace behind the node.
	const reached = `for to in 10.77.0.11/22 fd77::11/22 10.77.0.21/10250 10.77.0.1/6443 10.77.0.1/5000; do
		if %s timeout 2 bash -c ": </dev/tcp/$to" 2>/dev/null; then echo $to; fi; done`
	c.equal("what a real host reaches", len(strings.Fields(c.on(21, reached, ""))), 5)
	c.on(31, adminKubectl+`run inside --image %s --overrides '{"spec":{"nodeName":"twin-w1"}}'; `+adminKubectl+"wait --for condition=Ready pod/inside", lab.WebImage)
	c.equal("what a pod reaches", c.on(32, reached, "nsenter --net --target $(pgrep -x web)"), "10.77.0.1/5000")
	c.equal("what a node reaches", c.on(31, reached, ""), "10.77.0.1/5000")
	must(c, c.lab.Host(32).PowerOff(c.Context()))
	must(c, c.lab.Host(32).Boot(c.Context()))
	c.equal("what it reaches after a boot", c.on(32, reached, ""), "10.77.0.1/5000")
}

// TestRehearsalWithoutAccess has no real host running.
func TestRehearsalWithoutAccess(t *testing.T) {
	inSuite(t, "rehearsal")
	c := newCluster(t, 0, 0)
	c.file = c.lab.ClusterFile(lab.NewVersion, []int{11, 12, 13, 14, 15}, []int{21, 22})
	c.fails(c.rehearse(0).outcome, "cluster-unread", "--from-version")
	result := c.rehearse(4, "--from-version", lab.OldVersion)
	c.succeeds(result.outcome)
	c.equal("the machines", len(result.Machines), 4)
	c.equal("what is blocked", len(result.Blocked), 8)
	for host := 31; host <= 34; host++ {
		c.equal("the kubelet", c.on(host, "kubelet --version"), "Kubernetes v"+lab.NewVersion)
	}
	if result.API.Probes < 100 || result.API.Seconds > 5 {
		c.Errorf("three control planes show as %+v", result.API)
	}
}

// TestRehearsalOfAClusterMadeByHand has a file that says nothing of the cluster's settings.
func TestRehearsalOfAClusterMadeByHand(t *testing.T) {
	inSuite(t, "rehearsal")
	c := newCluster(t, 1, 0)
	byHand := c.runbook()
	byHand.Settings = "scheduler: {extraArgs: [{name: profiling, value: 'false'}]}"
	must(t, byHand.Create(t.Context(), lab.OldVersion))
	c.on(11, "echo KUBELET_EXTRA_ARGS=--node-status-max-images=7 >/etc/default/kubelet; systemctl restart kubelet")
	c.runsWith(11, "kubelet", "max-images=7")
	c.file.Set("kubernetes", lab.NewVersion)
	result := c.rehearse(1)
	c.succeeds(result.outcome)
	c.contains(strings.Join(result.LeftOut, "\n"), "flannel stands in")
	// The stand-in for Vagrant leaves the machine running.
	c.contains(c.on(31, "pgrep -a -x kube-scheduler"), "--profiling=false")
	c.contains(c.on(31, "pgrep -a -x kubelet; kubelet --version"), "max-images=7\nKubernetes v"+lab.NewVersion)
}
