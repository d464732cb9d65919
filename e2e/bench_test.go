package e2e

import (
	"testing"
	"time"

	"kedge/lab"
)

func timed(work func()) float64 {
	started := time.Now()
	work()
	return time.Since(started).Seconds()
}

// compare runs the manual runbook and then kedge, each on a fresh 3+3 lab, and reports their seconds and kedge's share.
func compare(b *testing.B, runbook, kedge func(c *cluster, b *testing.B) (seconds float64)) {
	var baseline float64
	b.Run("runbook", func(b *testing.B) {
		baseline = runbook(newCluster(b, 3, 3), b)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(baseline, "s")
	})
	b.Run("kedge", func(b *testing.B) {
		seconds := kedge(newCluster(b, 3, 3), b)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(seconds, "s")
		if baseline > 0 {
			b.ReportMetric(seconds/baseline, "of-runbook")
		}
	})
}

// BenchmarkCreate also times the plan that then finds nothing to do.
func BenchmarkCreate(b *testing.B) {
	compare(b, func(c *cluster, b *testing.B) float64 {
		return timed(func() { must(b, c.runbook().Create(b.Context(), lab.OldVersion)) })
	}, func(c *cluster, b *testing.B) float64 {
		seconds := timed(func() { c.apply() })
		const plans = 10
		var total, slowest float64
		for range plans {
			took := timed(func() { c.equal("the plan is empty", c.plan().Empty(), true) })
			total, slowest = total+took, max(slowest, took)
		}
		b.ReportMetric(total/plans, "plan-s")
		b.ReportMetric(slowest, "slowest-plan-s")
		return seconds
	})
}

func BenchmarkUpgrade(b *testing.B) {
	compare(b, func(c *cluster, b *testing.B) float64 {
		must(b, c.runbook().Create(b.Context(), lab.OldVersion))
		return timed(func() { must(b, c.runbook().Upgrade(b.Context(), lab.NewVersion)) })
	}, func(c *cluster, _ *testing.B) float64 {
		c.apply()
		c.file.Set("kubernetes", lab.NewVersion)
		return timed(func() { c.apply() })
	})
}

// BenchmarkOneControlPlane reports for how long the API is away in the upgrade of a 1+2 cluster.
func BenchmarkOneControlPlane(b *testing.B) {
	c := newCluster(b, 1, 2)
	c.apply()
	c.file.Set("kubernetes", lab.NewVersion)
	endWatch := c.watchAPI()
	b.ReportMetric(timed(func() { c.apply() }), "s")
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(endWatch().Seconds(), "api-away-s")
}
