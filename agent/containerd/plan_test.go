package containerd

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kedge/plan"
	"kedge/remote"
	"kedge/spec"
)

const (
	criTable = `[plugins."io.containerd.grpc.v1.cri"]` + "\n"
	byHand   = "version = 2\n" + criTable + `sandbox_image = "registry.k8s.io/pause:3.10"
restrict_oom_score_adj = true
cni.bin_dir = "/opt/cni/bin"
registry.config_path = "/etc/containerd/certs.d"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
`
	pause = "example.com/pause:9"
)

var (
	mirrored = map[string]spec.Registry{"registry.k8s.io": {Mirrors: []string{"http://mirror.example:5000"}}}
	newNode  = Want{Registries: mirrored, CRI: spec.Object{"restrict_oom_score_adj": true, "max_concurrent_downloads": 7.0}}
)

// load puts the main file and its drop-ins in the folder DIR, and reads them from there.
func load(t *testing.T, merges bool, main string, dropIns ...string) *config {
	t.Helper()
	dir := t.TempDir()
	for i, text := range append([]string{main}, dropIns...) {
		save(t, remote.File{Path: filepath.Join(dir, []string{"main", "a.toml", "b.toml"}[i]), Data: []byte(strings.ReplaceAll(text, "DIR", dir))})
	}
	c, err := loadConfig(filepath.Join(dir, "main"), func(pattern string) (files []remote.File, err error) {
		if !strings.HasPrefix(pattern, dir) {
			return nil, nil
		}
		paths, err := filepath.Glob(pattern)
		for _, path := range paths {
			data, failed := os.ReadFile(path)
			files, err = append(files, remote.File{Path: path, Data: data}), errors.Join(err, failed)
		}
		return files, err
	})
	if err != nil {
		t.Fatal(err)
	}
	c.merges = merges
	return c
}

