package main

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spf13/cobra"

	"kedge/spec"
)

func kedge(t *testing.T, args ...string) (status int, stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	status = run(t.Context(), args, strings.NewReader(""), &out, &errs)
	return status, out.String(), errs.String()
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestInitPrintsAFileThatLoads(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, format := range []string{"--json=false", "--json"} {
		_, stdout, stderr := kedge(t, "init", format, "--name", "prod", "--control-plane", "a", "--worker", "b", "--worker", "c")
		write(t, "kedge.yaml", stdout)
		got, err := spec.Load("kedge.yaml")
		if err != nil {
			t.Fatal(err, stderr)
		}
		if got.Name != "prod" || got.Kubernetes.String() != defaultKubernetes || len(got.Workers[0].Hosts) != 2 {
			t.Errorf("%s gave:\n%s", format, stdout)
		}
	}
}

func TestInitFromAnInventory(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "hosts", "[a]\nw ansible_private_key_file=/w\n[b]\ncp ansible_password=hunter2\n[all:vars]\nkube_version=1.31.4")
	_, stdout, stderr := kedge(t, "init", "--from", "hosts", "--control-plane", "b", "--worker", "a", "--kubernetes", "1.32.3")
	write(t, "kedge.yaml", stdout)
	got, err := spec.Load("kedge.yaml")
	if err != nil {
		t.Fatal(err, stderr)
	}
	config, _ := os.ReadFile(got.SSH.Config)
	if got.Kubernetes.Minor != 32 || got.ControlPlane.Hosts[0].SSH != "cp" || !strings.Contains(string(config), "IdentityFile /w") ||
		!strings.Contains(stderr, "password was not copied") || strings.Contains(stdout+stderr, "hunter2") {
		t.Errorf("%s%s%s", stdout, stderr, config)
	}
}

// Each of these is refused before any host is dialled.
func TestBadInput(t *testing.T) {
	t.Chdir(t.TempDir())
	const valid = "name: prod\nkubernetes: 1.32.3\ncontrolPlane: {hosts: [cp1.invalid]}\n"
	write(t, "kedge.yaml", valid)
	write(t, "typo.yaml", valid+"wrokers: []\n")
	write(t, "old.tar.gz", "not an archive")
	write(t, "blank", "\ufeff\r\n")
	for _, test := range []struct{ args, name, says string }{
		{"backup kedge.yaml --overwrite", "usage", "is the cluster file"},
		{"backup old.tar.gz", "backup-file", "--overwrite"},
		{"backup new --recipient=", "archive-key", "age1"},
		{"backup new --passphrase", "usage", "no terminal"},
		{"backup new --passphrase-file=", "usage", "--passphrase-file"},
		{"backup new --passphrase-file blank", "usage", "empty"},
		{"restore", "usage", "--from-member"},
		{"restore old.tar.gz --from-member cp1", "usage", "--from-member"},
		{"restore missing.tar.gz --log log", "archive-unreadable", "no such file"},
		{"restore old.tar.gz --log log", "archive-damaged", "not a backup"},
		{"restore old.tar.gz --log log --identity old.tar.gz", "archive-key", "AGE-SECRET-KEY"},
		{"rehearse --from-version 1.31", "usage", "all three numbers"},
		{"rehearse --system rocky-9", "usage", "debian-12"},
		{"rehearse --memory 4", "usage", "MiB"},
		{"rehearse --driver docker", "usage", "vagrant takes"},
		{"rehearse --driver lima --box mine", "usage", "--box"},
		{"rehearse -f missing.yaml", "cluster-file", "kedge init"},
		{"aply", "usage", "apply"},
		{"apply --wait -1s", "usage", "--wait"},
		{"tunnel --port 70000", "usage", "--port"},
		{"tunnel --out kedge.yaml", "usage", "does not exist yet"},
		{"join-script", "usage", "--group"},
		{"join-script --group spot --ttl 0", "usage", "--ttl"},
		{"join-script --group spot", "bad-option", "hosts: []"},
		{"kubeconfig --ttl 1h", "usage", "--user"},
		{"kubeconfig --user deploy --ttl 0s", "usage", "--ttl"},
		{"kubeconfig --user deploy --ttl 9000h", "usage", "8760h"},
		{"kubeconfig --user system:masters", "unknown-user", "users"},
		{"kubeconfig --merge kedge.yaml", "usage", "is the cluster file"},
		{"certs rotate-ca --stop-after 2", "usage", "trust, sign or drop"},
		{"certs renw", "usage", "renw"},
		{"reset --yes --confirm staging", "declined", "prod"},
		{"plan --bogus", "usage", "kedge plan --help"},
		{"plan other.yaml", "usage", "other.yaml"},
		{"init --kubernetes 1.32", "usage", "all three numbers"},
		{"init --from=", "usage", "standard input"},
		{"init --from missing.ini", "inventory", "no such file"},
		{"init --from -", "inventory", "empty"},
		{"plan -f missing.yaml", "cluster-file", "kedge init"},
		{"apply -f typo.yaml", "cluster-file", "typo.yaml:4"},
		{"plan --out ./kedge.yaml", "usage", "is the cluster file"},
		{"plan --offline --out x.plan", "usage", "has seen no host"},
		{"status --archive kedge.yaml", "usage", "does not exist yet"},
		{"apply --log kedge.yaml", "usage", "is the cluster file"},
		{"apply --log no/such/folder", "log-file", "--log"},
		{"apply --plan missing.plan", "plan-file", "kedge plan --out"},
	} {
		status, stdout, stderr := kedge(t, strings.Fields(test.args)...)
		if status != 1 || stdout != "" || !strings.HasPrefix(stderr, "Error: ") || !strings.Contains(stderr, test.says) {
			t.Errorf("%s: status %d, output %q, errors %q", test.args, status, stdout, stderr)
		}
		status, stdout, stderr = kedge(t, strings.Fields(test.args+" --json")...)
		var result resultLine
		if err := json.Unmarshal([]byte(stdout), &result); err != nil || status != 1 || stderr != "" || result.OK || result.Problems[0].Name != test.name {
			t.Errorf("%s --json: status %d, output %q, errors %q", test.args, status, stdout, stderr)
		}
	}
}

