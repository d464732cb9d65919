package e2e

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"kedge/lab"
	"kedge/plan"
)

// cannotStart is a flag that the API server parses, and then exits over.
func cannotStart() []any { return flags("audit-policy-file", "/etc/kubernetes/absent.yaml") }

// goesBack upgrades to an API server that cannot start, and checks that the old one serves again (adm-01).
func goesBack(c *cluster) {
	c.file.Set("kubernetes", lab.NewVersion).Set("kubeadm.cluster.apiServer.extraArgs", cannotStart())
	result := c.try(nil)
	c.fails(result, "control-plane-crash", "kube-apiserver", "absent.yaml")
	if undone := result.steps(plan.StepUndone); len(undone) != 1 {
		c.Errorf("undone: %q", undone)
	}
	for _, host := range c.controlPlanes {
		c.contains(c.on(host, adminKubectl+"--server https://10.77.0.%d:6443 get --raw /version", host), "v"+lab.OldVersion)
		c.equal("the kubelet", c.on(host, "kubelet --version; apt-mark showhold | wc -l"), "Kubernetes v"+lab.OldVersion+"\n3")
	}
	c.equal("cordons", c.kubectl("get nodes -o jsonpath={..unschedulable}"), "")
	c.file.Set("kubeadm.cluster", map[string]any{})
}

