package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"kedge/lab"
)

const (
	markerSecret = "marker7f3a9c1e5b"
	joinToken    = "abcdef.0123456789marker"
)

// TestTerraformStory covers tf-01 to tf-04, and INVARIANTS rows 13, 15 and 21.
func TestTerraformStory(t *testing.T) {
	eachTool(t, func(t *testing.T, tool string) {
		c := newCluster(t, 1, 1)
		m := c.labModule(tool)
		m.env = append(m.env, "TF_LOG=trace", "TF_LOG_PATH=trace.log")
		certificate, key := c.authority()
		sshKey, marker := read(c, c.lab.SSHKey()), m.secret("marker", markerSecret)
		c.file.Set("ssh.key", m.secret("ssh_key", sshKey)).Set("pki.ca", addon{"cert": certificate, "key": m.secret("ca_key", key)})
		c.file.Set("joinToken", m.secret("token", joinToken)).Set("os.files", []addon{{"path": "/etc/marker", "content": marker}})
		credentials := addon{"name": "credentials", "secrets": []addon{{"name": "cloud", "data": addon{"token": marker}}}}
		c.addons(credentials)
		m.setWorkers([]int{21})

		if c.episode("create", func(*cluster) { m.createsAtTheThirdTry(certificate) }); m.stored() == nil {
			t.FailNow()
		}
		c.episode("an empty second plan", func(*cluster) {
			m.plansNothing()
			m.ok("plan -refresh-only -detailed-exitcode", "No changes.")
		})
		c.episode("the command inspects it", func(c *cluster) {
			out, err := c.lab.Command(c.Context(), binary, "plan", "-f", filepath.Join(c.dir, ".terraform/kedge/lab.log.yaml")).CombinedOutput()
			c.contains(fmt.Sprint(string(out), err), "nothing to do.\n<nil>")
		})
		c.episode("an immutable change is refused", func(*cluster) { m.refusesNewRange() })
		c.episode("drift", func(*cluster) { m.mendsDrift() })
		c.episode("an unreachable cluster is kept", func(*cluster) { m.keepsUnreachable() })
		c.episode("an upgrade with an addon is killed and resumed", func(c *cluster) {
			chart, err := filepath.Abs("../cluster/addons/testdata/shop")
			must(c, err)
			c.addons(credentials, addon{"name": "shop", "chart": chart, "secretValues": addon{"password": marker, "greeting": marker}})
			m.upgradesThroughKill()
		})
		c.episode("no disruption runs that was not shown", func(*cluster) { m.refusesUnshown() })
		c.episode("a worker is added", func(c *cluster) { // tf-02
			before := c.processes(everyProcess)[0]
			m.setWorkers([]int{21}, 22)
			m.ok(applyNow, "kedge_cluster.lab will be updated in-place", "1 to add, 1 to change, 0 to destroy", "Not known yet: spec.workers[0].hosts[1]")
			c.equal("the control plane's processes", c.processes(everyProcess)[0], before)
			c.equal("nodes", c.nodeNames(), "h11 h21 h22")
			c.equal("its group", m.stored().Attributes.Nodes["h22"].Group, "general")
		})
		c.episode("a worker goes, its machine first", func(c *cluster) {
			m.setWorkers([]int{21})
			m.exits(1, "plan", `add "remove=h22" to allow`, `"powered-off=h22"`)
			m.vars["allow"] = []string{"remove=h22", "powered-off=h22", "remove=h21"}
			m.inOrder(m.ok(applyNow, "allow has remove=h21, and that node stays", "h22: take the node out of the cluster [destroy]"), `worker["22"]: Destruction complete`, "kedge_cluster.lab: Modifying")
			m.addedLittle("a removal", m.added)
			c.equal("nodes", c.nodeNames(), "h11 h21")
		})
		c.episode("a worker goes, drained first", func(c *cluster) {
			m.setWorkers(nil)
			m.vars["allow"] = []string{"remove=h21"}
			m.inOrder(m.ok(applyNow), "kedge_cluster.lab: Modifications complete", `lasting_worker["21"]: Destroying`)
			m.inOrder(m.progress()[strings.LastIndex(m.progress(), "===="):], "h21: drain the node (done", "h21: delete the Node and its pods (done")
			c.equal("nodes", c.nodeNames(), "h11")
			m.vars["allow"] = []string{}
		})
		c.episode("a destroy forgets, and then resets", func(c *cluster) {
			m.ok("destroy -auto-approve", "will only be forgotten")
			c.equal("nodes", c.nodeNames(), "h11")
			m.vars["reset_on_destroy"] = true
			m.ok(applyNow)
			m.ok("destroy -auto-approve", "and all that it stores will be destroyed")
			c.isReset(11)
		})
		c.episode("no secret is anywhere", func(*cluster) { // tf-03
			secrets := []string{markerSecret, base64.RawStdEncoding.EncodeToString([]byte(markerSecret))[:20], joinToken[7:], insideOf(key), insideOf(sshKey)}
			m.leaksNone(secrets, "terraform.tfstate.backup", "upgrade.plan/tfplan", "upgrade.plan/tfstate", "trace.log", "lab.log", "lab.log.commands", "lab.log.yaml")
		})
	})
}

