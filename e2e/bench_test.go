package e2e

import (
	"testing"
	"time"

	"kedge/lab"
)

// BenchmarkAgainstRunbook times kedge and the manual runbook, each on a fresh 3+3 lab, and reports kedge's share.
func BenchmarkAgainstRunbook(b *testing.B) {
	timed := func(work func()) float64 {
		started := time.Now()
		work()
		return time.Since(started).Seconds()
	}
	var create, upgrade float64
	b.Run("runbook", func(b *testing.B) {
		c := newCluster(b, 3, 3)
		create = timed(func() { must(b, c.runbook().Create(b.Context(), lab.OldVersion)) })
		upgrade = timed(func() { must(b, c.runbook().Upgrade(b.Context(), lab.NewVersion)) })
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(create, "create-s")
		b.ReportMetric(upgrade, "upgrade-s")
	})
	b.Run("kedge", func(b *testing.B) {
		c := newCluster(b, 3, 3)
		report := func(name string, seconds, runbook float64) {
			b.ReportMetric(seconds, name+"-s")
			if runbook > 0 {
				b.ReportMetric(seconds/runbook, name+"/runbook")
			}
		}
		report("create", timed(func() { c.apply() }), create)
		c.file.Set("kubernetes", lab.NewVersion)
		report("upgrade", timed(func() { c.apply() }), upgrade)

		const plans = 10
		var total, slowest float64
		for range plans {
			seconds := timed(func() {
				if !c.plan().Empty() {
					b.Error("the plan is not empty")
				}
			})
			total, slowest = total+seconds, max(slowest, seconds)
		}
		b.ReportMetric(0, "ns/op")
		report("plan", total/plans, 0)
		report("slowest-plan", slowest, 0)
	})
}

// BenchmarkOneControlPlane reports for how long the API is away in the upgrade of a 1+2 cluster.
func BenchmarkOneControlPlane(b *testing.B) {
	c := newCluster(b, 1, 2)
	c.apply()
	c.file.Set("kubernetes", lab.NewVersion)
	endWatch := c.watchAPI()
	started := time.Now()
	c.apply()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(time.Since(started).Seconds(), "upgrade-s")
	b.ReportMetric(endWatch().Seconds(), "api-away-s")
}
