package playbooks_test

import (
	"fmt"
	"strings"
	"testing"

	"kedge/cmd/kedge/display"
	"kedge/playbooks"
	"kedge/spec"
)

// large is a cluster at 1.31.4, with three control planes and one group of workers.
func large(t testing.TB, size int) *world {
	w := newWorld(t, labFile())
	w.want.Workers = []spec.Workers{{Name: "general", MaxUnavailable: "10%"}}
	for number := 11; number <= 13; number++ {
		w.addNode(number, number)
	}
	for number := 21; number < 21+size-3; number++ {
		w.addNode(number, 21)
		w.want.Workers[0].Hosts = append(w.want.Workers[0].Hosts, spec.Host{SSH: addressOf(number)})
	}
	return w
}

// printed is a plan as `kedge plan` shows it.
func printed(result playbooks.Result) string {
	var out strings.Builder
	check(display.NewScreen(&out).Plan(display.Proposal{Plan: result.Plan}, false))
	return out.String()
}

func TestPrintedPlanDoesNotGrowWithTheCluster(t *testing.T) {
	upgrade := func(size int) string {
		w := large(t, size)
		w.want.Kubernetes = spec.VersionOf("1.32.3")
		return printed(w.plan(playbooks.Options{}))
	}
	few, many := upgrade(50), upgrade(100)
	if !strings.Contains(many, "on 100 hosts") || strings.Count(many, "\n") != strings.Count(few, "\n") || len(many) > len(few)+20 {
		t.Errorf("50 nodes:\n%s\n100 nodes:\n%s", few, many)
	}
}

func BenchmarkApply(b *testing.B) {
	for _, size := range []int{500, 5000} {
		w := large(b, size)
		for _, run := range []struct{ name, version string }{{"nothing", "1.31.4"}, {"minor", "1.32.3"}, {"three-minors", "1.34.3"}} {
			b.Run(fmt.Sprint(run.name, "/", size), func(b *testing.B) {
				w.want.Kubernetes = spec.VersionOf(run.version)
				opts := playbooks.Options{Allow: []string{"multi-minor"}}
				facts, result := w.observe(opts)
				if len(result.Refusals) > 0 || result.Empty() != (run.name == "nothing") {
					b.Fatal(render(result, false))
				}
				b.ReportAllocs()
				for b.Loop() {
					playbooks.Apply(w.want, facts, opts)
				}
				b.ReportMetric(float64(strings.Count(printed(result), "\n")), "lines")
			})
		}
	}
}