// The host and the addon's server are one port of this machine, which nothing may dial.
func TestPlanOfflineDialsNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	var dialled atomic.Bool
	server := httptest.NewUnstartedServer(nil)
	server.Config.ConnState = func(net.Conn, http.ConnState) { dialled.Store(true) }
	server.Start()
	defer server.Close()
	write(t, "kedge.yaml", strings.ReplaceAll(`{name: prod, kubernetes: 1.32.3, controlPlane: {hosts: ["HERE"]}, repository: {url: "https://HERE/"},
addons: [{name: built, manifest: .}, {name: far, manifest: "https://HERE/a.yaml"}, {name: near, content: "{apiVersion: v1, kind: Namespace, metadata: {name: a}}"}]}`, "HERE", server.Listener.Addr().String()))
	write(t, "kustomization.yaml", "resources: ["+server.URL+"/a.yaml]")
	status, stdout, stderr := kedge(t, "plan", "--offline")
	for _, words := range []string{"Create prod at 1.32.3", "+ endpoint <127.0.0.1's address>:6443", "install addon near", "left out: built, far"} {
		if status != 0 || dialled.Load() || !strings.Contains(stdout, words) {
			t.Fatalf("status %d, dialled %v, looking for %q in:\n%s%s", status, dialled.Load(), words, stdout, stderr)
		}
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for commands := []*cobra.Command{new(cli).rootCommand()}; len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		path := commands[0].CommandPath()
		_, help, _ := kedge(t, append(strings.Fields(path)[1:], "--help")...)
		if _, examples, _ := strings.Cut(help, "\nExamples:\n"); !strings.Contains(strings.Split(examples, "\n\n")[0], path) {
			t.Errorf("the help of %s has no example:\n%s", path, help)
		}
	}
}

func TestCompletion(t *testing.T) {
	for line, want := range map[string]string{"ap": "apply\t", "certs re": "renew\t", "init --fr": "--from\t", "certs rotate-ca --stop-after t": "trust\n"} {
		if _, stdout, _ := kedge(t, strings.Fields(cobra.ShellCompRequestCmd+" "+line)...); !strings.HasPrefix(stdout, want) {
			t.Errorf("%q is completed with %q", line, stdout)
		}
	}
}
