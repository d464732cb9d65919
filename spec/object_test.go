package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

const token = "abcdef.0123456789abcdef"

func dataOf(t *testing.T, text string) (data any) {
	t.Helper()
	check(t, yaml.Unmarshal([]byte(text), &data, func(d *json.Decoder) *json.Decoder { d.UseNumber(); return d }))
	return data
}

// givenOf has the secrets `token` and `key`, and `later`, which is unknown.
func givenOf(t *testing.T, text, key string) Given {
	return Given{Value: dataOf(t, text), Dir: t.TempDir(), Secret: func(name string) (string, bool) {
		return map[string]string{"token": token, "key": key}[name], name != "later"
	}}
}

// eachUnknown yields a copy of the data for each value in it, with that one unknown.
func eachUnknown(data any, yield func(any)) {
	yield(Unknown{})
	switch data := data.(type) {
	case Object:
		for key, part := range data {
			eachUnknown(part, func(part any) { changed := maps.Clone(data); changed[key] = part; yield(changed) })
		}
	case []any:
		for i, part := range data {
			eachUnknown(part, func(part any) { changed := slices.Clone(data); changed[i] = part; yield(changed) })
		}
	}
}

func fullFile(t *testing.T) (text, key string) {
	cert, key := newAuthority(t, true, 1<<50)
	return header + fmt.Sprintf(`
baseDir: .
endpoint: 10.0.0.10
virtualIP: 10.0.0.10
ssh: {user: me, key: {secret: key}, jump: {ssh: door, key: {secret: key}}, hostKeyPolicy: strict, sudoPassword: {secret: token}}
controlPlane: {hosts: [{ssh: a, name: a, addresses: [10.0.0.1, "fd00::1"]}, {ssh: b, addresses: [10.0.0.2]}], annotations: {a: b}}
workers: [{name: one, hosts: [c, d], maxUnavailable: 2, taints: [{key: a, effect: NoSchedule}, "b:NoSchedule"]}, {name: two, hosts: []}]
network: {pods: [10.32.0.0/16, "fd00:1::/56"], services: [10.96.0.0/12, "fd00:2::/112"], domain: a.b, plugin: none}
os: {files: [{path: /a, content: {secret: token}, mode: "0600"}, {path: /b, content: b}], sysctl: {vm.swappiness: 1}}
hooks: {ready: [{run: "true", timeout: 1s}]}
kubeletArgs: {cgroup-driver: systemd}
kubelet: {maxPods: 10}
kubeadm: {cluster: {apiServer: {extraArgs: [{name: v, value: "2"}], certSANs: [a.b]}}, kubeProxy: {mode: ipvs}}
repository: {url: "https://a.b/{minor}"}
registries: {a.b: {mirrors: ["https://m.b"], username: me, password: {secret: token}}, c.d: {mirrors: ["https://m.b"], username: me, password: {secret: token}}}
httpProxy: {https: "http://proxy:3128", username: me, password: {secret: token}, noProxy: [a.b]}
containerd: {version: 2.1.0}
pki: {ca: {cert: %q, key: {secret: key}}}
joinToken: {secret: token}
users: [{name: me, role: edit, namespaces: [a, b]}]
addons:
  - {name: a, secrets: [{name: a, data: {a: {secret: token}}, plain: {b: c}}, {name: a, namespace: b, data: {}}]}
  - {name: b, chart: "oci://a.b/c", version: 1.0.0, username: me, password: {secret: token}, secretValues: {a.b: {secret: token}}, values: {a: [1]}}
  - {name: c, chart: c, repository: "https://a.b", version: 1.0.0}
  - {name: d, manifest: "https://a.b/c", replace: [{from: a, to: b}], patches: [{kind: A, name: a, omit: true}]}
  - {name: e, patches: [{apiVersion: v1, kind: A, name: a, merge: {a: b}}]}
  - {name: f, content: a}
`, cert), key
}

