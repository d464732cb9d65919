package dns

import (
	"context"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"kedge/plan"
	"kedge/remote/kube"
)

type cluster struct {
	plan.Cluster
	api *kube.Client
}

func (c cluster) API(context.Context) (*kube.Client, error) { return c.api, nil }

func TestBudget(t *testing.T) {
	app := func(name string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
	}
	coreDNS := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: deployment}}
	coreDNS.Spec.Selector, coreDNS.Spec.Template.Labels = app("dns"), app("dns").MatchLabels
	beside := func(namespace string, selector *metav1.LabelSelector) []runtime.Object {
		return []runtime.Object{coreDNS, &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "theirs"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector},
		}}
	}
	for name, c := range map[string]struct {
		objects []runtime.Object
		adds    bool
	}{
		"no CoreDNS":           {},
		"selected":             {beside("kube-system", app("dns")), false},
		"everything selected":  {beside("kube-system", &metav1.LabelSelector{}), false},
		"nothing selected":     {beside("kube-system", nil), true},
		"others selected":      {beside("kube-system", app("web")), true},
		"in another namespace": {beside("default", app("dns")), true},
	} {
		api := &kube.Client{Interface: fake.NewSimpleClientset(c.objects...)}
		plans := func() bool {
			have, err := Observe(t.Context(), api)
			if err != nil {
				t.Fatal(err)
			}
			return len(Budget(have)) > 0
		}
		if plans() != c.adds {
			t.Errorf("%s: want a step: %t", name, c.adds)
		}
		for range 2 { // also where none is planned, as when a budget came after the plan
			if err := (budget{}).Do(t.Context(), plan.Env{Cluster: cluster{api: api}}); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		_, err := api.PolicyV1().PodDisruptionBudgets("kube-system").Get(t.Context(), deployment, metav1.GetOptions{})
		if (err == nil) != c.adds || plans() {
			t.Errorf("%s: added: %t, planned again: %t", name, err == nil, plans())
		}
	}
}
