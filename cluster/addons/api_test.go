package addons

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kedge/plan"
)

// TestAgainstAPI shares one server. Each case starts by removing the addons of the one before.
func TestAgainstAPI(t *testing.T) {
	s := startServer(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T, *server)
	}{
		{"drift", testDrift},
		{"secrets", testSecrets},
		{"refusals", testRefusals},
		{"take over", testTakeOver},
		{"prune", testPrune},
		{"failed apply", testFailedApply},
		{"wait", testWait},
		{"expiring job", testExpiringJob},
		{"custom resources", testCustomResources},
		{"CRD whose name is taken", testContestedCRD},
		{"webhook", testWebhook},
		{"recreate", testRecreate},
		{"patches alone", testLivePatches},
		{"chart", testChart},
		{"chart that is cut short", testInterruptedChart},
		{"chart that helm installed", testInheritedChart},
		{"chart with CRDs", testChartWithCRDs},
		{"chart and manifest in turn", testChartBecomesManifest},
		{"dry run", testDryRun},
		{"corpus", testCorpus},
	} {
		t.Run(test.name, func(t *testing.T) {
			s.converge(t)
			test.run(t, s)
		})
	}
}

func (s *server) patchDeployment(t *testing.T, name, patch string, subresource ...string) {
	t.Helper()
	_, err := s.client.AppsV1().Deployments("default").Patch(t.Context(), name, types.StrategicMergePatchType,
		[]byte(patch), metav1.PatchOptions{FieldManager: "someone"}, subresource...)
	must(t, err)
}

func (s *server) hasConfigMap(t *testing.T, name string) bool {
	t.Helper()
	_, err := s.client.CoreV1().ConfigMaps("default").Get(t.Context(), name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		must(t, err)
	}
	return err == nil
}

func testDrift(t *testing.T, s *server) {
	addon := inline(t, "web", deployment("web", "web", "image: 'web:1', args: [serve]"), configMap("web", "a: b"))
	mentions(t, s.converge(t, addon), "+ Deployment default/web\n+ ConfigMap default/web\n")

	s.patchDeployment(t, "web", `{"status": {"replicas": 1}}`, "status")
	s.patchDeployment(t, "web", `{"spec": {"replicas": 3}}`)
	if steps, _ := s.plan(t, addon); show(steps) != "" || len(s.requests) != 3 {
		t.Errorf("fields that are not kedge's gave %q, by %q", show(steps), s.requests)
	}

	s.patchDeployment(t, "web", `{"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "web:2"}]}}}}`)
	shown := s.converge(t, addon)
	mentions(t, shown, "addon/web (restart)", "-         image: web:2\n+         image: web:1\n")
	omits(t, shown, "replicas", "ConfigMap")

	s.patchDeployment(t, "web", `{"spec": {"template": {"spec": {"containers": [{"name": "main", "args": null}]}}}}`)
	must(t, s.client.CoreV1().ConfigMaps("default").Delete(t.Context(), "web", metav1.DeleteOptions{}))
	mentions(t, s.converge(t, addon), "- serve", "+ ConfigMap default/web")
}

func testSecrets(t *testing.T, s *server) {
	s.converge(t, inline(t, "login", secret("user: sesame1, password: sesame2, old: sesame3")))
	changed := inline(t, "login", secret("user: sesame1, password: sesame4"))
	_, facts := s.plan(t, changed)
	shown := s.converge(t, changed)
	mentions(t, shown, "+   password: (hidden, changed)", "-   old: (hidden)")
	rejected, _ := s.plan(t, inline(t, "login", `{apiVersion: v1, kind: Secret, metadata: {name: login}, type: [sesame5]}`))
	mentions(t, show(rejected), "refused addon-invalid")
	omits(t, facts+shown+show(rejected), "sesame", base64.StdEncoding.EncodeToString([]byte("sesame")))
}

func testRefusals(t *testing.T, s *server) {
	s.converge(t, inline(t, "fixed", deployment("fixed", "one", "image: a")))
	steps, _ := s.plan(t, inline(t, "fixed", deployment("fixed", "two", "image: a"), deployment("typo", "x", "imaeg: a")))
	mentions(t, show(steps),
		"refused addon-immutable [addon-immutable=fixed] addon fixed, Deployment default/fixed", "spec.selector",
		"refused addon-invalid [addon-invalid=fixed] addon fixed, Deployment default/typo", "imaeg")
	steps, _ = s.plan(t, inline(t, "old", "{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: old}}"))
	mentions(t, show(steps), "refused addon-invalid", "does not serve PodDisruptionBudget in policy/v1beta1")
}

