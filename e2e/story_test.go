package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"kedge/lab"
	"kedge/plan"
)

// TestThreeAndThree is kedge's main job, and the failure that it exists to end.
func TestThreeAndThree(t *testing.T) {
	inSuite(t, "")
	c := newCluster(t, 3, 3)
	c.file["workers"] = []any{
		map[string]any{"name": "general", "hosts": []any{"10.77.0.21", "10.77.0.22"}},
		map[string]any{
			"name": "storage", "hosts": []any{"10.77.0.23"},
			"labels":      map[string]any{"node-role.kubernetes.io/storage": ""},
			"taints":      []any{"disk=slow:PreferNoSchedule"},
			"kubelet":     map[string]any{"maxPods": 77},
			"kubeletArgs": map[string]any{"node-status-max-images": "7"},
		},
	}
	hasGroupSettings := func(c *cluster) {
		c.equal("h23", c.kubectl("get node -l node-role.kubernetes.io/storage -o jsonpath='{.items[*].metadata.name} {..capacity.pods} {..taints[*].key}'"), "h23 77 disk")
		c.equal("h22", c.kubectl("get node h22 -o jsonpath={..capacity.pods}"), "110")
		c.contains(c.on(23, "ps -o args= -ww -p $(systemctl show kubelet -P MainPID)"), "--node-status-max-images=7")
	}

	c.step("create", func(c *cluster) {
		c.record("blank")
		c.apply()
		c.isSettledAt(lab.OldVersion)
		hasGroupSettings(c)
	})
	c.step("upgrade under load, with Calico straight after", func(c *cluster) {
		c.on(12, "install -D -o ops -m 600 /etc/kubernetes/admin.conf ~ops/.kube/config")
		c.deployWeb(3, "maxUnavailable: 1")
		certificates := c.expiries()
		c.file.Set("kubernetes", lab.NewVersion)
		c.record("running")
		c.file.Set("addons", []any{map[string]any{"name": "calico", "manifest": calico(c), "wait": false}})

		endAPI, endWeb := c.useAPI(), c.useWeb()
		result := c.apply()
		endAPI()
		endWeb()

		for _, event := range result.events {
			if strings.Contains(strings.ToLower(event.Text), "forbidden") {
				c.Errorf("%s met %s", event.Step, event.Text)
			}
		}
		everyObject := c.lab.Host(11).Command(c.Context(), "sh", "-c", adminKubectl+"get -f -")
		everyObject.Stdin = strings.NewReader(read(c, calico(c)))
		must(c, everyObject.Run())
		c.isSettledAt(lab.NewVersion)
		c.expiriesMovedSince(certificates)
		c.on(12, "cmp /etc/kubernetes/admin.conf ~ops/.kube/config; test $(stat -c %U%a ~ops/.kube/config) = ops600")
		c.kubeadmAgrees()
		hasGroupSettings(c)
		c.reachesServiceByName(21, 22)
	})
	c.step("the backup is whole", func(c *cluster) {
		members := c.on(11, `cd $(mktemp -d); archive=/var/lib/kedge/backups/%s-before-%s.tar.gz
			test $(stat -c %%a $archive) = 600; tar -xvf $archive
			test "$(head -c -32 etcd.db | sha256sum | cut -c-64)" = "$(tail -c 32 etcd.db | od -An -tx1 | tr -d ' \n')"
			cat contents.json hosts/h13/etc/kubernetes/manifests/kube-apiserver.yaml`, lab.OldVersion, lab.NewVersion)
		for _, want := range []string{"hosts/h12/etc/kubernetes/pki/ca.key", "hosts/h23/var/lib/kubelet/config.yaml", `"kubelet": "1.31.4-1.1"`, "kube-apiserver:v1.31.4"} {
			c.contains(members, want)
		}
	})
	c.step("a second apply does nothing", (*cluster).appliesNothing)
	c.step("a deleted binding is repaired", func(c *cluster) {
		c.lockOutAdmin("delete clusterrolebinding kubeadm:cluster-admins")
		out, _ := c.kedge("plan")
		c.contains(out, "repair the missing binding kubeadm:cluster-admins")
		c.apply()
		c.kubectl("get nodes")
	})
}

func (c *cluster) lockOutAdmin(command string) {
	c.Helper()
	c.kubectl(command)
	c.until(c.controlPlanes[0], "("+adminKubectl+"get nodes 2>&1 || true) | grep Forbidden")
}

