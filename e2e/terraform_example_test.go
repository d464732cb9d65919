package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"kedge/lab"
)

// exampleModule is examples/terraform, with the secrets that it wants.
func (c *cluster) exampleModule(tool, sshKey string, more ...string) *module {
	m := c.newModule(tool, append(more, "../examples/terraform/*.tf")...)
	certificate, key := c.authority()
	m.secrets = map[string]string{"ssh_key": sshKey, "ca_key": key, "cloud_token": markerSecret}
	m.vars = map[string]any{
		"kubernetes": lab.OldVersion, "endpoint": "10.77.0.1", "bastion": "10.77.0.11", "control_planes": []string{"10.77.0.11"},
		"ca_certificate": certificate, "join_token": joinToken,
	}
	return m
}

// TestTerraformExample makes examples/terraform in one apply, with what the kubernetes and helm providers put in it (tf-04).
func TestTerraformExample(t *testing.T) {
	eachTool(t, func(t *testing.T, tool string) {
		c := newCluster(t, 1, 2)
		m := c.exampleModule(tool, read(c, c.lab.SSHKey()), "testdata/terraform/lab_override.tf", "testdata/terraform/consumers.tf")
		chart, err := filepath.Abs("../cluster/addons/testdata/shop")
		must(c, err)
		m.vars["chart"], m.vars["storage_workers"] = chart, c.addressesOf(21)
		c.addons(addon{"name": "cloud-controller", "content": "{apiVersion: v1, kind: ConfigMap, metadata: {name: stand-in}}"})
		m.ok("init")

		// An autoscaler's machine boots before there is a cluster.
		m.ok("plan -out create.plan", "Create example at "+lab.OldVersion)
		c.put(22, "/root/user-data", m.plannedOutput("create.plan", "user_data"))
		var scripted sync.WaitGroup
		defer scripted.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		scripted.Go(func() {
			if _, err := c.lab.Host(22).Run(ctx, "sh /root/user-data 2>&1"); err != nil {
				t.Errorf("the user data: %v", err)
			}
		})
		m.ok("apply create.plan", "4 added")
		scripted.Wait()

		c.episode("the cluster is the example's", func(c *cluster) {
			c.equal("nodes", c.nodeNames(), "h11 h21 h22")
			node := c.kubectl("get node h21 -o json")
			for _, text := range []string{`"node-role.kubernetes.io/storage": ""`, `scale-down-disabled": "true"`, "cloudprovider.kubernetes.io/uninitialized", `"fd00:10:244:`} {
				c.contains(node, text)
			}
			c.equal("the CA", c.on(21, "cat /etc/kubernetes/pki/ca.crt")+"\n", m.vars["ca_certificate"])
			c.equal("the Secret", c.kubectl("-n kube-system get secret hcloud -o jsonpath={.data.token} | base64 -d"), markerSecret)
			c.contains(c.on(21, "journalctl -u ssh"), "Accepted publickey for ops from 10.77.0.11") // the bastion
			c.kubectl("-n apps get deployment shop")
			c.kubectl("get configmap by-user")
		})
		c.episode("an empty second plan", func(*cluster) { m.plansNothing() })
		c.episode("other providers stay configured through a change", func(c *cluster) {
			c.write("unknown_override.tf", `locals { kept = { rack = terraform_data.rack.output } }`)
			c.write("rack.tf", `resource "terraform_data" "rack" { input = "r7" }`)
			m.ok(applyNow, "helm_release.shop: Refreshing state", "1 added, 1 changed, 0 destroyed")
			c.equal("annotations", c.kubectl(`get node h21 -o json | grep -E '^ *"(rack|cluster-autoscaler)' | tr -d ' ,'`), `"rack":"r7"`)
		})
		c.episode("no secret is anywhere", func(c *cluster) {
			admin := c.on(11, "awk '/client-key-data/ { print $2 }' /etc/kubernetes/admin.conf | base64 -d")
			m.leaksNone([]string{markerSecret, insideOf(m.secrets["ssh_key"]), insideOf(m.secrets["ca_key"]), insideOf(admin)}, "terraform.tfstate", "create.plan/tfplan")
		})
		c.episode("a destroy empties the cluster before it forgets it", func(*cluster) {
			m.ok("destroy -auto-approve", "5 destroyed")
		})
	})
}

// TestTerraformTakesOver has both tools take one runbook-made cluster in each way, and times them against the command.
func TestTerraformTakesOver(t *testing.T) {
	inSuite(t, "terraform")
	c := newCluster(t, 1, 1)
	must(c, c.runbook().Create(c.Context(), lab.OldVersion))
	c.adopt()
	drafted, before := os.DirFS(c.dir), c.processes(everyProcess)
	const resource = `
		terraform {
			required_providers {
				kedge = { source = "kedge.local/kedge/kedge" }
			}
		}
		resource "kedge_cluster" "lab" { spec = yamldecode(file("kedge.yaml")) }`
	ways := []struct {
		name string
		take func(m *module)
	}{
		{"by creating", func(m *module) { m.replacesProvisioner() }},
		{"by importing its file", func(m *module) { m.ok("import kedge_cluster.lab kedge.yaml") }},
		{"by importing its name", func(m *module) {
			m.write("import.tf", fmt.Sprintf("import {\n to = kedge_cluster.lab\n id = %q\n}", m.file["name"]))
			m.ok(applyNow, "1 imported, 0 added, 1 changed, 0 destroyed")
		}},
	}
	for _, tool := range []string{"terraform", "tofu"} {
		for _, way := range ways {
			c.episode(tool+" "+way.name, func(c *cluster) {
				c.dir = t.TempDir()
				must(c, os.CopyFS(c.dir, drafted))
				m := c.newModule(tool)
				c.write("main.tf", resource)
				m.ok("init")
				way.take(m)
				m.plansNothing()
				c.equal("nodes", len(m.stored().Attributes.Nodes), 2)
				c.equal("processes", c.processes(everyProcess), before)
				if way.name == ways[0].name {
					m.addsLittleTime()
				}
			})
		}
	}
}

// replacesProvisioner follows the guide.
func (m *module) replacesProvisioner() {
	m.write("old.tf", `
		resource "terraform_data" "install" {
			provisioner "local-exec" {
				when    = destroy
				command = "false"
			}
		}`)
	m.ok(applyNow + " -target terraform_data.install")
	m.write("old.tf", "removed {\n from = terraform_data.install\n lifecycle {\n destroy = false\n }\n}")
	m.ok(applyNow, "disruptions = []", "1 added, 0 changed, 0 destroyed")
}

// addsLittleTime holds the tool against the command, for a plan with nothing to do, a small change and the plan of an upgrade.
func (m *module) addsLittleTime() {
	compare := func(what string, command, tool func()) {
		began := time.Now()
		command()
		own := time.Since(began)
		tool()
		added := time.Since(began) - 2*own
		m.Logf("%s: the command takes %.1f s, and the tool %.1f s more", what, own.Seconds(), added.Seconds())
		m.addedLittle(what, added)
	}
	label := func() { m.file.Set("controlPlane.labels", addon{"at": fmt.Sprint("t", time.Now().UnixMilli())}) }
	compare("an empty plan", func() { m.plan() }, m.plansNothing)
	compare("a label", func() { label(); m.apply() }, func() { label(); m.ok(applyNow) })
	m.file.Set("kubernetes", lab.NewVersion)
	defer m.file.Set("kubernetes", lab.OldVersion)
	compare("an upgrade's plan", func() { m.plan() }, func() { m.ok("plan", "Upgrade") })
}
