package e2e

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"kedge/lab"
	"kedge/plan"
)

// newVMCluster has no lab: its commands run where the test does, inside `kedge-lab vm`.
func newVMCluster(t *testing.T, host string) *cluster {
	inSuite(t, "vm")
	if os.Getenv(lab.VMBoxVariable) == "" {
		t.Fatal("run this test inside `kedge-lab vm`")
	}
	file := lab.ClusterFile{"name": "vm", "kubernetes": lab.NewVersion}.Set("controlPlane.hosts", []string{host})
	return &cluster{TB: t, dir: t.TempDir(), file: file.SetSources(os.Getenv(lab.VMReleaseKeyVariable))}
}

// vagrant runs the real one, on the Vagrantfile alone.
func (c *cluster) vagrant(args ...string) string {
	c.Helper()
	cmd := exec.CommandContext(context.WithoutCancel(c.Context()), "vagrant", args...)
	cmd.Dir, cmd.Stderr = c.dir, c.Output()
	cmd.Env = append(os.Environ(), "KEDGE_WORKERS=0", "KEDGE_BOX=lab", "KEDGE_BOX_URL="+os.Getenv(lab.VMBoxVariable), "VAGRANT_CHECKPOINT_DISABLE=1")
	out, err := cmd.Output()
	if err != nil {
		c.Fatalf("vagrant %s: %v\n%s", args, err, out)
	}
	return string(out)
}

func (c *cluster) tryOnVM(script string) (string, error) {
	// A reboot leaves a connection silent.
	cmd := exec.CommandContext(c.Context(), "ssh", "-o", "ServerAliveInterval=20", "-o", "ConnectTimeout=60", "-F", filepath.Join(c.dir, "ssh_config"), "cp1", "sudo", "sh", "-e")
	cmd.Stdin = strings.NewReader(script)
	out, err := cmd.CombinedOutput()
	return string(bytes.TrimSpace(out)), err
}

func (c *cluster) onVM(script string) string {
	c.Helper()
	out, err := c.tryOnVM(script)
	if err != nil {
		c.Fatalf("%s: %v\n%s", script, err, out)
	}
	return out
}

// untilOnVM is patient, as emulation needs.
func (c *cluster) untilOnVM(script string) {
	c.Helper()
	must(c, plan.Retry(c.Context(), plan.Env{Say: func(string) {}}, 20*time.Minute, func(error) bool { return true }, func() error {
		_, err := c.tryOnVM(script)
		return err
	}))
}

func (c *cluster) rebootVM() {
	c.Helper()
	const bootID = "cat /proc/sys/kernel/random/boot_id"
	before := c.onVM(bootID)
	_, _ = c.tryOnVM("systemctl reboot") // which may cut the connection
	c.untilOnVM("test $(" + bootID + ") != " + before + "; systemctl is-system-running --wait | grep -e running -e degraded")
}

