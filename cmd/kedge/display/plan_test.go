package display

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kedge/plan"
	"kedge/spec"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name+".txt")
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", path, diff)
	}
}

func terminal(out *strings.Builder, columns, rows int) Screen {
	return Screen{out: out, size: func() (int, int) { return columns, rows }}
}

func step(reason string, impact plan.Impact) plan.Step {
	return plan.Step{ID: reason, Reason: reason, Impact: impact}
}

func on(hosts []string, steps ...plan.Step) []plan.Task {
	var tasks []plan.Task
	for _, host := range hosts {
		tasks = append(tasks, plan.Task{Host: host, Steps: steps})
	}
	return tasks
}

func numbered(prefix string, n int) []string {
	var hosts []string
	for i := range n {
		hosts = append(hosts, fmt.Sprint(prefix, i+1))
	}
	return hosts
}

func proposal(from, to string, p plan.Plan) Proposal {
	return Proposal{Plan: p, Cluster: "prod", File: "kedge.yaml", From: spec.VersionOf(from), To: spec.VersionOf(to)}
}

func upgrade(workerCount int) Proposal {
	planes, workers, cluster := numbered("cp", 3), numbered("w", workerCount), []string{""}
	fetch := step("fetch the 1.32.3 packages", plan.None)
	swap := step("restart the control plane at 1.32.3", plan.Restart)
	swap.Diff = plan.Diff("kube-apiserver.yaml", "image: kube-apiserver:v1.31.4\n", "image: kube-apiserver:v1.32.3\n")
	node := []plan.Step{step("drain the node", plan.Drain), step("restart the kubelet at 1.32.3", plan.Restart), step("uncordon the node", plan.None)}
	return proposal("1.31.4", "1.32.3", plan.Plan{
		Stages: []plan.Stage{
			{Name: "Prepare", Tasks: append(on(planes, fetch, step("pull the 1.32.3 images", plan.None)), on(workers, fetch)...)},
			{Name: "Back up", Overlaps: true, Tasks: on(planes[:1], step("archive etcd and the PKI", plan.None))},
			{Name: "Control planes", Window: 1, Tasks: on(planes, step("renew the certificates", plan.None), swap)},
			{Name: "Control-plane kubelets", Window: 1, Tasks: on(planes, node...)},
			{Name: "Workers", Window: 2, Tasks: on(workers, node...)},
			{Name: "Addons", Tasks: on(cluster, step("apply calico", plan.None))},
		},
		Notes: []string{"ana@laptop last applied this cluster on 2026-03-02, from a cluster file that differs from this one."},
	})
}

func change() Proposal {
	var tasks []plan.Task
	for i, host := range numbered("w", 9) {
		address := step("set the kubelet's flags", plan.Restart)
		address.Diff = plan.Diff("/etc/default/kubelet", "", fmt.Sprintf("--node-ip=10.0.0.%d\n", i))
		tasks = append(tasks, plan.Task{Host: host, Steps: []plan.Step{address}})
	}
	long := step("write the files", plan.None)
	long.Diff = plan.Diff("/etc/motd", "kept\n", "kept\n"+strings.Join(numbered("line ", 20), "\n")+"\n")
	down := plan.Problem{Name: "unreachable", Cause: "the host does not answer", Remedy: "Start it and apply again."}
	w10, w11 := down, down
	w10.Where, w11.Where = "w10", "w11"
	return proposal("1.32.3", "1.32.3", plan.Plan{
		Stages: []plan.Stage{
			{Name: "Files", Tasks: on(numbered("w", 9), long)},
			{Name: "Kubelets", Window: 3, Tasks: tasks},
			{Name: "Remove", Tasks: on([]string{"old"}, step("reset the node and delete all that Kubernetes has stored on it, for good", plan.Destroy))},
		},
		Skipped: []plan.Problem{w10, w11},
	})
}

func TestPlan(t *testing.T) {
	for name, test := range map[string]struct {
		proposal Proposal
		columns  int
		verbose  bool
	}{
		"upgrade":        {proposal: upgrade(3)},
		"upgrade-5000":   {proposal: upgrade(5000), columns: 80},
		"change":         {proposal: change(), columns: 80},
		"change-verbose": {proposal: change(), verbose: true},
	} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			screen := NewScreen(&out)
			if test.columns > 0 {
				screen = terminal(&out, test.columns, 24)
			}
			if err := screen.Plan(test.proposal, test.verbose); err != nil {
				t.Fatal(err)
			}
			golden(t, name, out.String())
		})
	}
}

func TestHeadline(t *testing.T) {
	work, problem := upgrade(1).Plan, []plan.Problem{{Cause: "no"}}
	limited := proposal("1.32.3", "1.32.3", plan.Plan{})
	limited.Limit = []string{"controlPlane"}
	for want, p := range map[string]Proposal{
		"Create prod at 1.32.3":              proposal("", "1.32.3", work),
		"Upgrade prod from 1.31.4 to 1.32.3": proposal("1.31.4", "1.32.3", work),
		"Change prod":                        proposal("1.32.3", "1.32.3", work),
		"prod is at 1.32.3 and matches kedge.yaml: nothing to do.": proposal("1.32.3", "1.32.3", plan.Plan{}),
		"prod has nothing to do (limited to controlPlane).":        limited,
		"prod has nothing to do on the hosts that answer.":         proposal("1.32.3", "1.32.3", plan.Plan{Skipped: problem}),
		"There is no plan for prod.":                               proposal("1.32.3", "1.31.4", plan.Plan{Refusals: problem}),
	} {
		if got := headline(p); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestErrors(t *testing.T) {
	var out strings.Builder
	err := terminal(&out, 80, 24).Errors([]plan.Problem{
		{Name: "remove", Where: "w3", Cause: "the node is no longer in the file", Remedy: "Put it back, or allow its removal.", Allow: "remove=w3"},
		{Name: "command", Where: "cp1", Cause: "apt-get exited with 100:\nE: Unable to locate package\r\nE: Giving up\n"},
		{Name: "remove", Where: "w4", Cause: "the node is no longer in the file", Remedy: "Put it back, or allow its removal.", Allow: "remove=w4"},
		{Name: "odd", Cause: strings.Repeat("a long cause ", 8), Allow: "odd=it's $HOME"},
	}, false)
	if err != nil {
		t.Fatal(err)
	}
	golden(t, "errors", out.String())
}