func TestAnyValueMayBeUnknown(t *testing.T) {
	text, key := fullFile(t)
	for _, text := range append(goodFiles(t), text) {
		given := givenOf(t, text, key)
		eachUnknown(given.Value, func(data any) {
			given.Value = data
			if _, unknown, err := given.Load(); errors.Join(err, given.Check()) != nil || len(unknown) != 1 {
				t.Errorf("with %q unknown: %v", unknown, errors.Join(err, given.Check()))
			}
		})
	}
}

func TestAnObjectLoadsAsItsFileDoes(t *testing.T) {
	text, key := fullFile(t)
	t.Setenv("KEDGE_SECRET_token", token)
	t.Setenv("KEDGE_SECRET_key", key)
	path, given := write(t, text), givenOf(t, text, key)
	given.Dir = filepath.Dir(path)
	fromFile, err := Load(path)
	check(t, err)
	fromObject, _, err := given.Load()
	check(t, err)
	equal(t, fromObject, fromFile)
	equal(t, []string{fromFile.SSH.KeySecret.Reveal(), fromFile.SSH.Jump.KeySecret.Reveal(), fromFile.OS.Files[0].Content, fromFile.Addons[1].SecretValues["a.b"].Reveal()}, []string{key, key, token, token})
	equal(t, load(t, text).Digest(), fromFile.Digest()) // from another folder
}

func TestAnObjectsMistakes(t *testing.T) {
	const secrets = "addons: [{name: a, secrets: "
	for _, tt := range []mistake{
		{"containerd: {version: 2.10}", "containerd.version", "the number 2.1"},
		{"os: {files: [{path: /a, content: b, mode: 0644}]}", "os.files[0].mode", "the number 420"},
		{"kubeletArgs: {a: 1.10}", "kubeletArgs.a", "in quotes"},
		{"joinToken: {secret: none}", "joinToken.secret", "add it to the secrets"},
		{"joinToken: {secret: s3cret!}", "joinToken.secret", "not the name"},
		{"joinToken: {secret: key}", "joinToken", "six lower-case"},
		{"joinToken: {secret: token, env: A}", "joinToken.secret", "env is given too"},
		{"ssh: {key: {secret: key}}", "ssh.key", "not a private key"},
		{"ssh: {key: {secrte: key}}", "ssh.key.secrte", "did you mean secret"},
		{"baseDir: none", "baseDir", "no such file"},
		{"os: {files: [{path: /a, content: {secret: key}, mode: '0644'}]}", "os.files[0].mode", "holds a secret"},
		{"workers: [{name: a, hosts: [], annotations: {kedge/owned: a}}]", `workers[0].annotations["kedge/owned"]`, "kedge's own"},
		{"workers: [{name: a, hosts: [cp1]}]", "workers[0].hosts[0]", "given at controlPlane.hosts[0];"},
		{secrets + "[]}]", "addons[0].secrets", "empty"},
		{secrets + "[{name: a, data: {a: s3cret}}]}]", "addons[0].secrets[0].data.a", "out of this file"},
		{secrets + "[{name: a, data: {a: {secret: key}}, plain: {a: b}}]}]", "addons[0].secrets[0].plain.a", "already given"},
		{secrets + "[{name: a, data: {a b: {secret: key}}}]}]", `addons[0].secrets[0].data["a b"]`, "not a valid key"},
		{"addons: [{name: kedge-join-token, content: a}]", "addons[0].name", "joinToken"},
		{"addons: [{name: a, chart: ., secretValues: {'a[0]': {secret: key}}}]", `addons[0].secretValues["a[0]"]`, "not a path"},
	} {
		_, _, err := givenOf(t, minimal+tt.text, "s3cret").Load()
		found, _ := errors.AsType[Errors](err)
		if onlyFinding(t, found, tt.field, tt.words); strings.Contains(found.Error(), "s3cret") {
			t.Errorf("the secret shows in %v", found)
		}
	}
}

func TestASecretMayBeUnknown(t *testing.T) {
	_, unknown, err := givenOf(t, minimal+"ssh: {key: {secret: later}}\njoinToken: {secret: later}", "").Load()
	check(t, err)
	equal(t, unknown, []string{"ssh.key.secret", "joinToken.secret"})
}
