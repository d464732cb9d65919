package spec

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Unknown stands for a value that is yet to be had, such as the address of a machine that Terraform has not made.
type Unknown struct{}

// Given is a cluster file that another program has read, such as Terraform.
type Given struct {
	// Value is made of Object, []any, string, bool, json.Number, nil and Unknown.
	Value any
	// Dir is the absolute folder at which relative paths start.
	Dir string
	// Secret gives the value of {secret: NAME}, which is "" if there is none, and whether that is known yet.
	Secret func(name string) (text string, known bool)
}

// Load is the package's Load for such a value. Nothing that is unknown is checked. If any is, unknown has
// its fields, and the cluster has zero values there.
func (g Given) Load() (cluster Cluster, unknown []string, err error) {
	r := reader{dir: g.Dir, named: namedSecrets{g.Secret, "add it to the secrets that the provider is given"}}
	cluster, err = r.decode(r.build(g.Value))
	return cluster, r.unknown, err
}

// Check finds wrong keys and types. It reads no file and no secret.
func (g Given) Check() error {
	var r reader
	if top := r.build(g.Value); top != nil {
		r.convert(top, reflect.TypeFor[Cluster]())
	}
	return r.failure()
}

// build is parse for data.
func (r *reader) build(data any) *value {
	e, top := expander{reader: r}, &value{}
	if e.fill(top, data, 0); e.stopped {
		return nil
	}
	return top
}

func (e *expander) fill(v *value, data any, depth int) {
	text, _ := data.(string)
	if !e.admit(v, &yaml.Node{Value: text}, depth) {
		return
	}
	switch data := data.(type) {
	case nil:
	case Unknown:
		e.postpone(v)
	case string:
		v.kind, v.text, v.isText = scalar, data, true
	case bool:
		v.kind, v.text = scalar, strconv.FormatBool(data)
	case json.Number:
		v.kind, v.text, v.isNumber = scalar, data.String(), true
	case []any:
		v.kind = list
		for i, item := range data {
			v.children = append(v.children, &value{parent: v, index: i})
			e.fill(v.item(i), item, depth+1)
		}
	case Object:
		v.kind = mapping
		for _, name := range slices.Sorted(maps.Keys(data)) {
			v.children = append(v.children, v.at(name))
			e.fill(v.at(name), data[name], depth+1)
		}
	default:
		e.refuse(v, fmt.Sprintf("a %T cannot stand in a cluster file", data), "give text, a number, a boolean, a list or a mapping")
	}
}

// postpone keeps every check off a value that is unknown, as off one that a finding covers.
func (r *reader) postpone(v *value) {
	v.faulty, r.unknown = true, append(r.unknown, v.field())
}

// losesSpelling reports a number that may not be what was written: 1.30 arrives as 1.3, and 0644 as 420.
func losesSpelling(v *value, t reflect.Type) bool {
	return v.isNumber && (t == reflect.TypeFor[Version]() || t == reflect.TypeFor[fs.FileMode]() || t.Kind() == reflect.String && strings.Contains(v.text, "."))
}
