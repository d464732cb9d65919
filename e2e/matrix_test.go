package e2e

import (
	"strings"
	"testing"

	"kedge/plan"
)

// TestMatrix takes a cluster that the runbook made across four minors and a minor of etcd in one apply, and then a patch.
func TestMatrix(t *testing.T) {
	inSuite(t, "matrix")
	c := newCluster(t, 3, 1, "1.30.3", "1.31.4", "1.32.3", "1.33.4", "1.34.0", "1.34.3")
	must(t, c.runbook().Create(t.Context(), "1.30.3"))
	c.kubectl("create configmap precious --from-literal data=intact")
	etcdRuns := func(c *cluster, series string) {
		for _, host := range c.controlPlanes {
			c.contains(c.on(host, "curl -s http://127.0.0.1:2381/metrics | grep ^etcd_cluster_version"), `cluster_version="`+series+`"} 1`)
		}
	}
	etcdRuns(c, "3.5")

	c.step("1.30.3 to 1.34.0", func(c *cluster) {
		c.file.Set("kubernetes", "1.34.0")
		c.refuses(c.plan(), "multi-minor", "1.31.4, then 1.32.3, then 1.33.4, then 1.34.0") // adm-16
		started := strings.Join(c.apply("--allow", "multi-minor").steps(plan.StepStarted), "\n")
		c.contains(started, "h11 1.34.0/etcd-3.5.26/restart") // adm-20
		c.isSettledAt("1.34.0")
		etcdRuns(c, "3.6")
		c.equal("the data", c.kubectl("get configmap precious -o jsonpath={.data.data}"), "intact")
		c.equal("the backups", c.on(11, "ls /var/lib/kedge/backups | cut -d- -f1 | xargs"), "1.31.4 1.32.3 1.33.4")
		// Had kubeadm replaced a pod itself, or copied etcd's live data (adm-07), it would have left something here.
		c.equal("kubeadm's copies", c.on(11, "find /etc/kubernetes/tmp -type f -path '*kubeadm-backup*'"), "")
	})
	c.step("a patch drains nothing", func(c *cluster) {
		c.file.Set("kubernetes", "1.34.3")
		if started := strings.Join(c.apply().steps(plan.StepStarted), "\n"); strings.Contains(started, "/drain") {
			c.Errorf("steps:\n%s", started)
		}
		c.isSettledAt("1.34.3")
		c.kubeadmAgrees()
	})
}
