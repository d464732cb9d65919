package playbooks_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kedge/agent/kubeadm"
	"kedge/agent/kubelet"
	"kedge/cluster/access"
	"kedge/cluster/controlplane"
	"kedge/cluster/nodes"
	"kedge/cluster/settings"
	"kedge/plan"
	"kedge/playbooks"
	"kedge/spec"
)

var (
	seeds = flag.Int("seeds", 60, "how many clusters to generate")
	kills = flag.Int("kills", 3, "at how many moments to kill each run")
)

var labFile = sync.OnceValue(func() spec.Cluster { return must(spec.Load(factsDir + "kedge.yaml")) })

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// generate makes any valid cluster, and a file and options to apply to it.
func generate(t testing.TB, seed int) (*world, playbooks.Options) {
	d := dice{rand.New(rand.NewPCG(uint64(seed), 0))}
	from := spec.Version{Major: 1, Minor: 30 + d.IntN(8), Patch: 1 + d.IntN(4)}
	w := newWorld(t, d.file(from))
	opts := playbooks.Options{Allow: []string{"multi-minor", "old-containerd"}}
	all := w.want.Nodes()
	for _, node := range all {
		w.host(nameOf(numberOf(node.SSH))).System.CgroupV2 = true
	}
	if d.oneIn(12) {
		return w, opts // blank hosts
	}

	for i, node := range all {
		number := numberOf(node.SSH)
		switch {
		case i > 0 && d.oneIn(12): // it is to join
		case node.IsControlPlane():
			w.addNode(number, 11)
		default:
			w.addNode(number, 21)
		}
		w.host(nameOf(number)).System.CgroupV2 = true
	}
	w.setVersion(from)
	for _, node := range all {
		if name := nameOf(numberOf(node.SSH)); w.host(name).Joined() {
			opts.Allow = append(opts.Allow, "unhealthy="+name)
			d.age(w, name, from)
		}
	}
	d.ageCluster(w, from)

	if d.oneIn(3) {
		for range 1 + d.IntN(2) {
			node := all[d.IntN(len(all))]
			opts.Limit = append(opts.Limit, []string{spec.ControlPlaneGroup, node.Group, node.SSH}[d.IntN(3)])
		}
	}
	return w, opts
}

func (d dice) file(from spec.Version) spec.Cluster {
	want := labFile()
	want.Kubernetes = spec.Version{Major: 1, Minor: min(37, max(31, from.Minor+[]int{0, 0, 1, 1, 1, 2, 4}[d.IntN(7)])), Patch: from.Patch + 3*d.IntN(2)}
	hosts := func(first, count int) (hosts []spec.Host) {
		for i := range count {
			hosts = append(hosts, spec.Host{SSH: addressOf(first + i)})
		}
		return hosts
	}
	want.ControlPlane.Hosts, want.Workers = hosts(11, []int{1, 2, 3, 3}[d.IntN(4)]), nil
	if d.oneIn(3) {
		want.ControlPlane.Upgrade = spec.UpgradeKubeadm
	}
	for i := range d.IntN(3) {
		group := spec.Workers{Name: fmt.Sprint("group", i), MaxUnavailable: []string{"1", "2", "50%", "100%"}[d.IntN(4)]}
		if group.Hosts = hosts(21+10*i, 1+d.IntN(4)); d.oneIn(4) {
			group.Kubelet = spec.Object{"maxPods": 50.0}
		}
		want.Workers = append(want.Workers, group)
	}
	if d.oneIn(3) {
		want.Hooks = spec.Hooks{BeforeDrain: []spec.Hook{{Run: "leave"}}, Ready: []spec.Hook{{Run: "return"}}}
	}
	if d.oneIn(4) {
		want.Kubelet = spec.Object{"podPidsLimit": 4096.0}
	}
	if d.oneIn(4) {
		want.KubeletArgs = map[string]string{"v": "2"}
	}
	if d.oneIn(4) {
		want.Kubeadm.Cluster = schedulerFlag("v")
	}
	if d.oneIn(6) {
		want.Kubeadm.KubeProxy = nil
	}
	return want
}

