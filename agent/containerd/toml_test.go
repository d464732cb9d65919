package containerd

import (
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var editCases = []struct {
	name, text, key string
	value           any
	want            string
}{
	{"value, keeping its comment", "[a]\n  b = false # why\n", "a.b", true, "[a]\n  b = true # why\n"},
	{"equal value, however written", "a = 'x'", "a", "x", "a = 'x'"},
	{"into its table", "[a]\n\tb = 1\n\n# c\n[c]\n", "a.d", "x", "[a]\n\tb = 1\n\td = \"x\"\n\n# c\n[c]\n"},
	{"into an empty table", "[a]\n[a.b]\n", "a.c", true, "[a]\n  c = true\n[a.b]\n"},
	{"new table", "# top", "a.b.c", true, "# top\n\n[a.b]\n  c = true\n"},
	{"above a deeper table", "[a.b]\nc = 1\n", "a.d", true, "[a.b]\nc = 1\n\n[a]\n  d = true\n"},
	{"root key", "[a]\nb = 1\n", "version", int64(2), "version = 2\n[a]\nb = 1\n"},
	{"beside dotted keys", "[a]\nb.c = 1\nz = 2\n", "a.b.d", true, "[a]\nb.c = 1\nb.d = true\nz = 2\n"},
	{"inline table", "a = { b = { c = 1 } } # x\n", "a.b.d", true, "a = {b = {c = 1, d = true}} # x\n"},
	{"array over lines", "a = [\n 'x', # y\n]\nb = 1\n", "a", []any{}, "a = []\nb = 1\n"},
	{"header inside a string", "s = '''\n[a]\nb = 1\n'''\n", "a.b", true, "s = '''\n[a]\nb = 1\n'''\n\n[a]\n  b = true\n"},
	{"text stays text", "", "a", "\"\n$x\\\x1b", `a = "\"\u000A$x\\\u001B"` + "\n"},
	{"remove a table", "[a.b]\nc = 1\n# kept\n[a.b.d]\ne = 2\n[f]\n", "a.b", nil, "# kept\n[f]\n"},
	{"remove from an inline table", "a = {b = 1, c = 2}\n", "a.b", nil, "a = {c = 2}\n"},
	{"CRLF", "[a]\r\nb = 1\r\n", "a.b", int64(2), "[a]\r\nb = 2\r\n"},
}

func TestEdit(t *testing.T) {
	for _, c := range editCases {
		got, err := edit([]byte(c.text), strings.Split(c.key, "."), c.value)
		if diff := cmp.Diff(c.want, string(got)); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", c.name, err, diff)
		}
	}
}

func FuzzEdit(f *testing.F) {
	for _, c := range editCases {
		f.Add(c.text, c.key, "x", c.value == nil)
	}
	f.Fuzz(func(t *testing.T, text, dotted, word string, remove bool) {
		root, err := decode([]byte(text))
		if err != nil || strings.ToValidUTF8(dotted+" "+word, "") != dotted+" "+word {
			return
		}
		var value any
		if !remove {
			value = word
		}
		at := key(strings.Split(dotted, "."))
		edited, err := edit([]byte(text), at, value)
		if err != nil {
			for i := 1; i < len(at); i++ {
				if _, isArray := lookup(root, at[:i]).([]any); isArray {
					return // a key cannot name one table of an array
				}
			}
			t.Fatal(err)
		}
		assign(root, at, value)
		if got, err := decode(edited); err != nil || !maps.Equal(leaves(got), leaves(root)) {
			t.Fatalf("got %q, %v", edited, err)
		}
		if again, err := edit(edited, at, value); err != nil || string(again) != string(edited) {
			t.Fatalf("a second edit gave %q, %v", again, err)
		}
	})
}