func testTakeOver(t *testing.T, s *server) {
	for i, manager := range []string{"kubectl-client-side-apply", "kubectl-create", "kubectl"} {
		name := fmt.Sprint("old", i)
		old := inline(t, "x", deployment(name, "old", "image: 'a:1', env: [{name: KEPT, value: a}, {name: DROPPED, value: b}]")).Objects[0]
		old.SetAnnotations(nil)
		place, err := newCatalog(s.client, nil).locate(t.Context(), old)
		must(t, err)
		switch text, _ := old.MarshalJSON(); manager {
		case "kubectl":
			_, err = place.api().Apply(t.Context(), name, old, metav1.ApplyOptions{FieldManager: manager})
		case "kubectl-client-side-apply":
			old.SetAnnotations(map[string]string{corev1.LastAppliedConfigAnnotation: string(text)})
			fallthrough
		default:
			_, err = place.api().Create(t.Context(), old, metav1.CreateOptions{FieldManager: manager})
		}
		must(t, err)
		s.patchDeployment(t, name, `{"spec": {"replicas": 4, "template": {"spec": {"containers": [{"name": "main", "image": "a:2"}]}}}}`)

		shown := s.converge(t, inline(t, name, deployment(name, "old", "image: 'a:3', env: [{name: KEPT, value: a}]")))
		mentions(t, shown, "taken over from kubectl", "+         image: a:3")
		if i == 0 {
			mentions(t, shown, "-         - name: DROPPED")
		}
		live, err := place.api().Get(t.Context(), name, metav1.GetOptions{})
		must(t, err)
		mentions(t, live, "KEPT", "a:3", "replicas:4")
		omits(t, live, "DROPPED", "kubectl")
	}
}

func testPrune(t *testing.T, s *server) {
	kept, moved := configMap("kept", ""), configMap("moved", "")
	s.converge(t, inline(t, "one", kept, moved, configMap("dropped", ""), configMap("remade", ""), namespace("scratch")))
	maps := s.client.CoreV1().ConfigMaps("default")
	must(t, maps.Delete(t.Context(), "remade", metav1.DeleteOptions{}))
	_, err := maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "remade"}}, metav1.CreateOptions{})
	must(t, err)

	mentions(t, s.converge(t, inline(t, "one", kept), inline(t, "two", moved)),
		"refused prune [prune=one]", "addon/one/prune (destroy)", "- Namespace scratch", "- ConfigMap default/dropped")
	mentions(t, s.converge(t, inline(t, "two", moved)), "remove addon one\n- ConfigMap default/kept")
	for name, want := range map[string]bool{"kept": false, "dropped": false, "moved": true, "remade": true} {
		if s.hasConfigMap(t, name) != want {
			t.Errorf("ConfigMap %s: want present to be %v", name, want)
		}
	}
}

func testFailedApply(t *testing.T, s *server) {
	steps := Plan([]Addon{inline(t, "half", configMap("half", ""), deployment("half", "x", "imaeg: a"))}, Facts{}, false)
	var problem plan.Problem
	if err := s.run(t.Context(), steps.After...); !errors.As(err, &problem) || problem.Where != "Deployment default/half" {
		t.Fatalf("got %v, want a permanent problem with the Deployment", err)
	}
	mentions(t, s.converge(t), "- ConfigMap default/half", "Deployment default/half (gone")
}

func testWait(t *testing.T, s *server) {
	addon := inline(t, "slow", deployment("slow", "slow", "image: a"))
	addon.Wait = true
	steps, _ := s.plan(t, addon)
	must(t, s.run(t.Context(), steps.After[0]))
	s.patchDeployment(t, "slow", `{"status": {"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1}}`, "status")

	ctx, interrupt := context.WithCancelCause(t.Context())
	err := steps.After[1].Do.Do(ctx, plan.Env{Cluster: s, Say: func(text string) { interrupt(errors.New(text)) }})
	mentions(t, err, "waiting for Deployment default/slow: 0 of 1 pods are available")

	s.patchDeployment(t, "slow", `{"status": {"readyReplicas": 1, "availableReplicas": 1}}`, "status")
	if shown := s.converge(t, addon); shown != "addon/slow/wait (none) wait for addon slow to roll out\n" {
		t.Errorf("after a wait was cut short, got:\n%s", shown)
	}
	s.patchDeployment(t, "slow", `{"status": {"readyReplicas": 0, "availableReplicas": 0}}`, "status")
	if steps, _ := s.plan(t, addon); show(steps) != "" {
		t.Errorf("an unhealthy workload is planned as a change:\n%s", show(steps))
	}
}