// TestKernelOfAVirtualMachine covers what containers cannot show, on a machine from the Vagrantfile.
func TestKernelOfAVirtualMachine(t *testing.T) {
	c := newVMCluster(t, "cp1")
	vagrantfile, err := os.ReadFile("../vagrant/Vagrantfile")
	must(t, err)
	c.write("Vagrantfile", string(vagrantfile))
	t.Cleanup(func() { c.vagrant("destroy", "--force") })
	c.vagrant("up")
	c.file.Set("ssh.config", c.write("ssh_config", c.vagrant("ssh-config"))).
		Set("os", map[string]any{"modules": []string{"dummy"}, "sysctl": map[string]any{"vm.max_map_count": 262144}})
	const state = `echo swaps $(tail -n +2 /proc/swaps | wc -l) modules $(grep -c -e '^br_netfilter ' -e '^overlay ' -e '^dummy ' /proc/modules) \
		sysctl $(cat /proc/sys/vm/max_map_count /proc/sys/net/ipv4/ip_forward /proc/sys/net/bridge/bridge-nf-call-iptables 2>/dev/null) $(stat -fc %T /sys/fs/cgroup)`
	const prepared = "swaps 0 modules 3 sysctl 262144 1 1 cgroup2fs"

	c.step("cgroup v1 is refused from 1.35", func(c *cluster) { // host-15
		c.onVM(`dd if=/dev/zero of=/swapfile bs=1M count=16; chmod 600 /swapfile; mkswap /swapfile; echo '/swapfile none swap sw 0 0' >>/etc/fstab
			sed -i 's/ quiet/ systemd.unified_cgroup_hierarchy=0&/' /boot/grub/grub.cfg`)
		defer c.file.Set("kubernetes", lab.NewVersion)
		if c.file.Set("kubernetes", "1.35.0"); hasProblem(c.plan().Refusals, "cgroup-v1") {
			c.Error("cgroup v2 is refused")
		}
		c.rebootVM()
		c.refuses(c.plan(), "cgroup-v1", "cp1", "unified_cgroup_hierarchy=1", "failCgroupV1")
		c.onVM("sed -i 's/ systemd.unified_cgroup_hierarchy=0//' /boot/grub/grub.cfg")
	})
	c.step("swap, modules and sysctl outlast a reboot", func(c *cluster) { // host-01, host-02, host-03
		c.equal("before", c.onVM(state), "swaps 2 modules 0 sysctl 65530 0 tmpfs")
		c.killed(at(plan.StepDone, "", "os/swap", kill))
		c.equal("at once", c.onVM(state), strings.Replace(prepared, "cgroup2fs", "tmpfs", 1))
		c.rebootVM()
		c.equal("after a reboot", c.onVM(state), prepared)
		c.equal("fstab's live lines", c.onVM("grep -v '^#' /etc/fstab"), "/dev/vda1 / ext4 defaults 0 0")
		for _, step := range c.plan().Steps() {
			if strings.HasPrefix(step.ID, "os/") {
				c.Errorf("%s is planned again:\n%s", step.ID, step.Diff)
			}
		}
	})
}

// rehearsesOnVM rehearses the creation of one node. No host has the file's address, and nothing dials it.
func (c *cluster) rehearsesOnVM(adapt func(*exec.Cmd), args ...string) {
	command := func(args ...string) *exec.Cmd {
		cmd := c.command(append([]string{"rehearse"}, args...)...)
		adapt(cmd)
		return cmd
	}
	defer func() {
		out, err := command("--destroy").CombinedOutput()
		must(c, err)
		c.contains(string(out), "is removed")
	}()
	result := c.reportOf(command(append(args, "--json", "--keep", "--system", "debian-12", "--from-version", lab.NewVersion)...))
	c.equal("what is blocked", result.Blocked, []string{"10.77.0.11"})
	c.succeeds(result.outcome)
	config, err := clientcmd.BuildConfigFromFlags("", result.Kept.Kubeconfig)
	must(c, err)
	_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Nodes().Get(c.Context(), "twin-cp1", metav1.GetOptions{})
	must(c, err)
}

func TestRehearsalOnVagrant(t *testing.T) {
	c := newVMCluster(t, "10.77.0.11")
	c.rehearsesOnVM(func(*exec.Cmd) {}, "--provider", "libvirt", "--box-url", os.Getenv(lab.VMBoxVariable))
	left, err := exec.CommandContext(t.Context(), "virsh", "list", "--all", "--name").Output()
	must(t, err)
	c.equal("libvirt's machines", strings.TrimSpace(string(left)), "")
}

func TestRehearsalOnLima(t *testing.T) {
	c := newVMCluster(t, "10.77.0.11")
	// Lima is for ordinary users, and its sockets need a short path.
	const nobody = 65534
	var err error
	c.dir, err = os.MkdirTemp("", "lima")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(c.dir)) })
	c.write(".lima/_config/override.yaml", "firmware: {legacyBIOS: true}\nuser: {name: lima, uid: 1100, home: /home/lima, shell: /bin/bash}\n")
	must(t, os.Chmod(filepath.Dir(binary), 0o755))
	c.rehearsesOnVM(func(cmd *exec.Cmd) {
		must(t, exec.CommandContext(t.Context(), "chown", "-R", "nobody", c.dir).Run())
		cmd.Dir, cmd.Env = c.dir, append(cmd.Env, "HOME="+c.dir, "USER=nobody")
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}, "--driver", "lima", "--image", os.Getenv(lab.VMImageVariable))
	left, _ := filepath.Glob(filepath.Join(c.dir, ".lima", "kedge-*"))
	c.equal("Lima's machines", left, []string(nil))
}
