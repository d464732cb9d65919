package packages

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kedge/plan"
	"kedge/spec"
)

func TestPlanners(t *testing.T) {
	release := Release{Version: spec.VersionOf("1.32.1"), Repository: spec.Repository{URL: "https://repo.invalid/v{minor}"}}
	settled := func(change func(*Facts)) Facts {
		have := Facts{Installed: map[string]Package{}, Files: map[string]string{keyrings + armouredKey: "digest"}}
		for _, name := range slices.Concat(versioned(), tools(), []string{"containerd.io"}) {
			have.Installed[name] = Package{Version: "1.32.1-1.1", Held: true}
		}
		for _, file := range release.aptFiles() {
			have.Files[file.Path] = string(file.Data)
		}
		change(&have)
		return have
	}
	done := settled(func(*Facts) {})
	ownKey := release
	ownKey.Repository.KeyData = []byte("-----BEGIN PGP")
	add := apt{"add", release.folder(), "conntrack"}
	for name, c := range map[string]struct {
		steps []plan.Step
		want  []plan.Action
	}{
		"bare host":            {Install(release, Want{Further: []string{"jq"}}, Facts{}), []plan.Action{fetch{release}, append(add, "jq", "containerd")}},
		"fetched":              {Install(release, Want{Runtime: "containerd.io"}, Facts{Fetched: []string{"1.32.1"}}), []plan.Action{append(add, "containerd.io")}},
		"half fetched":         {Fetch(release, Facts{Fetched: []string{"1.32.1.partial", "1.32.10"}}), []plan.Action{fetch{release}}},
		"installed":            {Install(release, Want{}, done), nil},
		"one is another patch": {Install(release, Want{}, settled(func(f *Facts) { f.Installed["kubectl"] = Package{Version: "1.32.10-1.1"} })), []plan.Action{fetch{release}, add}},
		"only a further one":   {Install(release, Want{Further: []string{"jq", "cri-tools"}}, done), []plan.Action{apt{"add", "-", "jq"}}},
		"has crictl":           {Crictl(release, done), nil},
		"settled":              {Settle(release, done, false, false), nil},
		"hold lost":            {Settle(release, settled(func(f *Facts) { f.Installed["kubelet"] = Package{} }), false, false), []plan.Action{settle{release, true, false}}},
		"pin lost":             {Settle(release, settled(func(f *Facts) { delete(f.Files, pinFile) }), false, false), []plan.Action{settle{release, false, false}}},
		"downloads left":       {Settle(release, settled(func(f *Facts) { f.Fetched = []string{"x"} }), false, false), []plan.Action{settle{release, false, false}}},
		"key changed":          {Settle(ownKey, done, false, false), []plan.Action{settle{ownKey, false, false}}},
	} {
		var got []plan.Action
		for _, step := range c.steps {
			got = append(got, step.Do)
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	for runtime, want := range map[string]int{"": 0, "containerd.io": 0, "containerd": 1} {
		if got := Refusals("n", Want{Runtime: runtime}, done); len(got) != want {
			t.Errorf("runtime %q: %v", runtime, got)
		}
	}
}

func madison(version string, names ...string) (text string) {
	for _, name := range names {
		text += fmt.Sprintf("%10s | %s | https://repo.invalid  Packages\n", name, version)
	}
	return text
}

func TestParseIndex(t *testing.T) {
	text := "N: noise\n" + madison("1.32.11-1.1", "kubeadm", "kubeadm", "kubelet")
	for _, version := range []string{"1.32.10-1.1", "1.32.2-1.1", "1.32.2-2.1", "1.32.0~rc.1-1.1", "1.31.4-1.1"} {
		text += madison(version, versioned()...)
	}
	if got := fmt.Sprint(parseIndex(text, spec.VersionOf("1.32")).Versions); got != "[1.32.2 1.32.10]" {
		t.Error(got)
	}
}

func FuzzParseIndex(f *testing.F) {
	f.Add(madison("1.32.2-1.1", versioned()...) + madison("1.32.1", versioned()...) + "|\n||")
	f.Fuzz(func(t *testing.T, text string) {
		versions := parseIndex(text, spec.VersionOf("1.32")).Versions
		for i, version := range versions {
			if version.Series() != "1.32" || i > 0 && !versions[i-1].Less(version) {
				t.Fatal(versions)
			}
		}
	})
}
