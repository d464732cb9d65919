package addons

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kedge/spec"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func loadOne(t *testing.T, want spec.Addon) Addon {
	t.Helper()
	want.Wait = new(false)
	addons, problems := Load(t.Context(), []spec.Addon{want})
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	return addons[0]
}

func inline(t *testing.T, name string, documents ...string) Addon {
	t.Helper()
	return loadOne(t, spec.Addon{Name: name, Content: strings.Join(documents, "\n---\n")})
}

func fromCorpus(t *testing.T, name, file string) Addon {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("../../../shared/corpus/addons", file))
	must(t, err)
	if _, err := os.Stat(path); err != nil {
		t.Skip("left out: there is no corpus")
	}
	return loadOne(t, spec.Addon{Name: name, Manifest: path})
}

func configMap(name, data string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {%s}}", name, data)
}

func secret(data string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {%s}}", data)
}

func namespace(name string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", name)
}

func deployment(name, app, container string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %s}},
  template: {metadata: {labels: {app: %[2]s}}, spec: {containers: [{name: main, %s}]}}}}`, name, app, container)
}

func show(steps Steps) string {
	var out strings.Builder
	for _, problem := range steps.Refusals {
		fmt.Fprintf(&out, "refused %s [%s] %v\n", problem.Name, problem.Allow, problem)
	}
	for _, step := range slices.Concat(steps.Before, steps.After) {
		fmt.Fprintf(&out, "%s (%s) %s\n%s", step.ID, step.Impact, step.Reason, step.Diff)
	}
	return out.String()
}

func mentions(t *testing.T, text any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(text), part) {
			t.Errorf("%q is missing from:\n%v", part, text)
		}
	}
}

func omits(t *testing.T, text any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(fmt.Sprint(text), part) {
			t.Errorf("%q should not be in:\n%v", part, text)
		}
	}
}