// setWorkers also keeps the cluster file in step, for the command.
func (m *module) setWorkers(lasting []int, others ...int) {
	m.workers = append(append([]int{}, lasting...), others...)
	m.vars["lasting_workers"], m.vars["workers"] = strings.Fields(strings.Trim(fmt.Sprint(lasting), "[]")), strings.Fields(strings.Trim(fmt.Sprint(others), "[]"))
	m.file.Set("workers", []addon{{"name": "general", "labels": addon{"tier": "general"}, "hosts": m.addressesOf(m.workers...)}})
}

func (m *module) inOrder(text, first, second string) {
	m.Helper()
	if _, rest, found := strings.Cut(text, first); !found || !strings.Contains(rest, second) {
		m.Errorf("%q is not followed by %q in: %s", first, second, text)
	}
}

// createsAtTheThirdTry is interrupted once, and once fails on a host that kubeadm has already changed (tf-01).
func (m *module) createsAtTheThirdTry(ca string) {
	out := m.signalled(os.Interrupt, 21, "dpkg-query -W -f '${Status}' kubeadm 2>/dev/null | grep -q 'ok installed'")
	m.contains(out, "Not known yet: spec.controlPlane.hosts, spec.workers[0].hosts[0]")
	m.contains(out, "Progress goes to .terraform/kedge/lab.log")
	m.contains(out, "stopped between steps, as asked")
	m.contains(m.progress(), "Stopping once the steps in flight have finished")
	m.equal("the state", m.stored(), (*stored)(nil))

	m.on(21, `cp /usr/bin/kubeadm /root/kubeadm; printf '#!/bin/sh\n/root/kubeadm "$@" && [ "$1" != join ]\n' >/root/failing
		chmod +x /root/failing; mount --bind /root/failing /usr/bin/kubeadm`)
	m.exits(1, applyNow, "h21: could not join")
	m.equal("the state", m.stored(), (*stored)(nil))

	m.on(21, "umount /usr/bin/kubeadm")
	m.ok(applyNow, "1 added, 0 changed, 0 destroyed")
	m.isSettledAt(lab.OldVersion)
	state := m.stored()
	m.equal("outputs", fmt.Sprint(state.Status, state.Attributes.Endpoint, " ", state.Attributes.Version, " ", state.Attributes.Nodes),
		"https://10.77.0.11:6443 1.31.4 map[h11:{controlPlane 1.31.4} h21:{general 1.31.4}]")
	m.equal("the CA", state.Attributes.CA, ca)
	m.equal("the Secret", m.kubectl("get secret cloud -o jsonpath={.data.token} | base64 -d"), markerSecret)
	m.equal("the file", m.on(21, "stat -c %a /etc/marker; cat /etc/marker"), "600\n"+markerSecret)
	m.contains(m.on(11, "kubeadm token list"), joinToken)
}

func (m *module) refusesNewRange() {
	defer delete(m.file, "network")
	defer m.setWorkers([]int{21})
	m.file.Set("network.pods", []string{"10.32.0.0/16"})
	m.exits(1, "plan", "Error: spec.network.pods: the cluster has 10.244.0.0/16", "spec = merge(")
	m.setWorkers([]int{21}, 22) // whose address is unknown
	m.exits(1, "plan", "Error: spec.network.pods: the cluster has 10.244.0.0/16")
}