// TestRefusalsAndGoingBack is a cluster with one control plane, where nothing else can serve meanwhile.
func TestRefusalsAndGoingBack(t *testing.T) {
	inSuite(t, "e2e")
	c := newCluster(t, 1, 2)
	c.apply()
	c.file.Set("kubernetes", lab.NewVersion)

	c.step("all findings at once", func(c *cluster) {
		c.deployWeb(1, "minAvailable: 1")                                                                   // drain-01
		c.kubectl(`run lone --image %s --overrides '{"spec":{"nodeName":"h21"}}'`, lab.WebImage)            // drain-03
		c.kubectl("-n kube-system create pdb second --selector k8s-app=kube-dns --max-unavailable 1")       // invariant 17
		c.on(22, "echo 'maxPods: 200' >>/var/lib/kubelet/config.yaml")                                      // adm-21
		c.on(21, "echo KUBELET_EXTRA_ARGS=--runonce=false >/etc/default/kubelet")                           // adm-04
		c.on(11, `sed -i '/- kube-scheduler$/a\    - --v=2' /etc/kubernetes/manifests/kube-scheduler.yaml`) // adm-03
		c.kubectl("get --raw /apis/flowcontrol.apiserver.k8s.io/v1beta3/flowschemas")
		c.until(11, "pgrep -f 'kube-scheduler --v=2'")

		before := c.fingerprint(21, 22)
		result := c.try(nil)
		c.refuses(result.plan, "budget-blocks", "default/web-", "ignore-budget=default/web")
		c.refuses(result.plan, "lose-pod", "h21", "lose-pod=default/lone")
		c.refuses(result.plan, "budget-overlap", "kube-system/coredns and kube-system/second")
		c.refuses(result.plan, "erase-edits", "h22", "maxPods")
		c.refuses(result.plan, "erase-edits", "h11", "--v", "scheduler.extraArgs")
		c.refuses(result.plan, "removed-flag", "h21", "/etc/default/kubelet", "--runonce")
		c.refuses(result.plan, "removed-api", "flowschemas.v1beta3")
		c.equal("steps run", result.steps(plan.StepStarted), []string(nil))
		c.equal("the workers", c.fingerprint(21, 22), before)

		c.kubectl("-n kube-system delete pdb second")
		c.on(21, "echo KUBELET_EXTRA_ARGS= >/etc/default/kubelet")
		c.kubectl("delete pod/lone pdb/web --now")
		c.on(11, "sed -i '/- --v=2$/d' /etc/kubernetes/manifests/kube-scheduler.yaml")
		c.on(22, "sed -i '/^maxPods/d' /var/lib/kubelet/config.yaml")
	})
	allow := []string{"--allow", "removed-api=flowschemas.v1beta3.flowcontrol.apiserver.k8s.io"}

	c.step("a full disk", func(c *cluster) { // host-11
		c.on(22, "mkdir /tmp/lib; mount --bind /var/lib /tmp/lib; mount --make-rprivate /tmp/lib")
		c.on(22, `mount -t tmpfs -o size=20m tmpfs /var/lib; cd /tmp/lib; for name in *; do ln -s /tmp/lib/$name /var/lib; done`)
		refused := c.plan()
		c.on(22, "umount -l /var/lib")
		c.refuses(refused, "disk-space", "h22", "has 20 MiB")
	})
	c.step("what cannot be had or parsed stops the run before any restart", func(c *cluster) {
		stopsEarly := func(name string, words ...string) {
			c.Helper()
			result := c.try(nil, allow...)
			c.fails(result, name, words...)
			c.equal("the backups", c.on(11, "ls /var/lib/kedge/backups 2>/dev/null || true"), "")
		}
		c.file.Set("kubeadm.cluster.apiServer.extraArgs", flags("no-such-flag", "1")) // adm-01
		stopsEarly("flag-rejected", "kube-apiserver", "--no-such-flag")
		c.file.Set("kubeadm.cluster", map[string]any{}).Set("kubelet.featureGates", map[string]any{"CloudDualStackNodeIPs": true})
		stopsEarly("flag-rejected", "CloudDualStackNodeIPs") // 1.31 has this gate, and 1.32 has not
		delete(c.file, "kubelet")
		c.file.Set("kubeadm.cluster.etcd.local.imageTag", "3.5.99-0")
		stopsEarly("image-pull", "etcd:3.5.99-0")
		c.file.Set("kubeadm.cluster", map[string]any{})
	})
	c.step("an API server that cannot start is put back", func(c *cluster) {
		c.on(11, "crictl stop -t 30 $(crictl ps -q --name kube-apiserver)") // which forgets the deprecated call
		c.until(11, adminKubectl+"get --raw /readyz")
		goesBack(c)
	})
	c.step("so it is when kedge dies first, and the API is down", func(c *cluster) {
		c.file.Set("kubeadm.cluster.apiServer.extraArgs", cannotStart())
		c.killed(at(plan.StepWaiting, "h11", "restart", kill))
		c.file.Set("kubeadm.cluster", map[string]any{})
		c.fails(c.try(nil), "control-plane-crash", "absent.yaml", "undone")
		c.contains(c.kubectl("get --raw /version"), lab.OldVersion)
	})
	c.step("a kubelet that cannot start is put back, and the rollout stops", func(c *cluster) {
		c.file["workers"] = []any{map[string]any{"name": "general", "hosts": []any{"10.77.0.21", "10.77.0.22"}, "kubeletArgs": map[string]any{"no-such-flag": "1"}}}
		c.fails(c.try(nil), "kubelet-crash", "h21", "no-such-flag")
		c.until(11, adminKubectl+"get node h21 h22 --no-headers | grep -c ' Ready .*v"+lab.OldVersion+"' | grep -x 2")
		c.equal("the package", c.on(21, "dpkg-query -W -f '${Version} ${Status}' kubelet"), lab.OldVersion+"-1.1 hold ok installed")
	})
	c.step("a drain has a deadline", func(c *cluster) {
		c.file["workers"] = []any{map[string]any{"name": "general", "hosts": []any{"10.77.0.21", "10.77.0.22"}, "drain": map[string]any{"timeout": "12s"}}}
		c.kubectl(`patch deployment web -p '{"spec":{"template":{"spec":{"nodeSelector":{"kubernetes.io/hostname":"h21"},"volumes":[{"name":"scratch","emptyDir":{}}]}}}}'`)
		c.kubectl("rollout status deployment/web")
		c.until(11, "test $("+adminKubectl+"get pods -o name | wc -l) = 1")
		out, _ := c.kedge("plan")
		c.contains(out, "the emptyDir of default/web-") // drain-02
		result := c.try(at(plan.StageStarted, "", "", func(*os.Process) { c.kubectl("create pdb late --selector app=web --min-available 1") }))
		c.fails(result, "drain-timeout", "h21", "default/web-", "budget default/late")
		c.equal("cordons", c.kubectl("get nodes -o jsonpath={..unschedulable}"), "")
	})
	c.step("what is allowed by name goes ahead, and the user's cordon stays", func(c *cluster) {
		c.kubectl(`run lone --image %s --overrides '{"spec":{"nodeName":"h21"}}'`, lab.WebImage)
		c.file["workers"] = []any{map[string]any{"name": "general", "hosts": []any{"10.77.0.21", "10.77.0.22"}}}
		c.apply("--allow", "lose-pod=default/lone", "--allow", "ignore-budget=default/late", "--limit", "h21")
		c.kubectl("cordon h22")
		c.apply()
		c.equal("h22's cordon", c.kubectl("get node h22 -o jsonpath={..unschedulable}"), "true")
		c.kubectl("uncordon h22")
		c.isSettledAt(lab.NewVersion)
	})
	c.step("a downgrade", func(c *cluster) { // adm-16
		c.file.Set("kubernetes", lab.OldVersion)
		c.refuses(c.plan(), "downgrade", lab.NewVersion)
	})
}