func schedulerFlag(name string) spec.Object {
	return spec.Object{"scheduler": spec.Object{"extraArgs": []any{spec.Object{"name": name, "value": "3"}}}}
}

// age gives one node what time and accidents may have.
func (d dice) age(w *world, name string, from spec.Version) {
	host := w.host(name)
	switch d.IntN(12) {
	case 0, 1:
		w.setKubelet(name, spec.Version{Major: 1, Minor: from.Minor - d.IntN(4)})
	case 2:
		w.setKubelet(name, spec.Version{Major: 1, Minor: from.Minor, Patch: from.Patch + 1})
	case 3:
		w.editNode(name, func(n *nodes.Node) { n.Ready = false })
	case 4:
		host.Markers[kubelet.ConfigMarker] = true
	case 5, 6:
		if host.Serves() {
			host.Markers[controlplane.ConfigMarker] = true
		} else {
			w.setKubelet(name, spec.Version{Major: 1, Minor: from.Minor - d.IntN(4)})
			host.Failure, host.Unreachable = &plan.Problem{Name: "unreachable"}, true
		}
	}
}

func (d dice) ageCluster(w *world, from spec.Version) {
	stored := &w.api.Settings
	switch d.IntN(10) {
	case 0:
		w.api.Binding = access.Missing
	case 1: // a setting that the file no longer has
		gone := settings.Documents{Cluster: schedulerFlag("kube-api-burst"), Kubelet: spec.Object{"maxOpenFiles": 9.0}}
		stored.Stored, stored.Applied = stored.Stored.With(gone), stored.Applied.With(gone)
	case 2: // etcd was left out of an upgrade
		from.Minor--
		for _, name := range w.servers() {
			setPods(w.host(name), shippedEtcd(from), kubeadm.Etcd)
		}
	case 3: // an upgrade by hand has got as far as one control plane
		if from.Minor++; !w.want.Kubernetes.Less(from) && shippedEtcd(from).Minor == w.host("h11").Kubeadm.Pods[kubeadm.Etcd].Version.Minor {
			for name, node := range w.api.Nodes.Nodes {
				if node.Kubelet.Minor+3 < from.Minor {
					w.setKubelet(name, stored.Stored.Version())
				}
			}
			setServer(w.host("h11"), from)
			w.storeVersion(from)
		}
	case 4:
		stored.ProxyRuns, stored.ProxyVersion, w.api.DNS.Runs = false, spec.Version{}, false
	}
	servers := w.servers()
	leader := servers[d.IntN(len(servers))]
	member := w.health.Etcd[0]
	w.health.Etcd = nil
	for _, name := range servers {
		member.Host, member.Peers, member.Leader = name, servers, name == leader
		w.health.Etcd = append(w.health.Etcd, member)
	}
}

type approved struct {
	host, id string
	impact   plan.Impact
}

func stepsOf(t *testing.T, p plan.Plan) map[approved]bool {
	steps, ids := map[approved]bool{}, map[[2]string]bool{}
	for host, step := range p.Steps() {
		if ids[[2]string{host, step.ID}] {
			t.Fatalf("%q has the step %s twice", host, step.ID)
		}
		ids[[2]string{host, step.ID}], steps[approved{host, step.ID, step.Impact}] = true, true
	}
	return steps
}

// state is the facts as plain data.
func (w *world) state() any { return copyOf[any]([]any{w.hosts, w.api}) }

// requireSettled holds after any run that has come to its end.
func (w *world) requireSettled(opts playbooks.Options) {
	if left := w.plan(opts); !left.Empty() || len(left.Refusals) > 0 {
		w.Fatalf("after the run there is still:\n%s", render(left, false))
	}
	for name, node := range w.api.Nodes.Nodes {
		if node.Drained {
			w.Fatalf("%s is left cordoned", name)
		}
		if host := w.host(name); len(opts.Limit) == 0 && host.Failure == nil {
			w.requireAsWanted(name, host)
		}
	}
}

