package nodes

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"kedge/plan"
	"kedge/remote/kube"
	"kedge/spec"
)

type cluster struct {
	plan.Cluster
	api *fake.Clientset
}

func (c cluster) API(context.Context) (*kube.Client, error) {
	return &kube.Client{Interface: c.api}, nil
}

func withNode(node corev1.NodeSpec) cluster {
	return cluster{api: fake.NewSimpleClientset(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "n", ResourceVersion: "7", Labels: map[string]string{"theirs": "1"}}, Spec: node,
		Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: "v1.32.0"}},
	})}
}

func (c cluster) node(t *testing.T) Node {
	node, err := c.api.CoreV1().Nodes().Get(t.Context(), "n", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return summarize(node)
}

func TestLabelConvergesAndSparesOthers(t *testing.T) {
	target := withNode(corev1.NodeSpec{Taints: []corev1.Taint{{Key: "t", Effect: "PreferNoSchedule"}}})
	for _, c := range []struct {
		labels map[string]string
		taints []spec.Taint
		want   string
	}{
		{map[string]string{"a": "1", "b": ""}, []spec.Taint{{Key: "t", Effect: "NoSchedule"}}, "none map[a:1 b: theirs:1] [{t  PreferNoSchedule} {t  NoSchedule}]"},
		{map[string]string{"a": "2"}, []spec.Taint{{Key: "t", Value: "v", Effect: "NoExecute"}}, "drain map[a:2 theirs:1] [{t  PreferNoSchedule} {t v NoExecute}]"},
		{nil, nil, "none map[theirs:1] [{t  PreferNoSchedule}]"},
	} {
		step := Label("n", spec.Node{Host: spec.Host{Labels: c.labels}, Taints: c.taints}, target.node(t))[0]
		if err := step.Do.Do(t.Context(), plan.Env{Cluster: target}); err != nil {
			t.Fatal(err)
		}
		have := target.node(t)
		if got := fmt.Sprintf("%s %v %v", step.Impact, have.Labels, have.Taints); got != c.want || Label("n", spec.Node{Host: spec.Host{Labels: c.labels}, Taints: c.taints}, have) != nil {
			t.Errorf("got %s, want %s and no further step", got, c.want)
		}
	}
}

func TestUncordonLeavesTheUsersCordon(t *testing.T) {
	for _, theirs := range []bool{false, true} {
		target := withNode(corev1.NodeSpec{Unschedulable: theirs})
		env := plan.Env{Cluster: target}
		if err := errors.Join(cordon(t.Context(), env, "n"), cordon(t.Context(), env, "n")); err != nil || !target.node(t).Cordoned {
			t.Fatal("not cordoned", err)
		}
		if err := Uncordon("n").Do(t.Context(), env); err != nil || target.node(t).Cordoned != theirs || target.node(t).Drained {
			t.Errorf("the user's cordon %t: %+v, %v", theirs, target.node(t), err)
		}
		for _, action := range target.api.Actions() {
			if patch, ok := action.(clienttesting.PatchAction); ok && (theirs || !strings.Contains(string(patch.GetPatch()), `"resourceVersion":"7"`)) {
				t.Errorf("a needless or unconditional patch: %s", patch.GetPatch())
			}
		}
	}
}

func TestDrainRefusals(t *testing.T) {
	budgets := map[string]Budget{"room": {3, 3, 2}, "tight": {2, 2, 2}, "unsettled": {3, 2, 2}}
	for _, c := range []struct {
		pod            Pod
		emptyDir, want string
		resuming       bool
	}{
		{pod: Pod{Name: "ns/p", Bare: true}, resuming: true, want: "lose-pod(lose-pod=ns/p)"},
		{pod: Pod{EmptyDir: true}, want: "empty-dir()"},
		{pod: Pod{EmptyDir: true}, emptyDir: "delete"},
		{pod: Pod{Budgets: []string{"room"}}},
		{pod: Pod{Budgets: []string{"room", "tight"}}, resuming: true, want: "budget-overlap()"},
		{pod: Pod{Budgets: []string{"tight"}}, resuming: true, want: "budget-blocks(ignore-budget=tight)"},
		{pod: Pod{Budgets: []string{"unsettled"}}, want: "budget-blocks(ignore-budget=unsettled)"},
		{pod: Pod{Budgets: []string{"unsettled"}}, resuming: true},
	} {
		have := Workloads{Pods: map[string][]Pod{"n": {c.pod}, "other": {{Bare: true}}}, Budgets: budgets}
		got := ""
		for _, problem := range DrainRefusals("n", spec.Drain{EmptyDir: c.emptyDir}, have, c.resuming) {
			got += problem.Name + "(" + problem.Allow + ")"
		}
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestDrainSparesABarePodMadeAfterThePlan(t *testing.T) {
	target := withNode(corev1.NodeSpec{})
	pods := target.api.CoreV1().Pods("ns")
	if _, err := pods.Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "late"}, Spec: corev1.PodSpec{NodeName: "n"}}, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	err := Drain{Name: "n", Lose: []string{"other/late"}}.Do(t.Context(), plan.Env{Cluster: target, Say: func(string) { t.Fatal("eviction began") }})
	if err == nil || plan.IsPassing(err) || !strings.Contains(err.Error(), "ns/late") {
		t.Error(err)
	}
}

func TestAnnotationsConverge(t *testing.T) {
	target := withNode(corev1.NodeSpec{})
	for _, annotations := range []map[string]string{{"a": "1", "b": ""}, {"a": "2"}, nil} {
		want := spec.Node{Annotations: annotations}
		if err := Label("n", want, target.node(t))[0].Do.Do(t.Context(), plan.Env{Cluster: target}); err != nil {
			t.Fatal(err)
		}
		node, err := target.api.CoreV1().Nodes().Get(t.Context(), "n", metav1.GetOptions{})
		if err != nil || len(node.Annotations) != len(annotations)+1 || node.Annotations["a"] != annotations["a"] || Label("n", want, summarize(node)) != nil {
			t.Errorf("got %v (%v), want %v, kedge's own, and no further step", node.Annotations, err, annotations)
		}
	}
}