// calico is a real release's manifest where the corpus is beside the checkout, and otherwise one with the same kinds.
func calico(c *cluster) string {
	path, err := filepath.Abs("../../shared/corpus/addons/calico-v3.29.7.yaml")
	must(c, err)
	if _, err := os.Stat(path); err != nil {
		path, err = filepath.Abs("testdata/network-kinds.yaml")
		must(c, err)
	}
	return path
}

func read(c *cluster, path string) string {
	data, err := os.ReadFile(path)
	must(c, err)
	return string(data)
}

// TestSingleNode also has what one host is enough for: bad input, the user's own CA and files, and three kills.
func TestSingleNode(t *testing.T) {
	inSuite(t, "")
	c := newCluster(t, 1, 0)

	c.step("bad input changes nothing", func(c *cluster) {
		before := c.fingerprint(11)
		for words, file := range map[string]lab.ClusterFile{
			"1.32.99 is not in": c.lab.ClusterFile("1.32.99", []int{11}, nil),
			"10.77.0.29":        c.lab.ClusterFile(lab.OldVersion, []int{11}, []int{29}),
			"kubernets":         c.lab.ClusterFile(lab.OldVersion, []int{11}, nil).Set("kubernets", "x"),
		} {
			c.file = file
			if result := c.try(nil, "--wait", "1s"); result.ok || len(result.problems) != 1 || !hasProblem(result.problems, result.problems[0].Name, words) {
				c.Errorf("want one message with %q, got %+v", words, result.problems)
			}
		}
		c.equal("the host", c.fingerprint(11), before)
	})

	const awkward = "a 'quoted' \"text\" with $HOME, `id` and 100%\n"
	ca := c.on(11, "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=own -keyout /tmp/ca.key -days 900 2>/dev/null")
	c.file.Set("pki.ca", map[string]any{"cert": c.write("ca.crt", ca+"\n"), "key": map[string]any{"file": c.write("ca.key", c.on(11, "cat /tmp/ca.key"))}})
	c.file.Set("os", map[string]any{
		"packages": []any{"jq"}, "sysctl": map[string]any{"net.ipv4.tcp_keepalive_time": 600}, "services": []any{"idle.service"},
		"files": []any{
			map[string]any{"path": "/etc/a note", "content": awkward, "mode": "0640"},
			map[string]any{"path": "/etc/systemd/system/idle.service", "content": "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"},
		},
	})
	c.step("create, killed in kubeadm init", func(c *cluster) {
		c.killed(at(plan.StepStarted, "h11", "init", func(kedge *os.Process) {
			c.until(11, "test -e /etc/kubernetes/admin.conf")
			kill(kedge)
		}))
		c.apply()
		c.isSettledAt(lab.OldVersion)
		c.equal("the CA", c.on(11, "cat /etc/kubernetes/pki/ca.crt"), ca)
		c.equal("the system", c.on(11, "cat '/etc/a note' /proc/sys/net/ipv4/tcp_keepalive_time; stat -c %a '/etc/a note'; systemctl is-active idle; jq -n 1"), awkward+"600\n640\nactive\n1")
	})
	c.step("upgrade with a wrong binding, killed before and after the restart", func(c *cluster) {
		certificates := c.expiries()
		c.lockOutAdmin(`patch clusterrolebinding kubeadm:cluster-admins -p '{"subjects":[{"kind":"Group","name":"others"}]}'`)
		c.file.Set("kubernetes", lab.NewVersion)
		c.killed(at(plan.StepDone, "h11", "renew", kill))

		endWatch := c.watchAPI()
		c.killed(at(plan.StepStarted, "h11", "apply", kill))
		result := c.apply()
		away := endWatch()
		c.Logf("the API was away for %s", away)
		if away > 20*time.Second {
			c.Errorf("the API was away for %s", away)
		}
		if slices.Contains(result.steps(plan.StepStarted), "h11 "+lab.NewVersion+"/backup") {
			c.Error("the resumed run took the backup again")
		}
		c.isUpgraded(certificates)
	})
}

func TestSingleNodeUpgradedByKubeadm(t *testing.T) {
	inSuite(t, "")
	c := newCluster(t, 1, 0)
	c.file.Set("controlPlane.upgrade", "kubeadm")
	c.apply()
	certificates := c.expiries()
	c.file.Set("kubernetes", lab.NewVersion)
	c.apply()
	c.isUpgraded(certificates)
}

func (c *cluster) isUpgraded(certificates map[string]time.Time) {
	c.Helper()
	c.isSettledAt(lab.NewVersion)
	c.expiriesMovedSince(certificates)
	c.kubeadmAgrees()
	c.reachesServiceByName(11, 11)
	c.appliesNothing()
}
