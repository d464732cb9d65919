package playbooks_test

import (
	"fmt"
	"testing"

	"kedge/playbooks"
	"kedge/spec"
)

func BenchmarkApply(b *testing.B) {
	for _, size := range []int{500, 5000} {
		w := newWorld(b, labFile())
		w.want.Workers = []spec.Workers{{Name: "general", MaxUnavailable: "10%"}}
		for number := 11; number <= 13; number++ {
			w.addNode(number, number)
		}
		for number := 21; number < 21+size-3; number++ {
			w.addNode(number, 21)
			w.want.Workers[0].Hosts = append(w.want.Workers[0].Hosts, spec.Host{SSH: addressOf(number)})
		}
		for _, run := range []struct{ name, version string }{{"nothing", "1.31.4"}, {"minor", "1.32.3"}, {"three-minors", "1.34.3"}} {
			b.Run(fmt.Sprint(run.name, "/", size), func(b *testing.B) {
				w.want.Kubernetes = spec.VersionOf(run.version)
				opts := playbooks.Options{Allow: []string{"multi-minor"}}
				facts, result := w.observe(opts)
				if len(result.Refusals) > 0 || result.Empty() != (run.name == "nothing") {
					b.Fatal(render(result, false))
				}
				for b.Loop() {
					playbooks.Apply(w.want, facts, opts)
				}
			})
		}
	}
}