func save(t *testing.T, files ...remote.File) {
	t.Helper()
	for _, file := range files {
		if err := os.WriteFile(file.Path, file.Data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// factsOf gives a running host's facts, by way of JSON.
func factsOf(t *testing.T, c *config) (facts Facts) {
	t.Helper()
	seen := Facts{Active: true, Enabled: true, CrictlFile: true, Mirrors: map[string][]string{"registry.k8s.io": {"http://mirror.example:5000"}}}
	seen.addConfig(c)
	data, err := json.Marshal(seen)
	if err := errors.Join(err, json.Unmarshal(data, &facts)); err != nil {
		t.Fatal(err)
	}
	return facts
}

func ids(steps []plan.Step) (ids []string) {
	for _, step := range steps {
		ids = append(ids, step.ID)
	}
	return ids
}

// settle applies what is wanted, checks that nothing is left to do, and gives the settings.
func settle(t *testing.T, c *config, want Want) Settings {
	t.Helper()
	if _, err := c.apply(want, pause, nil); err != nil {
		t.Fatal(err)
	}
	facts := factsOf(t, c)
	if steps := Plan(want, facts, nil); len(steps) > 0 {
		t.Errorf("a second plan has %v\n%s", ids(steps), steps[0].Diff)
	}
	return facts.Settings
}

// judge has a containerd on PATH read the files, and compares the keys that kedge sets.
func judge(t *testing.T, c *config) {
	t.Helper()
	release, err := exec.CommandContext(t.Context(), "containerd", "--version").Output()
	if err != nil || c.merges == firstRelease.Match(release) {
		return
	}
	save(t, c.changed()...)
	dump, err := exec.CommandContext(t.Context(), "containerd", "--config", c.files[0].Path, "config", "dump").Output()
	if exit := new(exec.ExitError); errors.As(err, &exit) {
		if c.version(c.files[0]) == newestVersion && strings.Contains(string(exit.Stderr), "version") {
			return // too new for this containerd
		}
		t.Fatalf("containerd rejects the config: %s", exit.Stderr)
	}
	ours, theirs := settingsOf(c.cri()), settingsOf(load(t, c.merges, string(dump)).cri())
	runtime := ours.defaultRuntime()
	for _, at := range []key{cgroupKey(runtime), typeKey(runtime), sandboxKey, configPathKey, {"restrict_oom_score_adj"}, {"max_concurrent_downloads"}} {
		if name := at.String(); ours[name] != "" && ours[name] != theirs[name] {
			t.Errorf("%s: kedge reads %s, and containerd %s", name, ours[name], theirs[name])
		}
	}
}

func TestCorpus(t *testing.T) {
	paths, _ := filepath.Glob("../../../shared/corpus/containerd/*.toml")
	if len(paths) == 0 {
		t.Skip("no corpus")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			for _, merges := range []bool{true, false} {
				c := load(t, merges, string(text))
				if !merges && c.version(c.files[0]) >= 3 {
					continue
				}
				if c.outdated() {
					if problems := Refusals("h", newNode, factsOf(t, c)); len(problems) != 1 || !strings.Contains(path, "v1-") {
						t.Errorf("taken for version 1, with refusals %v", problems)
					}
					continue
				}
				before := leaves(c.files[0].root)
				if steps := Plan(Want{InUse: true}, factsOf(t, c), nil); len(steps) > 0 && !c.criDisabled() {
					t.Errorf("a node in use gets %v", ids(steps))
				}
				got := settle(t, c, newNode)
				cni := got.text(binDirKey) == cniDir || slices.Contains(texts(got.value(binDirsKey)), cniDir)
				if !got.systemdCgroup() || got.text(sandboxKey) != pause || got.text(configPathKey) != defaultHostDir || !cni {
					t.Errorf("settings are %v", got)
				}
				after := leaves(c.files[0].root)
				owned := []string{"SystemdCgroup", "sandbox", "bin_dir", "config_path", ".mirrors.", ".default_runtime.", "disabled_plugins", "restrict_oom", "max_concurrent_downloads"}
				for name, value := range before {
					if after[name] != value && !slices.ContainsFunc(owned, func(part string) bool { return strings.Contains(name, part) }) {
						t.Errorf("%s went from %s to %s", name, value, after[name])
					}
				}
				if strings.Count(string(c.files[0].Data), "#") != strings.Count(string(text), "#") {
					t.Error("a comment was lost")
				}
				judge(t, c)
			}
		})
	}
}

func TestImports(t *testing.T) {
	main, dropIn := "imports = ['DIR/*.toml']\n"+byHand, "version = 2\n"+criTable+"enable_selinux = true\n"
	for merges, edited := range map[bool]string{false: "a.toml", true: "main"} {
		c := load(t, merges, main, dropIn, "version = 2\noom_score = 1\n")
		if got := factsOf(t, c).SystemdCgroup; got != merges {
			t.Errorf("merges %v: SystemdCgroup is %v", merges, got)
		}
		settle(t, c, newNode)
		if files := c.changed(); len(files) != 1 || filepath.Base(files[0].Path) != edited {
			t.Errorf("merges %v: edited %v, want only %s", merges, files, edited)
		}
		judge(t, c)
	}
}

func TestNodeInUse(t *testing.T) {
	want := Want{InUse: true, Registries: mirrored, CRI: spec.Object{"restrict_oom_score_adj": true}}
	facts := factsOf(t, load(t, false, byHand))
	if steps := Plan(want, facts, nil); len(steps) > 0 {
		t.Errorf("a node made by hand gets %v", ids(steps))
	}
	if steps := Plan(want, facts, plan.Markers{restartMarker: true}); len(steps) != 1 || steps[0].Impact != plan.Restart {
		t.Errorf("an owed restart gives %+v", steps)
	}

	got := settle(t, load(t, false, "version = 2\n"+criTable+"cni.bin_dir = '/usr/lib/cni'\n"), want)
	if got.systemdCgroup() || got.text(binDirKey) != "/usr/lib/cni" {
		t.Errorf("the driver or the CNI folder moved: %v", got)
	}
	want.CRI = spec.Object{"containerd": spec.Object{"default_runtime_name": "nvidia"}}
	if got := settle(t, load(t, false, byHand), want); !got.systemdCgroup() {
		t.Errorf("a new default runtime flipped the driver: %v", got)
	}
}

func TestUserKeysFindTheirTable(t *testing.T) {
	c := load(t, true, "")
	settle(t, c, Want{CRI: spec.Object{"containerd": spec.Object{"snapshotter": "zfs"}, "stream_server_port": "1", "enable_cdi": true}})
	for _, at := range []key{{imagesPlugin, "snapshotter"}, {criPlugin, "stream_server_port"}, {runtimePlugin, "enable_cdi"}} {
		if lookup(c.files[0].root, key{"plugins"}.with(at...)) == nil {
			t.Errorf("no %s in\n%s", at, c.files[0].Data)
		}
	}
	judge(t, c)
}

func TestInlineMirrors(t *testing.T) {
	text := "version = 2\n" + criTable + "registry.mirrors.'docker.io'.endpoint = ['https://b.example/v2/hub', 'https://a.example']\n"
	if got := settle(t, load(t, false, text), Want{}); len(got.under(mirrorsKey)) != 1 || got.text(configPathKey) != "" {
		t.Errorf("they moved with no need: %v", got)
	}
	moved, err := load(t, false, text).apply(newNode, "", nil)
	file := moved["/etc/containerd/certs.d/docker.io/hosts.toml"]
	if diff := cmp.Diff([]string{"https://b.example/v2/hub", "https://a.example"}, parseMirrors(file)); err != nil || diff != "" || strings.Count(string(file), "override_path") != 1 {
		t.Errorf("%v\n%s%s", err, diff, file)
	}
}

func TestMirrorsNeedNoRestart(t *testing.T) {
	facts := factsOf(t, load(t, false, byHand))
	facts.OwnMirrors = []string{"quay.io"}
	steps := Plan(Want{InUse: true, Registries: map[string]spec.Registry{"docker.io": {Mirrors: []string{"https://m.example"}}}}, facts, nil)
	want := plan.Sequence{
		putMirrors{File: defaultHostDir + "/docker.io/hosts.toml", Mirrors: []string{"https://m.example"}},
		dropMirrors(defaultHostDir + "/quay.io/hosts.toml"),
	}
	if len(steps) != 1 || steps[0].Impact.Disrupts() || !cmp.Equal(steps[0].Do, plan.Action(want)) {
		t.Errorf("got %+v", steps)
	}
}

func TestPasswordsAreNotShown(t *testing.T) {
	facts := factsOf(t, load(t, false, "version = 2\n"+criTable+"registry.configs.r.auth.password = 'hunter2'\n"))
	auth := table{}
	assign(auth, key{"registry", "configs", "r", "auth", "password"}, "hunter3")
	shown, err := json.Marshal([]any{facts, Plan(Want{CRI: auth}, facts, nil)})
	if err != nil || strings.Contains(string(shown), "hunter") || !strings.Contains(string(shown), "+ registry.configs.r.auth.password") {
		t.Errorf("%v: %s", err, shown)
	}
}

func TestRefusals(t *testing.T) {
	cgroupfs := table{}
	assign(cgroupfs, cgroupKey(runtimesKey.with("runc")), false)
	for _, c := range []struct {
		name string
		want Want
		have Facts
	}{
		{"", newNode, Facts{}},
		{"unsupported-runtime", Want{}, Facts{OtherRuntime: "CRI-O"}},
		{"containerd-socket", Want{}, factsOf(t, load(t, false, "[grpc]\naddress = '/run/foo.sock'"))},
		{"containerd-setting", Want{CRI: spec.Object{"sandbox_image": pause}}, Facts{}},
		{"containerd-setting", Want{CRI: cgroupfs}, Facts{}},
		{"containerd-registry", newNode, factsOf(t, load(t, false, "version = 2\n"+criTable+"registry.configs.r.tls.ca_file = '/ca'"))},
	} {
		got := ""
		for _, problem := range Refusals("h", c.want, c.have) {
			got += problem.Name
		}
		if got != c.name {
			t.Errorf("got %q, want %q", got, c.name)
		}
	}
}

func TestReadBack(t *testing.T) {
	gate := running{Settings: factsOf(t, load(t, false, byHand)).Settings}
	const info = `{"config": {"containerd": {"defaultRuntimeName": "runc", "runtimes": {"runc": {"options": {"SystemdCgroup": true}}}}, "cni": {"binDir": "/opt/cni/bin"}}}`
	if err := gate.compare([]byte(info)); err != nil {
		t.Error(err)
	}
	for old, other := range map[string]string{"true": "false", "/opt/cni/bin": "/usr/lib/cni"} {
		if err := gate.compare([]byte(strings.Replace(info, old, other, 1))); !errors.As(err, new(plan.Problem)) {
			t.Errorf("%s gives %v", other, err)
		}
	}
}

func TestMissingImages(t *testing.T) {
	got, err := missingImages([]string{"r.io/a:1", "r.io/a:2", "busybox:1", "r.io/a:2"}, []byte(`{"images": [{"repoTags": ["r.io/a:1", "docker.io/library/busybox:1"]}]}`))
	if err != nil || !slices.Equal(got, []string{"r.io/a:2"}) {
		t.Errorf("got %v, %v", got, err)
	}
}