func (w *world) requireAsWanted(name string, host *playbooks.Host) {
	want, stored := w.want.Kubernetes, w.api.Settings.Stored
	switch rendered := w.rendered[name]; {
	case w.api.Nodes.Nodes[name].Kubelet != want, stored.Version() != want, host.Serves() && host.Kubeadm.Pods[kubeadm.APIServer].Version != want:
		w.Fatalf("%s has not reached %s", name, want)
	case len(host.Markers) > 0, host.Operation != nil:
		w.Fatalf("%s is left with the markers %v and the record %v", name, host.Markers, host.Operation)
	case host.Kubelet.Config["podPidsLimit"] != w.want.Kubelet["podPidsLimit"], host.Kubelet.Config["maxOpenFiles"] != nil:
		w.Fatalf("the kubelet on %s does not have the file's settings", name)
	case rendered != nil && !cmp.Equal(copyOf(rendered["scheduler"]), stored.Cluster["scheduler"]):
		w.Fatalf("the pods on %s do not have the stored settings", name)
	}
}

// TestAnyClusterConverges runs generated plans in the simulator: whole, and then killed and planned again.
func TestAnyClusterConverges(t *testing.T) {
	ran, refused := 0, 0
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w, opts := generate(t, seed)
			before := w.state()
			first := w.plan(opts)
			if diff := cmp.Diff(before, w.state()); diff != "" {
				t.Fatalf("planning changed the facts:\n%s", diff)
			}
			t.Logf("%s to %s by %q, limited to %v:\n%s", first.From, w.want.Kubernetes, w.want.ControlPlane.Upgrade, opts.Limit, render(first, false))
			for _, refusal := range first.Refusals {
				if !slices.Contains([]string{"skew", "limit", "downgrade"}, refusal.Name) {
					t.Fatalf("a valid cluster is refused: %v", refusal)
				}
			}
			if len(first.Refusals) > 0 {
				refused++
				return
			}
			ran++
			steps, moments := stepsOf(t, first.Plan), w.finish(first.Plan)
			w.requireSettled(opts)
			for _, kill := range rand.New(rand.NewPCG(uint64(seed), 1)).Perm(moments)[:min(moments, *kills)] {
				if diff := cmp.Diff(w.state(), resume(t, seed, first, steps, kill).state()); diff != "" {
					t.Fatalf("killed at moment %d, it ends elsewhere:\n%s", kill, diff)
				}
			}
			if opts.Limit != nil {
				finishWithoutLimit(w, opts)
			}
		})
	}
	if refused > max(1, ran) {
		t.Errorf("%d plans were refused, and only %d ran", refused, ran)
	}
}

// resume kills a run at one moment, and finishes it as a saved plan would.
func resume(t *testing.T, seed int, first playbooks.Result, steps map[approved]bool, kill int) *world {
	w, opts := generate(t, seed)
	var at moment
	for at = range w.run(first.Plan) {
		if kill--; kill < 0 {
			break
		}
	}
	t.Logf("killed at %+v", at)
	opts.Hops = first.Hops
	rest := w.plan(opts)
	if len(rest.Refusals) > 0 {
		t.Fatalf("the rerun is refused: %v", rest.Refusals)
	}
	for step := range stepsOf(t, rest.Plan) {
		if !steps[step] && !strings.HasPrefix(step.id, plan.Recovery) {
			t.Fatalf("the rerun has a step that was not approved: %v", step)
		}
	}
	w.finish(rest.Plan)
	w.requireSettled(opts)
	return w
}

func finishWithoutLimit(w *world, opts playbooks.Options) {
	opts.Limit = nil
	if rest := w.plan(opts); len(rest.Refusals) == 0 {
		w.finish(rest.Plan)
		w.requireSettled(opts)
	}
}
