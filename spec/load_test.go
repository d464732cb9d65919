package spec

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mitchellh/go-homedir"
	"go.yaml.in/yaml/v3"
)

func TestMinimalFile(t *testing.T) {
	want := Cluster{
		Name: "prod", Kubernetes: Version{1, 32, 3},
		ControlPlane: ControlPlane{Group: Group{Hosts: []Host{{SSH: "cp1"}}}, Upgrade: UpgradeSwap},
		Repository:   Repository{URL: "https://pkgs.k8s.io/core:/stable:/v{minor}/deb/"},
	}
	for _, text := range []string{
		minimal,
		"\ufeff" + strings.ReplaceAll(minimal, "\n", "\r\n\r\n"),
		"---\n" + minimal + "---\n# nothing\n",
		strings.Replace(minimal, "1.32.3", "v1.32.3", 1),
		minimal + "workers:\nos:\nssh: {}\n",
	} {
		equal(t, load(t, text), want)
	}
	equal(t, want.Repository.URLFor(Version{1, 30, 2}), "https://pkgs.k8s.io/core:/stable:/v1.30/deb/")
}

func TestTextStaysAsWritten(t *testing.T) {
	c := load(t, minimal+`
kubeletArgs: {--v: 02, fail-swap-on: false}
os:
  sysctl: {net.ipv4.ip_forward: 1, net.ipv4.tcp_rmem: 4096 87380, kernel.x: 0x10}
  files:
    - {path: /a, content: 1.10, mode: 0640}
    - {path: /b, content: "", mode: 640}
    - {path: /c, content: "$x 'y' %z\n", mode: "0640"}
    - {path: /d, content: no, mode: 0o640}
    - {path: /e, content: 2027-01-02}
workers:
  - name: 1
    hosts: []
    maxUnavailable: 2
    labels: {a: true, b: 1.10, c: , 7: 1e3}
`)
	equal(t, c.KubeletArgs, map[string]string{"v": "02", "fail-swap-on": "false"})
	equal(t, c.OS.Sysctl, map[string]string{"net.ipv4.ip_forward": "1", "net.ipv4.tcp_rmem": "4096 87380", "kernel.x": "0x10"})
	equal(t, c.OS.Files, []File{
		{Path: "/a", Content: "1.10", Mode: 0o640}, {Path: "/b", Mode: 0o640}, {Path: "/c", Content: "$x 'y' %z\n", Mode: 0o640},
		{Path: "/d", Content: "no", Mode: 0o640}, {Path: "/e", Content: "2027-01-02", Mode: 0o644},
	})
	equal(t, c.Workers, []Workers{{Name: "1", MaxUnavailable: "2",
		Group: Group{Hosts: []Host{}, Labels: map[string]string{"a": "true", "b": "1.10", "c": "", "7": "1e3"}}}})
}

func TestShortFormsPathsAndDefaults(t *testing.T) {
	path := write(t, header+`
ssh: {jump: me@bastion:2222, key: ~/.ssh/id, config: ssh.config, knownHosts: /etc/hosts.known}
controlPlane:
  hosts: ["fd00::1", "[fd00::1]:2222", "ssh://a@b.example@cp_3", {ssh: cp4, addresses: [10.0.0.4, "fd00::4"]}]
  taints: ["a=b:NoSchedule", "c:NoExecute", {key: d, effect: PreferNoSchedule}]
hooks: {ready: [true, {local: make check, timeout: 1h}]}
os: {files: [{path: /etc/motd, source: files/motd}]}
repository: {url: "http://mirror/deb/", key: key.gpg}
addons:
  - {name: a, manifest: files}
  - {name: b, manifest: "https://example.com/b.yaml", wait: no, when: before}
`, "files/motd", "hello\xff", "key.gpg", "\x99\x01")
	t.Chdir(filepath.Dir(filepath.Dir(path)))
	dir := filepath.Dir(path)
	c, err := Load(filepath.Join(filepath.Base(dir), "kedge.yaml"))
	check(t, err)
	home, err := homedir.Dir()
	check(t, err)

	equal(t, c.SSH, SSH{Jump: &Jump{SSH: "me@bastion:2222"}, Key: home + "/.ssh/id", Config: dir + "/ssh.config", KnownHosts: "/etc/hosts.known"})
	equal(t, c.ControlPlane.Hosts[3].Addresses, []netip.Addr{netip.MustParseAddr("10.0.0.4"), netip.MustParseAddr("fd00::4")})
	equal(t, c.ControlPlane.Taints, []Taint{{"a", "b", "NoSchedule"}, {"c", "", "NoExecute"}, {"d", "", "PreferNoSchedule"}})
	equal(t, c.Hooks.Ready, []Hook{{Run: "true", Timeout: 5 * time.Minute, Dir: dir}, {Local: "make check", Timeout: time.Hour, Dir: dir}})
	equal(t, c.OS.Files, []File{{Path: "/etc/motd", Source: dir + "/files/motd", Content: "hello\xff", Mode: 0o644}})
	equal(t, c.Repository, Repository{"http://mirror/deb/", dir + "/key.gpg", []byte("\x99\x01")})
	equal(t, c.Addons, []Addon{
		{Name: "a", Manifest: dir + "/files", ManifestAsWritten: "files", Wait: new(true), When: "after"},
		{Name: "b", Manifest: "https://example.com/b.yaml", ManifestAsWritten: "https://example.com/b.yaml", Wait: new(false), When: "before"},
	})
}

