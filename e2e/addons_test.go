package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"

	"kedge/lab"
	"kedge/plan"
)

type addon = map[string]any

// TestAddons shares one cluster. Each part goes on after another has failed, and starts by listing its own addons.
func TestAddons(t *testing.T) {
	inSuite(t, "addons")
	c := newCluster(t, 1, 1)
	c.apply()
	for _, part := range []struct {
		name string
		run  func(*cluster)
	}{
		{"CoreDNS is spread, under one budget", (*cluster).dnsIsSpread},
		{"a chart from the registry", (*cluster).chartLifeCycle},
		{"every kind of source", (*cluster).takesEverySource},
		{"the helm command", (*cluster).sharesWithHelm},
		{"take-over and an immutable field", (*cluster).takesOverAndRecreates},
		{"a late CRD and a late webhook", (*cluster).outwaitsOthers},
		{"while the API server restarts", (*cluster).appliesThroughRestart},
		{"the corpus", (*cluster).acceptsCorpus},
	} {
		t.Run(part.name, func(t *testing.T) {
			own := *c
			own.TB = t
			part.run(&own)
		})
	}
}

func (c *cluster) addons(list ...addon) { c.file.Set("addons", list) }

// converges applies the addons, checks that the next plan is empty, and gives the diffs of the first.
func (c *cluster) converges(args ...string) (diffs string) {
	c.Helper()
	for _, step := range c.apply(args...).plan.Steps() {
		diffs += step.ID + "\n" + step.Diff
	}
	if p := c.plan(); !p.Empty() || len(p.Refusals) > 0 {
		c.Errorf("the second plan is not empty: %+v", p)
	}
	return diffs
}

func corpusAddon(c *cluster, name, file string) addon {
	path, err := filepath.Abs("../../shared/corpus/addons/" + file)
	must(c, err)
	if _, err := os.Stat(path); err != nil {
		c.Skip("left out: there is no corpus")
	}
	return addon{"name": name, "manifest": path, "wait": false} // the lab lacks their images
}

func replacing(a addon, from, to string) addon {
	a["replace"] = []any{addon{"from": from, "to": to}}
	return a
}