func (m *module) mendsDrift() {
	m.kubectl("label node h21 tier-")
	m.exits(2, "plan -refresh-only -detailed-exitcode", "h21: set labels and taints")
	m.ok(applyNow, "kedge's plan for lab", "+ label tier=general", "0 added, 1 changed, 0 destroyed")
	m.equal("the label", m.kubectl("get node h21 -o jsonpath={.metadata.labels.tier}"), "general")

	m.secrets["token"] = "ghijkl" + joinToken[6:] // no attribute shows that
	defer func() { m.secrets["token"] = joinToken }()
	m.exits(2, "plan -detailed-exitcode", "+ Secret kube-system/bootstrap-token-ghijkl")
}

func (m *module) keepsUnreachable() {
	m.on(11, "systemctl stop ssh")
	defer m.on(11, "systemctl start ssh")
	m.ok(applyNow, "kedge could not read the cluster lab", "0 added, 0 changed, 0 destroyed")
	m.equal("the version in the state", m.stored().Attributes.Version, lab.OldVersion)
}

func (m *module) upgradesThroughKill() {
	m.file.Set("kubernetes", lab.NewVersion)
	m.ok("plan -out upgrade.plan", "Upgrade lab from 1.31.4 to 1.32.3", `"h11: drain the node [drain]"`, "install addon shop", "Progress goes to")
	m.ok("show -json upgrade.plan", `"endpoint":"https://10.77.0.11:6443"`)
	isOld := func() {
		state := m.stored()
		m.equal("the state", []string{state.Status, state.Attributes.Version, state.Attributes.Spec.Value.Kubernetes}, []string{"", lab.OldVersion, lab.OldVersion})
	}

	m.vars["update_timeout"] = "2s"
	m.exits(1, applyNow, "kedge had not finished after 2s")
	delete(m.vars, "update_timeout")
	isOld()

	m.signalled(os.Kill, 11, "! pgrep -x kube-apiserver")
	killed := time.Now()
	m.eventually("the provider's end", func() error {
		if out, _ := exec.CommandContext(m.Context(), "sh", "-c", "ls -l /proc/[0-9]*/cwd 2>/dev/null | grep -F "+m.dir).Output(); len(out) > 0 {
			return fmt.Errorf("still running: %s", out)
		}
		return nil
	})
	m.Logf("the provider had gone after %s", time.Since(killed))
	isOld()

	m.ok(applyNow, "The upgrade to 1.32.3 was interrupted", "0 added, 1 changed, 0 destroyed")
	m.isSettledAt(lab.NewVersion)
	m.equal("the version in the state", m.stored().Attributes.Version, lab.NewVersion)
	m.equal("the chart's Secret", m.kubectl("get secret shop -o jsonpath={.data.password} | base64 -d"), markerSecret)
	m.plansNothing()
}

func (m *module) refusesUnshown() {
	m.kubectl("label node h21 tier-")
	m.ok("plan -out label.plan")
	m.kubectl("set env deployment/shop GREETING=edited")
	// The first apply has no files from the plan, as on another machine.
	must(m, os.Remove(filepath.Join(m.dir, ".terraform/kedge/lab.log.planned")))
	m.exits(1, "apply label.plan", "inconsistent final plan", "disruptions")
	m.ok(applyNow)
	m.kubectl("label node h21 tier-")
	m.ok("plan -out label.plan")
	m.kubectl("set env deployment/shop GREETING=edited")
	m.exits(1, "apply label.plan", "disruptive steps that the plan did not show", "update addon shop [restart]")
	m.contains(m.kubectl("set env --list deployment/shop"), "GREETING=edited")
	m.ok(applyNow, `"update addon shop [restart], again"`, "value: (hidden)")
}

// TestTerraformOrdersControlPlanes covers tf-05, with the tools' default parallelism.
func TestTerraformOrdersControlPlanes(t *testing.T) {
	eachTool(t, func(t *testing.T, tool string) {
		c := newCluster(t, 3, 1)
		m := c.labModule(tool)
		m.setWorkers([]int{21})
		m.ok(applyNow, "Not known yet: spec.controlPlane.hosts")
		m.addedLittle("a create", m.added)
		c.file.Set("kubernetes", lab.NewVersion)
		end := c.useAPI()
		m.ok(applyNow, "(1 at a time)")
		m.addedLittle("an upgrade", m.added)
		end()
		c.isSettledAt(lab.NewVersion)
	})
}