func TestEndpoint(t *testing.T) {
	for written, want := range map[string]string{
		"K8s.example.com": "k8s.example.com:6443", "10.0.0.1:443": "10.0.0.1:443",
		"fd00::1": "[fd00::1]:6443", "[fd00::1]": "[fd00::1]:6443", "[fd00:0::1]:443": "[fd00::1]:443",
	} {
		equal(t, load(t, minimal+fmt.Sprintf("endpoint: %q", written)).Endpoint, want)
	}
}

func TestAnchorsAndMergeKeys(t *testing.T) {
	c := load(t, minimal+`
workers:
  - &first {name: a, hosts: [w1], maxUnavailable: 2, labels: &labels {x: 1, y: 1}}
  - <<: *first
    name: b
    hosts: [w2]
    labels: {y: 2, <<: [{x: 3}, *labels, {z: 4}]}
`)
	equal(t, c.Workers[1], Workers{Name: "b", MaxUnavailable: "2",
		Group: Group{Hosts: []Host{{SSH: "w2"}}, Labels: map[string]string{"x": "3", "y": "2", "z": "4"}}})
}

func TestAllFindingsAtOnce(t *testing.T) {
	t.Chdir(filepath.Dir(write(t, `name: prod
kubernetes: 1.30
controlPlane: {hosts: [cp1]}
workers:
  - name: a
    hosts: [w1, w2, {ssh: root@CP1:22}]
    lables: {}
name: again
`)))
	_, err := Load("kedge.yaml")
	equal(t, fmt.Sprint(err), `kedge.yaml:2: kubernetes: "1.30" is not a full version; write all three numbers, X.Y.Z, such as 1.32.3
kedge.yaml:6: workers[0].hosts[2].ssh: the host "cp1" is already given at controlPlane.hosts[0] (line 3); remove or change one of the two
kedge.yaml:7: workers[0].lables: unknown key; did you mean labels?
kedge.yaml:8: name: the key is already given on line 1; keep one of the two`)
}

