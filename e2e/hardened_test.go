package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"kedge/lab"
	"kedge/plan"
)

const (
	bastion         = 31
	awkwardPassword = ` it's "$HOME" \n 100% ` + "`id`; ü "
)

func (c *cluster) configureSSHD(host int, lines string) {
	c.Helper()
	c.on(host, "echo '%s' >/etc/ssh/sshd_config.d/00-lab.conf; systemctl restart ssh", lines)
}

// stopSSHD returns once the logins have ended too.
func (c *cluster) stopSSHD(host int) {
	c.Helper()
	c.on(host, "systemctl stop ssh")
	c.until(host, "! pkill -f '^sshd.*: ops'")
}

// harden also lets a login come only from the bastion.
func (c *cluster) harden(host int) {
	c.Helper()
	c.configureSSHD(host, "MaxSessions 1\nDisableForwarding yes\nAllowUsers ops@"+c.lab.Host(bastion).Address()) // ssh-03, ssh-05
	c.on(host, "mount -t tmpfs -o noexec,mode=1777 tmpfs /tmp")                                                  // ssh-08
	c.on(host, `sed -i '1i echo Welcome; printf oops >&2' ~ops/.bashrc`)                                         // ssh-09
	c.on(host, "echo 'ops ALL=(ALL) ALL' >/etc/sudoers.d/ops")                                                   // ssh-07
	password := c.lab.Host(host).Command(c.Context(), "chpasswd")
	password.Stdin = strings.NewReader("ops:" + awkwardPassword + "\n")
	must(c, password.Run())
}

func TestHardenedHosts(t *testing.T) {
	inSuite(t, "hosts")
	c := newCluster(t, 2, 3)
	must(t, c.lab.Start(t.Context(), bastion))
	c.configureSSHD(bastion, "MaxStartups 2") // ssh-04
	for _, host := range c.hosts() {
		c.harden(host)
	}
	knownHosts := c.write("known_hosts", read(c, c.lab.KnownHosts()))
	must(t, exec.CommandContext(t.Context(), "ssh-keygen", "-H", "-f", knownHosts).Run())
	c.file.Set("ssh.knownHosts", knownHosts).Set("ssh.jump", c.lab.Host(bastion).Address())

	c.step("without the password", func(c *cluster) {
		c.fails(c.try(nil), "sudo-password", "needs a password")
	})
	t.Setenv("SUDO_PASSWORD", awkwardPassword)
	c.file.Set("ssh.sudoPassword", map[string]any{"env": "SUDO_PASSWORD"})

	c.step("no tunnel without a cluster", func(c *cluster) {
		out, _ := c.kedge("tunnel", "--json")
		c.contains(out, `"no-cluster"`)
	})
	c.step("create", func(c *cluster) {
		logins := func() int {
			return strings.Count(c.on(bastion, "journalctl --sync; journalctl -q -t sshd -t sshd-session"), "Accepted ")
		}
		before := logins()
		c.apply()
		c.equal("logins to the bastion", logins()-before, 1)
		c.isSettledAt(lab.OldVersion)
		if strings.Contains(read(c, c.dir+"/apply.log"), "100% ") {
			c.Error("the log has the password")
		}
	})
	c.step("tunnel", func(c *cluster) {
		kubeconfig, end := c.tunnel()
		info, err := os.Stat(kubeconfig)
		must(c, err)
		c.equal("the kubeconfig's mode", info.Mode(), os.FileMode(0o600))
		must(c, c.listThrough(kubeconfig))

		for _, host := range slices.Repeat(c.controlPlanes, 4) {
			c.stopSSHD(host)
			must(c, c.listThrough(kubeconfig))
			c.on(host, "systemctl reset-failed ssh; systemctl start ssh")
		}
		c.stopSSHD(bastion)
		if c.listThrough(kubeconfig) == nil {
			c.Error("the API was reached without the bastion")
		}
		c.on(bastion, "systemctl start ssh")
		must(c, c.listThrough(kubeconfig))

		said := end()
		c.contains(said, "No API server can be reached")
		c.contains(said, "answers again")
		if _, err := os.Stat(kubeconfig); err == nil {
			c.Error("the kubeconfig is left")
		}
	})
}