// TestInterruptedRollout is a 3+3 upgrade that is approved once and then meets one interruption after another.
func TestInterruptedRollout(t *testing.T) {
	inSuite(t, "e2e")
	c := newCluster(t, 3, 3)
	c.apply()

	c.step("a sick etcd member", func(c *cluster) {
		c.file.Set("kubernetes", lab.NewVersion)
		c.on(13, "pkill -STOP -x etcd")
		refused := c.plan()
		c.on(13, "pkill -CONT -x etcd")
		c.refuses(refused, "etcd-unhealthy", "h13")
		c.eventually("a sound plan", func() error { return firstOf(c.plan().Refusals) })
	})
	c.step("an API server that cannot start is put back", func(c *cluster) {
		endAPI := c.useAPI()
		goesBack(c)
		endAPI()
	})

	c.file["workers"] = []any{map[string]any{
		"name": "general", "hosts": []any{"10.77.0.21", "10.77.0.22", "10.77.0.23"}, "maxUnavailable": 2,
		"hooks": map[string]any{
			"beforeDrain": []any{map[string]any{"local": `echo "$KEDGE_NODE" >>drained`}},
			"ready":       []any{`echo try >>/tmp/tries; test $(wc -l </tmp/tries) -ge 3`},
		},
	}}
	saved := c.dir + "/approved.json"
	if out, status := c.kedge("plan", "--out", saved); status != 0 {
		t.Fatal(out)
	}
	tonight := []string{"--plan", saved, "--limit", "controlPlane"}

	c.step("a saved plan runs no other step", func(c *cluster) {
		c.on(21, "sysctl -w net.bridge.bridge-nf-call-iptables=0")
		c.refuses(c.try(nil, "--plan", saved).plan, "plan-stale", "h21", "kernel parameters")
		c.on(21, "sysctl -w net.bridge.bridge-nf-call-iptables=1")
		c.file.Set("controlPlane.labels", map[string]any{"a": "b"})
		c.refuses(c.try(nil, "--plan", saved).plan, "plan-stale", "cluster file has changed")
		c.file.Set("controlPlane.labels", map[string]any{})
	})
	c.step("one run at a time, and Ctrl-C finishes the step", func(c *cluster) {
		result := c.try(at(plan.StepStarted, "", "restart", func(kedge *os.Process) {
			out, status := c.kedge("apply", "--yes")
			if status != 1 || !strings.Contains(out, "root@") || !strings.Contains(out, "has been applying since") {
				c.Errorf("the second run ended with %d: %s", status, out)
			}
			must(c, kedge.Signal(os.Interrupt))
		}), tonight...)
		done := result.steps(plan.StepDone)
		if result.ok || !strings.HasSuffix(done[len(done)-1], "/restart") {
			c.Errorf("ok=%v after %q", result.ok, done)
		}
	})
	c.step("a second signal leaves at once", func(c *cluster) {
		signalled := false
		result := c.try(func(event plan.Event, kedge *os.Process) {
			if event.Type == plan.StepStarted && strings.HasSuffix(event.Step, "/restart") && !signalled {
				signalled = true
				must(c, kedge.Signal(syscall.SIGTERM))
				c.until(hostNumber(event.Host), "systemctl is-active kedge-restart")
				must(c, kedge.Signal(syscall.SIGTERM))
			}
		}, tonight...)
		if started := result.steps(plan.StepStarted); result.ok || slices.Contains(result.steps(plan.StepDone), started[len(started)-1]) {
			c.Errorf("ok=%v, and %q ended", result.ok, started[len(started)-1])
		}
	})
	c.step("dropped and silent connections are redialled", func(c *cluster) { // ssh-11
		restarts := 0
		c.succeeds(c.try(func(event plan.Event, _ *os.Process) {
			if event.Type != plan.StepStarted || !strings.HasSuffix(event.Step, "/restart") {
				return
			}
			host := hostNumber(event.Host)
			c.until(host, "systemctl is-active kedge-restart")
			if restarts++; restarts == 1 {
				c.on(host, "systemd-run sh -c 'iptables -I INPUT -p tcp --dport 22 -j DROP; sleep 25; iptables -D INPUT -p tcp --dport 22 -j DROP'")
				return
			}
			for _, each := range c.controlPlanes {
				c.on(each, "pkill -f '^sshd: ops'")
			}
		}, tonight...))
		c.equal("restarts", restarts, 2)
		c.equal("kubelets", c.kubectl("get nodes -o jsonpath={..kubeletVersion}"), "v1.32.3 v1.32.3 v1.32.3 v1.31.4 v1.31.4 v1.31.4")
	})
	c.step("the workers, one first and then two at a time", func(c *cluster) {
		var order []string
		c.succeeds(c.try(func(event plan.Event, _ *os.Process) {
			if event.Type == plan.StepStarted && strings.HasSuffix(event.Step, "/drain") {
				order = append(order, "out")
			} else if event.Type == plan.StepDone && strings.HasSuffix(event.Step, "/ready-1") {
				order = append(order, "in")
			}
		}, "--plan", saved))
		c.equal("the order", order, []string{"out", "in", "out", "out", "in", "in"})
		c.equal("the local hook", len(strings.Fields(read(c, c.dir+"/drained"))), 3)
		c.equal("the ready hook", c.on(23, "wc -l </tmp/tries"), "3")
		c.isSettledAt(lab.NewVersion)
	})
	c.step("a dead worker is skipped, and blocks nothing", func(c *cluster) { // invariant 15
		must(c, c.lab.Host(23).PowerOff(c.Context()))
		c.file.Set("kubelet.maxPods", 99).Set("kubeadm.cluster.etcd.local.extraArgs", flags("snapshot-count", "9000"))
		result := c.try(nil)
		if result.ok || len(result.plan.Skipped) != 1 || result.plan.Skipped[0].Where != "h23" {
			c.Errorf("ok=%v, skipped %+v, %+v", result.ok, result.plan.Skipped, result.problems)
		}
		c.on(12, "pgrep -f -- 'etcd .*--snapshot-count=9000'") // adm-08
		must(c, c.lab.Host(23).Boot(c.Context()))
		c.eventually("a sound plan", func() error { return firstOf(c.plan().Refusals) })
		c.apply()
		c.until(11, adminKubectl+"get nodes -o jsonpath={..capacity.pods} | grep -x '99 99 99 99 99 99'")
		c.isSettledAt(lab.NewVersion)
	})
}

