package playbooks_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"kedge/cluster/nodes"
)

// found has what a pattern's first group matches in some files, tests aside.
func found(pattern string, globs ...string) map[string]bool {
	names, search := map[string]bool{}, regexp.MustCompile(pattern)
	for _, glob := range globs {
		for _, file := range must(filepath.Glob(glob)) {
			if strings.HasSuffix(file, "_test.go") {
				continue
			}
			for _, match := range search.FindAllSubmatch(must(os.ReadFile(file)), -1) {
				names[string(match[1])] = true
			}
		}
	}
	return names
}

const problemName = `(?:\brefuse(?:Unless)?\(|Problem\{+\s*Name:\s*|problem\.Name(?:, problem\.Allow)? = )"([a-z0-9-]+)"`

func requireAll(t *testing.T, names, among map[string]bool, complaint string) {
	t.Helper()
	if len(names) == 0 {
		t.Fatal("the search found no name")
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if !among[name] {
			t.Errorf("%s %s", name, complaint)
		}
	}
}

func TestEveryRefusalHasATranscript(t *testing.T) {
	requireAll(t, found(problemName, "*.go"), found(`(?m)^\| refused ([a-z0-9-]+):`, transcriptDir+"*.txt"), "is in no transcript")
}

func TestEveryRefusalIsDocumented(t *testing.T) {
	const docs = "../docs/refusals.md"
	source := found(problemName, "*.go", "../agent/*/*.go", "../cluster/*/*.go")
	source[nodes.LosePod] = true // named by a constant
	documented := found("(?m)^\\| `([a-z0-9-]+)` \\|", docs)
	requireAll(t, source, documented, "has no row in "+docs)
	requireAll(t, documented, source, "has a row in "+docs+", and is not in the source")
	requireAll(t, found(`(?m)^\|   --allow ([a-z0-9-]+)`, transcriptDir+"*.txt"), found("(?m)\\| `([a-z0-9-]+)[^`]*` \\|$", docs), "is an --allow that "+docs+" lacks")
}
