package kubelet

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestFlags(t *testing.T) {
	for _, c := range []struct{ file, flags, without string }{
		{`A="--dead=1 --b=x=y,z"`, "--dead=1 --b=x=y,z", `A=" --b=x=y,z"`},
		{`A='--a --dead  v --b'`, "--a --dead=v --b", `A='--a --b'`},
		{"A=--dead\n", "--dead", "A=\n"},
		{`A="--dead-too=1 --a=--dead"`, "--dead-too=1 --a=--dead", `A="--dead-too=1 --a=--dead"`},
		{" # --dead\nA=\"--a \\\n  --dead \\\n  --b\"\n", "--a --dead --b", " # --dead\nA=\"--a \\\n  \\\n  --b\"\n"},
	} {
		if got := strings.Join(flagsIn(c.file), " "); got != c.flags {
			t.Errorf("%q has %q, want %q", c.file, got, c.flags)
		}
		if got := withoutFlags(c.file, []string{"dead"}); got != c.without {
			t.Errorf("%q becomes %q, want %q", c.file, got, c.without)
		}
	}
}

func TestQuotedValue(t *testing.T) {
	const file = `A='--a --feature-gates="Dead=true"'`
	if got := flagsIn(file); !slices.Contains(got, "--feature-gates=Dead=true") {
		t.Error(got)
	}
	if got := withoutFlags(file, []string{"feature-gates"}); got != `A='--a'` {
		t.Error(got)
	}
}

func FuzzFlags(f *testing.F) {
	f.Add("# --a\nA=\"--a=1 --b c \\\n --d\"\n", "b")
	f.Fuzz(func(t *testing.T, file, name string) {
		has := slices.ContainsFunc(flagsIn(file), func(flag string) bool { return FlagName(flag) == name })
		got := withoutFlags(file, []string{name})
		if has != (got != file) || len(got) > len(file) {
			t.Fatalf("without %q, %q becomes %q", name, file, got)
		}
	})
}

func TestDropIn(t *testing.T) {
	args := map[string]string{"v": "2", "odd": "a b\nExecStartPre=/x $HOME %h \\", "z": "1"}
	have := Facts{DropIn: DropInFor(args)}
	if strings.Count(have.DropIn, "\n") != strings.Count(dropInHead, "\n")+len(args)+1 || !strings.Contains(have.DropIn, "$$HOME %%h") {
		t.Errorf("a value did not stay text:\n%s", have.DropIn)
	}
	if Args(args, have) != nil || Args(nil, Facts{}) != nil || len(Args(nil, have)) != 1 {
		t.Error("a step is planned exactly when the arguments differ")
	}
	args["v"], args["new"] = "20", ""
	if diff := cmp.Diff(map[string]string{"odd": args["odd"], "z": "1"}, have.Retained(args)); diff != "" {
		t.Error(diff)
	}
}