// workload is a Deployment or DaemonSet of the lab's web server. pod has further fields of its pods.
func workload(kind, name, app, pod string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %s}},
  template: {metadata: {labels: {app: %[3]s}}, spec: {terminationGracePeriodSeconds: 1, containers: [{name: web, image: %q}], %s}}}}`, kind, name, app, lab.WebImage, pod)
}

func openCRD(group, kind string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %ss.%s},
  spec: {group: %[2]s, scope: Cluster, names: {kind: %s, plural: %[1]ss}, versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, strings.ToLower(kind), group, kind)
}

func (c *cluster) kubectlApply(manifest string) {
	c.Helper()
	c.kubectl("apply -f - <<'END'\n---\n%s\nEND", manifest)
}

// whenWaitingFor calls act, once, when a step says that it waits for something with these words.
func whenWaitingFor(words string, act func(*os.Process)) watcher {
	done := false
	return func(event plan.Event, kedge *os.Process) {
		if !done && event.Type == plan.StepWaiting && strings.Contains(event.Text, words) {
			done = true
			act(kedge)
		}
	}
}

func (c *cluster) waitedFor(result outcome, words string) {
	c.Helper()
	if !slices.ContainsFunc(result.events, func(e plan.Event) bool { return e.Type == plan.StepWaiting && strings.Contains(e.Text, words) }) {
		c.Errorf("no step waited for %q: %+v", words, result.events)
	}
}

func (c *cluster) dnsIsSpread() { // invariant 17
	nodes := c.kubectl(`-n kube-system get pods -l k8s-app=kube-dns -o go-template='{{range .items}}{{if not .metadata.deletionTimestamp}}{{.spec.nodeName}}{{"\n"}}{{end}}{{end}}' | sort`)
	c.equal("CoreDNS's nodes", nodes, "h11\nh21")
	c.equal("budgets", c.kubectl("-n kube-system get pdb -o name"), "poddisruptionbudget.policy/coredns")
}

func (c *cluster) chartLifeCycle() {
	for _, version := range []string{"1.0.0", "2.0.0"} {
		chart, err := loader.Load(c.shopChart())
		must(c, err)
		chart.Metadata.Version = version
		path, err := chartutil.Save(chart, c.dir)
		must(c, err)
		archive, err := os.ReadFile(path)
		must(c, err)
		must(c, c.lab.PushChart("charts/shop", version, archive))
	}
	registry := strings.TrimPrefix(lab.Mirror, "http://")
	c.file["registries"].(map[string]any)[registry] = addon{"mirrors": []string{lab.Mirror}}
	const password = "opensesame"
	shop := addon{"name": "shop", "chart": "oci://" + registry + "/charts/shop", "version": "1.0.0", "namespace": "shop",
		"valuesFiles": []string{c.write("secret.yaml", "password: "+password)}}
	revisions := func() string {
		return c.kubectl("-n shop get secrets -l owner=helm,name=shop -o jsonpath={..labels.status}")
	}
	c.addons(shop)
	shown := c.converges()
	c.contains(shown, "+ Helm release shop/shop: shop 1.0.0")
	c.equal("ready pods", c.kubectl("-n shop get deployment shop -o jsonpath={.status.readyReplicas}"), "1")
	c.equal("revisions", revisions(), "deployed")
	c.Logf("a plan with nothing to do and a chart took %.2f s", timed(func() { c.plan() }))

	// The upgrade is killed while it waits for a kind, and so leaves its revision pending.
	shop["version"], shop["values"] = "2.0.0", addon{"extra": "{apiVersion: example.com/v1, kind: Never, metadata: {name: a}}"}
	c.killed(whenWaitingFor("does not serve Never", kill))
	c.equal("revisions after a kill", revisions(), "deployed pending-upgrade")
	shop["values"] = addon{"banner": false, "greeting": "hi", "extra": fmt.Sprintf(`{apiVersion: batch/v1, kind: Job,
  metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}}, spec: {template: {spec: {restartPolicy: Never,
    containers: [{name: main, image: %q, args: [get, "http://10.77.0.1:5000/v2/"]}], hostNetwork: true}}}}`, lab.WebImage)}
	shown += c.converges()
	c.contains(shown, "addon/shop/prune\n- ConfigMap shop/banner")
	c.equal("revisions", revisions(), "superseded failed deployed")
	c.equal("the hook", c.kubectl("-n shop get job migrate -o jsonpath={.status.succeeded}"), "1")
	c.contains(c.kubectl("-n shop get deployment shop -o jsonpath={..env}"), `"hi"`)

	c.addons()
	shown += c.converges()
	c.equal("what is left", revisions()+c.kubectl("-n shop get deployments,secrets -o name"), "")
	log, err := os.ReadFile(filepath.Join(c.dir, "apply.log"))
	must(c, err)
	if seen := shown + string(log) + c.kubectl("-n kube-system get configmaps -o yaml"); strings.Contains(seen, password) || strings.Contains(seen, "b3BlbnNlc2FtZQ") { // invariant 21
		c.Error("the password is in a plan, the log or a record")
	}
}

func (c *cluster) takesOverAndRecreates() {
	c.kubectl("create -f - <<'END'\n---\n%s\nEND", workload("DaemonSet", "agent", "one", "hostname: dropped")) // addon-04
	c.kubectl("set image daemonset/agent web=other")
	c.addons(addon{"name": "agent", "content": workload("DaemonSet", "agent", "one", "")})
	shown := c.converges()
	c.contains(shown, "taken over from kubectl")
	c.contains(shown, "image: other")
	c.equal("pods", c.kubectl("get daemonset agent -o jsonpath={..hostname}{..image}/{.status.numberReady}"), lab.WebImage+"/1")

	c.addons(addon{"name": "agent", "content": workload("DaemonSet", "agent", "two", "")}) // addon-05
	c.refuses(c.try(nil).plan, "addon-immutable", "DaemonSet default/agent", "spec.selector")
	c.converges("--allow", "addon-immutable=agent")
	c.equal("selector", c.kubectl("get daemonset agent -o jsonpath={.spec.selector.matchLabels.app}/{.status.numberReady}"), "two/1")
}

func (c *cluster) outwaitsOthers() {
	resource := func(kind string) string {
		return "{apiVersion: example.com/v1, kind: " + kind + ", metadata: {name: one}}"
	}
	ahead := addon{"name": "ahead", "content": resource("Widget") + "\n---\n" + openCRD("example.com", "Widget")} // addon-01
	c.addons(ahead, addon{"name": "late", "content": resource("Gadget")})
	result := c.succeeds(c.try(whenWaitingFor("does not serve Gadget", func(*os.Process) {
		time.Sleep(20 * time.Second) // the operator's delay
		c.kubectlApply(openCRD("example.com", "Gadget"))
	})))
	c.waitedFor(result, "does not serve Gadget")

	hook, open := c.lateWebhook() // addon-02
	c.addons(ahead, addon{"name": "hook", "content": hook}, addon{"name": "checked", "content": strings.Replace(resource("Gadget"), "one", "two", 1)})
	result = c.succeeds(c.try(whenWaitingFor("failed calling webhook", func(*os.Process) { time.AfterFunc(45*time.Second, open) })))
	c.waitedFor(result, `failed calling webhook "check.example.com"`)
	c.kubectl("get gadget/two widget/one validatingwebhookconfiguration/check")
	c.addons()
	c.refuses(c.plan(), "prune", "widgets.example.com")
	c.converges("--allow", "prune=ahead")
	c.kubectl("wait --for=delete --timeout=30s crd/widgets.example.com")
	c.equal("CRDs, of which one was never kedge's", c.kubectl("get crds -o jsonpath={..spec.names.kind}"), "Gadget")
}

func (c *cluster) appliesThroughRestart() {
	restart := func() { c.on(11, "crictl stop --timeout 0 $(crictl ps --quiet --name kube-apiserver)") }
	c.addons(addon{"name": "first", "content": workload("Deployment", "first", "first", "")})
	restart()
	c.contains(fmt.Sprint(c.apply().steps(plan.StepDone)), "h11 recover/api")
	c.kubectl("rollout status --timeout=1s deployment/first")

	// Now in the middle of a step.
	c.addons(addon{"name": "second", "content": "{apiVersion: example.com/v1, kind: Gizmo, metadata: {name: one}}"})
	c.succeeds(c.try(whenWaitingFor("does not serve Gizmo", func(*os.Process) {
		restart()
		c.until(11, adminKubectl+"get --raw /readyz")
		c.kubectlApply(openCRD("example.com", "Gizmo"))
	})))
	c.kubectl("get gizmo/one")
}

func (c *cluster) acceptsCorpus() {
	versions := func() string {
		return c.kubectl("get crds,clusterroles,clusterrolebindings,configmaps,serviceaccounts -A -o jsonpath='{.items[?(@.metadata.annotations.kedge/addon)].metadata.resourceVersion}'")
	}
	c.addons(corpusAddon(c, "calico", "calico-v3.29.7.yaml"))
	c.converges()
	before := versions()
	c.equal("steps of a second apply", len(c.apply().events), 0)
	c.equal("objects after it", len(before) > 100 && versions() == before, true)

	calico := corpusAddon(c, "calico", "calico-v3.32.1.yaml")
	c.addons(calico)
	c.refuses(c.plan(), "prune", "adminnetworkpolicies.policy.networking.k8s.io")
	c.contains(c.converges("--allow", "prune=calico"), "- CustomResourceDefinition adminnetworkpolicies.")
	c.kubectl("wait --for=delete --timeout=30s crd/adminnetworkpolicies.policy.networking.k8s.io")
	c.contains(c.kubectl("-n kube-system get daemonset calico-node -o jsonpath={..image}"), "v3.32.1")
	c.addons()
	c.converges("--allow", "prune=calico")

	installation := func(version string) addon {
		return corpusAddon(c, "installation", "tigera-custom-resources-v"+version+".yaml")
	}
	all := []addon{
		corpusAddon(c, "storage", "local-path-storage-v0.0.37.yaml"), corpusAddon(c, "certs", "cert-manager-v1.19.2.yaml"),
		corpusAddon(c, "metrics", "metrics-server-v0.8.0-components.yaml"), corpusAddon(c, "tigera", "tigera-operator-v3.29.7.yaml"), installation("3.29.7"),
	}
	c.addons(all...)
	c.refuses(c.plan(), "addon-range", "192.168.0.0/16", "10.244.0.0/16")
	replacing(all[4], "192.168.0.0/16", "10.244.0.0/16")
	c.converges()

	// From 3.30 the operator makes the CRDs, and its program cannot be had here.
	all[3], all[4] = corpusAddon(c, "tigera", "tigera-operator-v3.32.1.yaml"), replacing(installation("3.32.1"), "192.168.0.0/16", "10.244.0.0/16")
	c.succeeds(c.try(whenWaitingFor("does not serve", func(*os.Process) {
		c.kubectlApply(openCRD("operator.tigera.io", "Goldmane") + "\n---\n" + openCRD("operator.tigera.io", "Whisker"))
	}), "--allow", "prune=tigera"))
	c.equal("the second plan is empty", c.plan().Empty(), true)

	c.file.Set("network.plugin", "none")
	for _, version := range []string{"0.26.7", "0.28.9"} {
		c.addons(append(all, corpusAddon(c, "network", "kube-flannel-v"+version+".yml"))...)
		c.converges("--allow", "prune=flannel", "--allow", "addon-immutable=network")
	}
}