// TestUnusualSingleNode upgrades a cluster that departs from kubeadm's own in the ways that trip kubeadm up.
func TestUnusualSingleNode(t *testing.T) {
	inSuite(t, "e2e")
	c := newCluster(t, 1, 0)
	c.apply()
	c.deployWeb(2, "minAvailable: 1") // drain-04
	image := c.kubectl("-n kube-system get deployment coredns -o jsonpath={..image}")
	c.on(11, "ctr -n k8s.io images tag %[1]s %[1]s-100", image)
	c.kubectl("-n kube-system set image deployment/coredns coredns=%s-100", image)
	c.kubectl("-n kube-system rollout status deployment/coredns")
	c.until(11, "test $(pgrep -c -x coredns) = 2")                               // the old ones are gone, and so out of kube-proxy's rules
	c.kubectl("-n kube-system delete daemonset/kube-proxy configmap/kube-proxy") // its rules stay
	c.file.Set("kubernetes", lab.NewVersion)
	delete(c.file["kubeadm"].(map[string]any), "kubeProxy")

	c.step("a CoreDNS that kubeadm cannot migrate", func(c *cluster) { // adm-06
		c.fails(c.try(nil), "coredns-migration", "dns.disabled")
		c.contains(c.kubectl("get --raw /version"), lab.OldVersion)
		c.file.Set("kubeadm.cluster.dns.disabled", true)
	})
	c.step("a health-check Job that cannot run at first", func(c *cluster) { // adm-05
		c.kubectl("taint node h11 busy:NoSchedule")
		var said string
		result := c.succeeds(c.try(func(event plan.Event, _ *os.Process) {
			if event.Type == plan.StepWaiting && strings.HasSuffix(event.Step, "/preflight") && said == "" {
				said = event.Text
				c.kubectl("taint node h11 busy-")
			}
		}))
		c.contains(said, "untolerated taint")
		c.contains(strings.Join(result.plan.Notes, "\n"), "h11 is not drained")
	})
	c.step("kube-proxy stays away, and CoreDNS as it was", func(c *cluster) { // invariant 4
		c.contains(c.kubectl("get --raw /version"), lab.NewVersion)
		c.equal("DaemonSets", c.kubectl("-n kube-system get daemonsets -o name"), "")
		c.equal("CoreDNS", c.kubectl("-n kube-system get deployment coredns -o jsonpath={..image}"), image+"-100")
		c.appliesNothing()
	})
	c.step("etcd is never started over an empty folder", func(c *cluster) { // invariant 8
		c.on(11, "mount -t tmpfs tmpfs /var/lib/etcd") // the running member keeps its own view
		c.file.Set("kubeadm.cluster.scheduler.extraArgs", flags("v", "2"))
		before := c.on(11, "pgrep -x etcd")
		c.fails(c.try(nil), "etcd-empty", "/var/lib/etcd")
		c.equal("etcd's process", c.on(11, "pgrep -x etcd"), before)
	})
}

func firstOf(problems []plan.Problem) error {
	if len(problems) == 0 {
		return nil
	}
	return problems[0]
}

func hostNumber(name string) int { return int(name[1]-'0')*10 + int(name[2]-'0') }
