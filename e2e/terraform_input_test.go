package e2e

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
)

// closedPort is an address of this machine at which nothing answers.
func closedPort(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())
	return listener.Addr().String()
}

// TestTerraformInput needs no lab: its hosts are unknown, or do not answer.
func TestTerraformInput(t *testing.T) {
	eachTool(t, func(t *testing.T, tool string) {
		c, nowhere := &cluster{TB: t, dir: t.TempDir()}, closedPort(t)
		m := c.newModule(tool)
		c.write("versions.tf", `
			terraform {
				required_providers {
					kedge = { source = "kedge.local/kedge/kedge" }
				}
			}
			provider "kedge" { secrets = { given = "`+markerSecret+`", later = terraform_data.later.output } }
			resource "terraform_data" "later" { input = "x" }
			locals {
				later = terraform_data.later.output
				small = { name = "a", kubernetes = "1.32.3", controlPlane = { hosts = ["`+nowhere+`"] } }
			}`)
		m.ok("init")
		resource := func(body string) { c.write("main.tf", "resource \"kedge_cluster\" \"a\" {\n"+body+"\n}") }
		changed := func(keys string) string { return "spec = merge(local.small, {" + keys + "})" }
		for _, tt := range []struct {
			name, body, command string
			status              int
			words               string
		}{
			{"a version as a number", changed("kubernetes = 1.30"), "validate", 1, "spec.kubernetes: this arrived as the number 1.3"},
			{"a mode from YAML", changed(`os = yamldecode("files: [{path: /a, content: b, mode: 0644}]")`), "validate", 1, "spec.os.files[0].mode: this arrived as the number"},
			{"a misspelt key", changed(`workers = [{name = "w", hosts = [], lables = {}}]`), "validate", 1, "did you mean labels?"},
			{"text for a spec", `spec = "name: a"`, "validate", 1, "spec: expected a mapping"},
			{"a bad timeout", changed("") + "\ntimeouts { create = 30 }", "validate", 1, `"30" is not a duration`},
			{"validate reads no file", changed(`addons = [{name = "a", manifest = "none.yaml"}]`), "validate", 0, "valid"},
			{"a missing file", changed(`addons = [{name = "a", manifest = "none.yaml"}]`), "plan", 1, "spec.addons[0].manifest: stat"},
			{"a missing secret", changed(`ssh = {sudoPassword = {secret = "none"}}`), "plan", 1, "add it to the secrets"},
			{"a secret that is no key", changed(`ssh = {key = {secret = "given"}}`), "plan", 1, "spec.ssh.key: this is not a private key"},
			{"a bad allow", changed("") + "\n" + `allow = ["everything"]`, "plan", 1, `allow = ["everything"] Give exactly`},
			{"a mistake beside an unknown", changed(`endpoint = local.later, name = "A"`), "plan", 1, `spec.name: "A" is not a valid name`},
			{"an unknown endpoint", changed("endpoint = local.later"), "plan", 0, "Not known yet: spec.endpoint."},
			{"an unknown spec", "spec = jsondecode(local.later)", "plan", 0, "Not known yet: spec."},
			{"an unknown secret", changed(`ssh = {sudoPassword = {secret = "later"}}`), "plan", 0, "Not known yet: spec.ssh.sudoPassword.secret."},
			{"an unknown folder", changed("") + "\nbase_dir = local.later", "plan", 0, "Not known yet: base_dir."},
			{"a host that is yet to boot", changed(""), "plan", 0, "Some hosts of a are not ready"},
			{"a host that never does", changed("") + "\n" + `timeouts { boot = "1s" }`, applyNow, 1, "cannot reach " + nowhere},
			{"a timeout", changed("") + "\n" + `timeouts { create = "1s" }`, applyNow, 1, "kedge had not finished after 1s"},
		} {
			c.episode(tt.name, func(c *cluster) {
				resource(tt.body)
				out := m.exits(tt.status, tt.command, tt.words)
				c.equal("the secret shows", strings.Contains(out, markerSecret), false)
				c.equal("the state", m.stored(), (*stored)(nil))
			})
		}

		c.episode("a cluster that does not answer is kept, and can be forgotten", func(c *cluster) {
			c.write("kedge.yaml", fmt.Sprintf("name: a\nkubernetes: 1.32.3\ncontrolPlane: {hosts: [%q]}\nkubelet: {maxPods: 50}\nnetwork:\n", nowhere))
			const fromFile = `spec = yamldecode(file("kedge.yaml"))`
			resource(fromFile)
			m.ok("import kedge_cluster.a kedge.yaml")
			m.ok("plan -detailed-exitcode", "kedge could not read the cluster a")
			resource(fromFile + "\nreset_on_destroy = true")
			m.ok(applyNow, "1 changed")
			m.exits(1, "destroy -auto-approve", "cannot reach", "To forget the cluster instead")
			resource(fromFile)
			m.ok(applyNow, "1 changed")
			m.ok("destroy -auto-approve", "will only be forgotten")
		})
	})
}

// TestTerraformExampleIsValid plans examples/terraform as it is. With its hosts unknown, that checks every key and dials nothing.
func TestTerraformExampleIsValid(t *testing.T) {
	eachTool(t, func(t *testing.T, tool string) {
		c := &cluster{TB: t, dir: t.TempDir()}
		_, private, err := ed25519.GenerateKey(nil)
		must(c, err)
		key, err := ssh.MarshalPrivateKey(private, "")
		must(c, err)
		m := c.exampleModule(tool, string(pem.EncodeToMemory(key)))
		m.ok("fmt -check")
		cluster := filepath.Join(c.dir, "cluster.tf")
		must(c, os.WriteFile(cluster, []byte(strings.Replace(read(c, cluster), "var.control_planes", "terraform_data.machines.output", 1)), 0o600))
		c.write("machines.tf", `resource "terraform_data" "machines" { input = var.control_planes }`)
		m.ok("init")
		m.ok("plan -out example.plan", "Not known yet: spec.controlPlane.hosts.")
		script := m.plannedOutput("example.plan", "user_data")
		for _, text := range []string{joinToken, "open-iscsi", "https://10.77.0.1:6443"} {
			c.contains(script, text)
		}
		m.ok("plan -out again.plan")
		c.equal("the script of another run", m.plannedOutput("again.plan", "user_data"), script)
		m.leaksNone([]string{markerSecret, insideOf(m.secrets["ssh_key"]), insideOf(m.secrets["ca_key"])}, "example.plan/tfplan")
	})
}