// tunnel starts `kedge tunnel`. End interrupts it, and gives what else it printed.
func (c *cluster) tunnel() (kubeconfig string, end func() string) {
	c.Helper()
	cmd := c.command("tunnel", "--json")
	stdout, err := cmd.StdoutPipe()
	must(c, err)
	must(c, cmd.Start())
	lines := bufio.NewReader(stdout)
	line, _ := lines.ReadString('\n')
	var ready struct{ Address, Kubeconfig string }
	if json.Unmarshal([]byte(line), &ready) != nil || !strings.HasPrefix(ready.Address, "127.0.0.1:") {
		c.Fatalf("kedge tunnel printed %s", line)
	}
	return ready.Kubeconfig, func() string {
		must(c, cmd.Process.Signal(os.Interrupt))
		rest, _ := lines.ReadString(0)
		must(c, cmd.Wait())
		return rest
	}
}

// listThrough lists the nodes over a new connection, with the server's certificate verified.
func (c *cluster) listThrough(kubeconfig string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	must(c, err)
	c.equal("insecure", config.Insecure, false)
	config.Dial, config.Timeout = c.lab.DialContext, 30*time.Second
	api, err := kubernetes.NewForConfig(config)
	must(c, err)
	nodes, err := api.CoreV1().RESTClient().Get().Resource("nodes").MaxRetries(0).Do(c.Context()).Get()
	if err == nil && meta.LenList(nodes) != len(c.hosts()) {
		err = fmt.Errorf("%d nodes", meta.LenList(nodes))
	}
	return err
}

// TestBootingHosts stops each run at its first step, so it makes no cluster.
func TestBootingHosts(t *testing.T) {
	inSuite(t, "hosts")
	c := newCluster(t, 1, 1)
	waits := func(result outcome) (said []string) {
		for _, event := range result.events {
			if _, what, ok := strings.Cut(event.Text, " for "); ok && event.Type == plan.Notice {
				said = append(said, event.Host+": "+what)
			}
		}
		return said
	}
	// This stands in for cloud-init, whose `status` prints the same line.
	const cloudInit = `printf '#!/bin/sh\necho status: %s\n' >/run/new; chmod +x /run/new; mv /run/new /usr/bin/cloud-init`

	c.step("the wait has an end", func(c *cluster) {
		c.on(21, "systemctl stop ssh")
		result := c.try(nil, "--wait", "4s")
		c.fails(result, "unreachable", "10.77.0.21")
		c.equal("problems", len(result.problems), 1)
		c.equal("waits", waits(result), []string{"10.77.0.21: the host to answer over SSH"})

		c.on(21, "systemctl start ssh; "+cloudInit, "running")
		c.fails(c.try(nil, "--wait", "500ms"), "cloud-init", "10.77.0.21", "--wait 0")
	})
	c.step("a wrong key fails at once, beside a host that is down", func(c *cluster) {
		c.on(21, "systemctl stop ssh")
		c.on(11, "mv ~ops/.ssh ~ops/away")
		result := c.try(nil)
		c.on(11, "mv ~ops/away ~ops/.ssh")
		c.fails(result, "ssh-denied", "10.77.0.11")
		c.equal("waits", waits(result), []string(nil))
	})
	c.step("Ctrl-C ends the wait", func(c *cluster) {
		c.fails(c.try(at(plan.Notice, "", "", func(kedge *os.Process) { must(c, kedge.Signal(os.Interrupt)) })), "stopped")
	})
	c.step("hosts that come up are used", func(c *cluster) {
		must(c, c.lab.Host(11).PowerOff(c.Context()))
		result := c.try(func(event plan.Event, kedge *os.Process) {
			switch {
			case event.Type == plan.StageStarted:
				kill(kedge)
			case event.Host == "10.77.0.11":
				must(c, c.lab.Host(11).Boot(c.Context()))
			case strings.Contains(event.Text, "SSH"):
				c.on(21, "systemctl start ssh")
			case strings.Contains(event.Text, "cloud-init"):
				c.on(21, cloudInit, "done")
			}
		})
		c.equal("waits", waits(result), []string{"10.77.0.11: the host to answer over SSH", "10.77.0.21: the host to answer over SSH", "10.77.0.21: cloud-init to finish"})
		if !slices.ContainsFunc(result.events, func(e plan.Event) bool { return e.Type == plan.StageStarted }) {
			c.Errorf("the run did not start: %+v", result.problems)
		}
	})
}