func TestMissingFile(t *testing.T) {
	if _, err := Load(filepath.Join(t.TempDir(), "none")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestLimits(t *testing.T) {
	doubling := func(first, next string) string {
		text := "a0: &a0 " + first + "\n"
		for i := 1; i < 25; i++ {
			text += fmt.Sprintf("a%d: &a%[1]d "+next+"\n", i, i-1)
		}
		return text
	}
	for name, tt := range map[string]struct{ text, words string }{
		"size":        {minimal + strings.Repeat("#", maxFileMiB<<20), "larger than 4 MiB"},
		"depth":       {"a: " + strings.Repeat("[", 40) + strings.Repeat("]", 40), "nested more than 32"},
		"alias cycle": {"a: &a [*a]", "nested more than 32"},
		"merge cycle": {"a: &a {<<: *a}", "nested more than 32"},
		"aliases":     {doubling("x", "[*a%[2]d, *a%[2]d]"), "aliases expanded"},
		"merges":      {doubling("{}", "{<<: [*a%[2]d, *a%[2]d]}"), "aliases expanded"},
		"text":        {doubling(strings.Repeat("x", 1<<16), "[*a%[2]d, *a%[2]d]"), "aliases expanded"},
	} {
		t.Run(name, func(t *testing.T) { onlyFinding(t, findings(t, tt.text), "", tt.words) })
	}

	var hosts strings.Builder
	for i := 1; i < maxHosts; i++ {
		fmt.Fprintf(&hosts, "  - {ssh: w%d, name: w%[1]d, addresses: [10.0.%d.%d], labels: {zone: a}}\n", i, i/256, i%256)
	}
	full := minimal + "workers:\n- name: w\n  hosts:\n" + hosts.String()
	equal(t, len(load(t, full).Nodes()), maxHosts)
	onlyFinding(t, findings(t, full+"  - last\n"), "workers[0].hosts[9999]", "more than 10000 hosts")

	many := findings(t, minimal+"os: {modules: ["+strings.Repeat("-x,", 1000)+"]}")
	equal(t, many[maxFindings:][0].Cause, "stopped after 200 findings")
}

// goodFiles are the examples, those in the docs, and the starters.
func goodFiles(t testing.TB) []string {
	files := []string{
		contentOf(t, "../examples/single-node.yaml"), contentOf(t, "../examples/ha.yaml"),
		string(Starter("prod", Version{1, 32, 3}, nil, nil)), string(Starter("prod", Version{1, 32, 3}, []string{"cp1"}, nil)),
	}
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(contentOf(t, docsPath), -1) {
		files = append(files, block[1])
	}
	return files
}

func TestExamplesLoad(t *testing.T) {
	var nodes []int
	for _, text := range goodFiles(t) {
		nodes = append(nodes, len(load(t, text).Nodes()))
	}
	equal(t, nodes, []int{1, 9, 3, 1, 1, 1})
}

func TestStarterKeepsItsArguments(t *testing.T) {
	c := load(t, string(Starter("null", Version{1, 31, 4}, []string{"[fd00::1]:22", "fd00::"}, []string{"me@w1", "1.10"})))
	got := []string{c.Name, c.Kubernetes.String()}
	for _, node := range c.Nodes() {
		got = append(got, node.SSH)
	}
	equal(t, got, []string{"null", "1.31.4", "[fd00::1]:22", "fd00::", "me@w1", "1.10"})
}

func FuzzRead(f *testing.F) {
	for _, text := range goodFiles(f) {
		f.Add(text)
	}
	for _, tt := range mistakes() {
		f.Add(tt.text)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) { acceptsOrExplains(t, dir, []byte(text)) })
}

// The checks walk the values and the types side by side, so no value of the wrong kind may put them out of step.
func TestAnyValueOfAnyKind(t *testing.T) {
	const rest = `
ssh: {jump: {ssh: a, key: b, hostKey: c}, sudoPassword: {file: a}}
workers: [{name: a, hosts: [{ssh: a, addresses: [10.0.0.1]}], taints: [{key: a, effect: NoSchedule}], labels: {a: b}}]
os: {files: [{path: /a, source: a, restart: [a]}], sysctl: {a.b: c}}
kubeletArgs: {a: b}
hooks: {ready: [{local: a}]}
network: {pods: [10.1.0.0/16], services: [10.2.0.0/16]}
registries: {a: {mirrors: ["https://a"]}}
pki: {ca: {cert: a, key: {env: A}}}
addons: [{name: a, manifest: a}]
`
	dir := t.TempDir()
	for _, text := range []string{minimal + rest, upstreamFile} {
		documents, err := documentsOf([]byte(text))
		check(t, err)
		for queue := documents; len(queue) > 0; queue = queue[1:] {
			node, original := queue[0], *queue[0]
			for _, other := range []string{"~", "''", "a", "[]", "[~]", "[[a]]", "{}", "{a: ~}", "!tag a"} {
				var replacement yaml.Node
				check(t, yaml.Unmarshal([]byte(other), &replacement))
				*node = *replacement.Content[0]
				changed, err := yaml.Marshal(documents[0])
				check(t, err)
				acceptsOrExplains(t, dir, changed)
			}
			*node = original
			queue = append(queue, node.Content...)
		}
	}
}

func acceptsOrExplains(t *testing.T, dir string, text []byte) {
	t.Helper()
	// With no allowance for named files, nothing that the text points at is read.
	r := reader{file: "kedge.yaml", dir: dir, namedBytes: maxNamedMiB<<20 + 1}
	c, err := r.read(text)
	var found Errors
	switch {
	case err == nil:
		if c.Name == "" || c.Kubernetes.IsZero() || !c.Nodes()[0].IsControlPlane() || c.Digest() == hash(nil) {
			t.Fatalf("accepted %+v", c)
		}
		decodesUpstream(t, c)
	case !errors.As(err, &found):
		t.Fatal(err)
	}
	for _, e := range found {
		if e.Cause == "" || e.Remedy == "" {
			t.Fatalf("incomplete: %#v", e)
		}
	}
}
