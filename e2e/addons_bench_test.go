package e2e

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"kedge/lab"
	"kedge/plan"
)

// BenchmarkCalico installs Calico's manifest with kubectl and with kedge by turns, each over a link with 50 ms of round-trip time.
func BenchmarkCalico(b *testing.B) {
	const roundTrip, rounds = 50 * time.Millisecond, 3
	c := newCluster(b, 1, 0)
	calico := corpusAddon(c, "calico", "calico-v3.29.7.yaml")
	c.file.Set("controlPlane.hosts", []addon{{
		"ssh": c.distant(11, roundTrip), "addresses": []string{"10.77.0.11"}, "hostKey": c.on(11, "cut -d' ' -f1,2 /etc/ssh/ssh_host_ed25519_key.pub"),
	}})
	c.apply()
	dirs, err := lab.ProgramDirs(b.Context(), nil)
	must(b, err)
	kubeconfig, server := c.write("admin.conf", c.on(11, "cat /etc/kubernetes/admin.conf")), c.farAway("10.77.0.11:6443", roundTrip)
	kubectl := func(args ...string) {
		args = append(args, "--kubeconfig", kubeconfig, "--server", "https://"+server, "--tls-server-name", "kubernetes", "--cache-dir", filepath.Join(c.dir, "cache"))
		if out, err := c.lab.Command(b.Context(), filepath.Join(dirs[0], "kubectl"), args...).CombinedOutput(); err != nil {
			b.Fatalf("%v\n%s", err, out)
		}
	}
	cleared := func() {
		c.until(11, `test -z "$(`+adminKubectl+`get crds,pods -A -o name | grep -e calico -e policy)"`)
	}
	manifest := calico["manifest"].(string)
	seconds := map[string][]float64{}
	note := func(unit string, value float64) { seconds[unit] = append(seconds[unit], value) }
	for range rounds {
		note("kubectl-s", timed(func() { kubectl("apply", "--server-side", "-f", manifest) }))
		note("kubectl-unchanged-s", timed(func() { kubectl("apply", "--server-side", "-f", manifest) }))
		kubectl("delete", "--wait=false", "-f", manifest)
		cleared()

		note("no-addon-s", timed(func() { c.apply() }))
		c.addons(calico)
		var result outcome
		note("kedge-s", timed(func() { result = c.apply() }))
		note("kedge-step-s", result.events[slices.IndexFunc(result.events, func(e plan.Event) bool { return e.Type == plan.StepDone && e.Step == "addon/calico" })].Seconds)
		note("kedge-unchanged-s", timed(func() { c.apply() }))
		c.addons()
		c.apply("--allow", "prune=calico")
		cleared()
	}
	for unit, values := range seconds {
		b.Logf("%s: %.2f", unit, values)
	}
	b.ReportMetric(0, "ns/op")
	median := func(unit string) float64 { return slices.Sorted(slices.Values(seconds[unit]))[rounds/2] }
	for unit := range seconds {
		b.ReportMetric(median(unit), unit)
	}
	added := median("kedge-s") - median("no-addon-s")
	if b.ReportMetric(added, "kedge-added-s"); added > median("kubectl-s")/2 {
		b.Errorf("the addon adds %.2f s to a run, which is over half of kubectl's time", added)
	}
}