func testExpiringJob(t *testing.T, s *server) {
	addon := inline(t, "once", `{apiVersion: batch/v1, kind: Job, metadata: {name: once},
  spec: {ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: Never, containers: [{name: main, image: a}]}}}}`)
	s.converge(t, addon)
	mentions(t, rolloutOf(addon).Check(t.Context(), s.env()), "it has not completed")
	must(t, s.client.BatchV1().Jobs("default").Delete(t.Context(), "once", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
	must(t, rolloutOf(addon).Check(t.Context(), s.env()))
	if steps, _ := s.plan(t, addon); show(steps) != "" {
		t.Errorf("a Job that has run is planned again:\n%s", show(steps))
	}
}

func testCustomResources(t *testing.T, s *server) {
	s.converge(t, inline(t, "widgets", resource("Widget", "size"), crd("Widget", "size")))
	s.converge(t, inline(t, "widgets", resource("Widget", "weight"), crd("Widget", "weight")))
	steps, _ := s.plan(t, inline(t, "widgets", resource("Unheard", "size")))
	mentions(t, show(steps), "- CustomResourceDefinition widgets.example.com")
	mentions(t, s.converge(t, inline(t, "widgets", resource("Widget", "weight"))), "widgets.example.com (kept: addon widgets needs it)")

	early := inline(t, "early", resource("Gadget", "size"))
	err := Apply{Addon: early}.Do(t.Context(), s.env())
	if !plan.IsPassing(err) {
		t.Errorf("got %v, want a passing error", err)
	}
	mentions(t, err, "Gadget one: the API does not serve Gadget in example.com/v1")
	mentions(t, s.converge(t, inline(t, "operator", crd("Gadget", "size")), early), "finish applying addon early")
}

func testContestedCRD(t *testing.T, s *server) {
	s.converge(t, inline(t, "first", crd("Sprocket", "size")))
	rival := inline(t, "rival", strings.ReplaceAll(crd("Sprocket", "size"), "sprockets", "cogs"), deployment("user", "x", "image: a"))
	ctx, interrupt := context.WithCancelCause(t.Context())
	err := Apply{Addon: rival}.Do(ctx, plan.Env{Cluster: s, Say: func(text string) { interrupt(errors.New(text)) }})
	mentions(t, err, "waiting for CustomResourceDefinition cogs.example.com to be established", "already in use")
	steps, _ := s.plan(t, rival)
	mentions(t, show(steps), "finish applying addon rival")
}

func testWebhook(t *testing.T, s *server) {
	// Nothing listens on the port, as when the webhook's pod has yet to start.
	hook := inline(t, "hook", `{apiVersion: v1, kind: LimitRange, metadata: {name: ahead}, spec: {limits: [{type: Container}]}}`,
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: hook},
  webhooks: [{name: check.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:`+freePort(t)+`"},
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [limitranges]}]}]}`)
	s.converge(t, hook)
	var err error
	for i := 0; err == nil && i < 200; i++ { // until the server has taken the webhook up
		err = Apply{Addon: inline(t, "checked", fmt.Sprintf(`{apiVersion: v1, kind: LimitRange, metadata: {name: after%d}}`, i))}.Do(t.Context(), s.env())
	}
	if !plan.IsPassing(err) {
		t.Errorf("got %v, want a passing error", err)
	}
	mentions(t, err, `failed calling webhook "check.example.com"`)
}

func testCorpus(t *testing.T, s *server) {
	network := []Addon{Flannel([]netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")}, "api.example.com:6443"), fromCorpus(t, "calico", "calico-v3.29.7.yaml")}
	omits(t, s.converge(t, network...), "no dry run")
	if want := 1 + len(network[0].Objects) + len(network[1].Objects); len(s.requests) != want {
		t.Errorf("a plan with nothing to do made %d requests, want %d", len(s.requests), want)
	}
	omits(t, s.requests, "PATCH")
	mentions(t, s.converge(t, network[0], fromCorpus(t, "calico", "calico-v3.32.1.yaml")),
		"refused prune [prune=calico]", "- CustomResourceDefinition adminnetworkpolicies.", "ippools.crd.projectcalico.org (schema changed)")
	mentions(t, s.converge(t, network[0], calicoExample(t, "calico.yaml", "calico-v3.32.1.yaml")[0]), "assign_ipv6", "- name: IP6")

	// No controller finishes deleting a namespace here, so each of these addons stays to the end.
	all := []Addon{
		fromCorpus(t, "upstream-flannel", "kube-flannel-v0.26.7.yml"),
		fromCorpus(t, "storage", "local-path-storage-v0.0.37.yaml"),
		fromCorpus(t, "certs", "cert-manager-v1.19.2.yaml"),
		fromCorpus(t, "metrics", "metrics-server-v0.8.0-components.yaml"),
		fromCorpus(t, "tigera", "tigera-operator-v3.29.7.yaml"),
		fromCorpus(t, "installation", "tigera-custom-resources-v3.29.7.yaml"),
	}
	s.converge(t, all...)
	all[0] = fromCorpus(t, "upstream-flannel", "kube-flannel-v0.28.9.yml")
	all[4] = fromCorpus(t, "tigera", "tigera-operator-v3.32.1.yaml")
	mentions(t, s.converge(t, all...), "+         image: ghcr.io/flannel-io/flannel:v0.28.9", "installations.operator.tigera.io (kept")
}
