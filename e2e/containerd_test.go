package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"kedge/lab"
	"kedge/plan"
)

// oneAtATime checks that these nodes, and no others, were each drained, restarted and given back before the next.
func (c *cluster) oneAtATime(result outcome, hosts ...int) {
	c.Helper()
	var got, want []string
	turn := []string{"drain", "restart", "uncordon"}
	for _, step := range result.steps(plan.StepDone) {
		if host, _, _ := strings.Cut(step, " "); slices.Contains(turn, step[strings.LastIndex(step, "/")+1:]) {
			got = append(got, host+" "+step[strings.LastIndex(step, "/")+1:])
		}
	}
	for _, host := range hosts {
		for _, step := range turn {
			want = append(want, fmt.Sprintf("h%d %s", host, step))
		}
	}
	c.equal("turns", got, want)
}

// usesDriver asks the kubelets' files, the running CRI and the cgroups of the pods' processes.
func (c *cluster) usesDriver(driver string) {
	c.Helper()
	for _, host := range c.hosts() {
		c.equal(fmt.Sprint("the driver on ", host), c.on(host, `grep ^cgroupDriver /var/lib/kubelet/config.yaml
			crictl info | grep -c '"SystemdCgroup": true' || true
			for pid in $(pidof pause); do grep -o -m 1 'kubepods[./]' /proc/$pid/cgroup | sed -n 1p; done | sort -u`),
			map[string]string{"systemd": "cgroupDriver: systemd\n1\nkubepods.", "cgroupfs": "cgroupDriver: cgroupfs\n0\nkubepods/"}[driver])
	}
}

// TestCgroupDriver joins hosts with containerd 2 to a cluster on cgroupfs, and then moves it to systemd (cri-02).
func TestCgroupDriver(t *testing.T) {
	inSuite(t, "hosts")
	c := newClusterIn(t, lab.Config{Docker: true}, 1, 2)
	workers := c.file["workers"]
	delete(c.file, "workers")
	c.apply()
	c.on(11, adminKubectl+`-n kube-system get configmap kubelet-config -o yaml | sed 's/cgroupDriver: systemd/cgroupDriver: cgroupfs/' | `+adminKubectl+`replace -f -
		sed -i 's/cgroupDriver: systemd/cgroupDriver: cgroupfs/' /var/lib/kubelet/config.yaml
		sed -i 's/SystemdCgroup = true/SystemdCgroup = false/' /etc/containerd/config.toml`)
	must(c, c.lab.Host(11).PowerOff(c.Context()))
	must(c, c.lab.Host(11).Boot(c.Context()))

	c.step("join", func(c *cluster) {
		for _, host := range c.workers {
			c.on(host, "echo %s >/etc/apt/sources.list.d/docker.list; apt-get -q update; apt-get -qy install containerd.io", lab.DockerSource)
		}
		// cri-04 and cri-07: 2.2's own default file. cri-06: an older one with inline mirrors.
		c.on(21, "containerd config default | grep -v SystemdCgroup >/etc/containerd/config.toml")
		c.put(22, "/etc/containerd/config.toml", "version = 2\n"+`[plugins."io.containerd.grpc.v1.cri".registry.mirrors."inline.lab.test"]`+"\nendpoint = ['"+lab.Mirror+"']\n")
		c.until(11, adminKubectl+"get --raw /readyz")
		c.file["workers"] = workers
		c.apply()
		c.on(22, "crictl pull inline.lab.test/lab/web:1")
		c.usesDriver("cgroupfs")
	})
	c.step("to systemd", func(c *cluster) {
		c.file.Set("kubelet.cgroupDriver", "systemd")
		c.oneAtATime(c.apply(), 11, 21, 22)
		c.usesDriver("systemd")
		c.isSettledAt(lab.OldVersion)
		c.reachesServiceByName(21, 22)
	})
}
