package spec

import (
	"flag"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the schema and the reference in docs")

const (
	docsPath        = "../docs/cluster-file.md"
	referenceMarker = "<!-- The rest is written by `go test ./spec -update`, from spec/descriptions.go. -->\n"
)

func TestDocsAreCurrent(t *testing.T) {
	prose, _, found := strings.Cut(contentOf(t, docsPath), referenceMarker)
	if !found {
		t.Fatalf("%s lacks the line %s", docsPath, referenceMarker)
	}
	schema, err := Schema()
	check(t, err)
	for path, want := range map[string]string{docsPath: prose + referenceMarker + reference(), "../docs/kedge.schema.json": string(schema)} {
		if *update {
			check(t, os.WriteFile(path, []byte(want), 0o644))
		}
		if diff := cmp.Diff(want, contentOf(t, path)); diff != "" {
			t.Errorf("%s is stale; run `go test ./spec -update`:\n%s", path, diff)
		}
	}
}

func TestEveryKeyIsDescribedOnce(t *testing.T) {
	ids := map[string]bool{}
	for _, part := range parts() {
		for _, k := range keysOf(part) {
			if ids[k.id] = true; descriptions[k.id] == "" {
				t.Errorf("%s has no description", k.id)
			}
		}
	}
	for id := range descriptions {
		if !ids[id] {
			t.Errorf("%s is described, but is no key", id)
		}
	}
}

// parts lists the structs of the file, from the top down.
func parts() []reflect.Type {
	found := []reflect.Type{reflect.TypeFor[Cluster]()}
	for i := 0; i < len(found); i++ {
		for _, k := range keysOf(found[i]) {
			t := k.typ
			for t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
				t = t.Elem()
			}
			if _, isScalar := scalarFormOf(t); !isScalar && isOurs(t) && !slices.Contains(found, t) {
				found = append(found, t)
			}
		}
	}
	return found
}

func reference() string {
	var out strings.Builder
	for _, part := range parts() {
		fmt.Fprintf(&out, "\n### %s\n\n", part.Name())
		keys := keysOf(part)
		if part == reflect.TypeFor[Taint]() {
			out.WriteString("May be one string, `key=value:Effect`.\n\n")
		} else if _, ok := shortForms[part]; ok {
			fmt.Fprintf(&out, "May be one string, the value of `%s`.\n\n", keys[0].name)
		}
		if names, ok := alternatives[part]; ok {
			last := len(names) - 1
			fmt.Fprintf(&out, "Takes exactly one of `%s` and `%s`.\n\n", strings.Join(names[:last], "`, `"), names[last])
		}
		out.WriteString("| Key | Type | Meaning |\n|---|---|---|\n")
		for _, k := range keys {
			typ := typeName(k.typ)
			if k.choices != nil {
				typ = "`" + strings.Join(k.choices, "`, `") + "`"
			}
			if k.orSecret {
				typ += " or " + typeName(reflect.TypeFor[Secret]())
			}
			if k.required {
				typ += ", required"
			}
			fmt.Fprintf(&out, "| `%s` | %s | %s |\n", k.name, typ, descriptions[k.id])
		}
	}
	return out.String()
}

func typeName(t reflect.Type) string {
	name, isNamed := map[reflect.Type]string{
		reflect.TypeFor[Version](): "version", reflect.TypeFor[time.Duration](): "duration", reflect.TypeFor[fs.FileMode](): "mode",
		reflect.TypeFor[netip.Addr](): "IP address", reflect.TypeFor[netip.Prefix](): "CIDR",
		reflect.TypeFor[string](): "text", reflect.TypeFor[bool](): "boolean", reflect.TypeFor[Object](): "mapping", treeType: "mapping",
	}[t]
	switch {
	case isNamed:
		return name
	case t.Kind() == reflect.Slice:
		return "list of " + typeName(t.Elem())
	case t.Kind() == reflect.Map:
		return "mapping to " + typeName(t.Elem())
	case isOurs(t):
		return fmt.Sprintf("[%s](#%s)", t.Name(), strings.ToLower(t.Name()))
	}
	return "mapping"
}
