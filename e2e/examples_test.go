package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"sigs.k8s.io/yaml"

	"kedge/plan"
)

// chartsVariable names a folder with the examples' charts, as `helm pull` leaves them. The lab has no way out to fetch them.
const chartsVariable = "KEDGE_CHARTS"

// TestExamples creates a cluster from each example that has addons. The lab has none of their images, so no
// network agent touches the machine's kernel and no controller calls a cloud.
func TestExamples(t *testing.T) {
	inSuite(t, "addons")
	const calicoSite = "web/raw.githubusercontent.com/projectcalico/calico/v3.32.1/manifests/"

	t.Run("calico.yaml", func(t *testing.T) {
		c := newExample(t, "calico.yaml")
		c.write(calicoSite+"calico.yaml", c.corpusText("calico-v3.32.1.yaml"))
		c.createsOnce(nil)
		c.contains(c.kubectl("-n kube-system get configmap calico-config -o jsonpath={.data.cni_network_config}"), `"assign_ipv6": "true"`)
		settings := c.kubectl(`-n kube-system get daemonset calico-node -o jsonpath='{range ..containers[0].env[*]}{.name}={.value} {end}'`)
		for _, setting := range []string{"IP=autodetect", "IP6=autodetect", "FELIX_IPV6SUPPORT=true", "CALICO_IPV6POOL_CIDR=fd00:10:244::/56"} {
			c.contains(settings, setting)
		}
		c.equal("the first node's ranges", c.kubectl("get node h11 -o jsonpath={.spec.podCIDRs[*]}"), "10.244.0.0/24 fd00:10:244::/64")
	})

	t.Run("calico-operator.yaml", func(t *testing.T) {
		c := newExample(t, "calico-operator.yaml")
		c.write(calicoSite+"tigera-operator.yaml", c.corpusText("tigera-operator-v3.32.1.yaml"))
		c.write(calicoSite+"custom-resources.yaml", c.corpusText("tigera-custom-resources-v3.32.1.yaml"))
		// The operator would make its CRDs. The test does, from the last release whose manifest has them.
		crds := slices.DeleteFunc(strings.Split(c.corpusText("tigera-operator-v3.29.7.yaml"), "\n---\n"), func(document string) bool {
			return !strings.Contains(document, "kind: CustomResourceDefinition") || !strings.Contains(document, "group: operator.tigera.io")
		})
		c.createsOnce(whenWaitingFor("does not serve", func(*os.Process) {
			c.put(11, "/root/crds.yaml", strings.Join(crds, "\n---\n"))
			c.kubectl("create -f /root/crds.yaml")
		}))
		c.equal("the pool", c.kubectl("get installation default -o jsonpath={..ipPools[0].cidr}"), "10.244.0.0/16")
		c.kubectl("-n tigera-operator get deployment/tigera-operator apiservers.operator.tigera.io/default")
	})

	t.Run("cilium.yaml", func(t *testing.T) {
		c := newExample(t, "cilium.yaml")
		c.publishChart("helm.cilium.io", c.upstreamChart("cilium", "1.18.0"))
		c.refuses(c.plan(), "no-kube-proxy") // the lab's own settings have one for it
		delete(c.file["kubeadm"].(map[string]any), "kubeProxy")
		c.createsOnce(nil)
		c.equal("kube-proxy", c.kubectl("-n kube-system get daemonset kube-proxy --ignore-not-found -o name"), "")
		c.equal("the nodes' ranges, which Cilium is told to use", strings.Count(c.kubectl("get nodes -o jsonpath={..podCIDR}"), "10.244."), 3)
		c.contains(c.helm()("get", "values", "cilium", "--namespace", "kube-system"), "k8sServiceHost: 10.77.0.11\nk8sServicePort: 6443\nkubeProxyReplacement: true")
	})

	t.Run("cloud-controller.yaml", func(t *testing.T) {
		c := newExample(t, "cloud-controller.yaml")
		c.publishChart("charts.hetzner.cloud", c.upstreamChart("hcloud-cloud-controller-manager", "1.26.0"))
		advice := regexp.MustCompile(`(?m)^#   (.*)$`).FindStringSubmatch(c.exampleText("cloud-controller.yaml"))[1]
		makeSecret := exec.CommandContext(t.Context(), "sh", "-c", advice)
		makeSecret.Dir, makeSecret.Env = c.dir, []string{"HCLOUD_TOKEN=dummy"}
		must(t, makeSecret.Run())
		c.createsOnce(nil)
		c.equal("the token", c.kubectl("-n kube-system get secret hcloud -o jsonpath={.data.token} | base64 -d"), "dummy")
		c.equal("nodes that await the cloud", strings.Count(c.kubectl("get nodes cp1 w1 w2 -o jsonpath={..taints[*].key}"), "uninitialized"), 3)
		c.contains(c.helm()("list", "--namespace", "kube-system"), "hcloud-cloud-controller-manager-1.26.0")
	})
}

// newExample gives blank hosts and an example as their cluster file. It has the lab's addresses for hosts and
// sources, the settings that lab hosts need, and no wait for pods that cannot start.
func newExample(t *testing.T, name string) *cluster {
	text := (&cluster{TB: t}).exampleText(name)
	c := newCluster(t, 1, 2, regexp.MustCompile(`(?m)^kubernetes: (.*)$`).FindStringSubmatch(text)[1])
	text = strings.NewReplacer("ubuntu@", "", "root@", "", "203.0.113.", "10.77.0.", "https://", c.publish()+"/").Replace(text)
	var example map[string]any
	must(t, yaml.Unmarshal([]byte(text), &example))
	for _, listed := range example["addons"].([]any) {
		listed.(addon)["wait"] = false
	}
	c.file = chartutil.CoalesceTables(example, c.file)
	return c
}

func (c *cluster) exampleText(name string) string {
	text, err := os.ReadFile("../examples/" + name)
	must(c, err)
	return string(text)
}

func (c *cluster) corpusText(file string) string {
	text, err := os.ReadFile(corpusAddon(c, "", file)["manifest"].(string))
	must(c, err)
	return string(text)
}

// upstreamChart gives a stand-in where the real chart is not at hand, which still tries the rest of the example.
func (c *cluster) upstreamChart(name, version string) *chart.Chart {
	archive := fmt.Sprintf("%s-%s.tgz", name, version)
	if pulled, err := loader.Load(filepath.Join(os.Getenv(chartsVariable), archive)); !os.IsNotExist(err) {
		must(c, err)
		return pulled
	}
	c.Logf("the chart is a stand-in, since $%s has no %s", chartsVariable, archive)
	return &chart.Chart{
		Metadata:  &chart.Metadata{APIVersion: chart.APIVersionV2, Name: name, Version: version},
		Templates: []*chart.File{{Name: "templates/stand-in.yaml", Data: []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: stand-in}}")}},
	}
}

// createsOnce checks that the first apply is enough, and that the second finds nothing to do.
func (c *cluster) createsOnce(watch watcher) {
	c.Helper()
	c.succeeds(c.try(watch))
	c.equal("steps of a second apply", fmt.Sprint(c.apply().steps(plan.StepStarted)), "[]")
}
