package spec

import (
	"encoding/json"
	"io/fs"
	"net/netip"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// scalarForm is how the values of one Go type are written.
type scalarForm struct {
	name, remedy string
	schema       Object
	read         func(*value) (data any, ok bool)
}

func scalarFormOf(t reflect.Type) (scalarForm, bool) {
	if form, ok := scalarForms[t]; ok {
		return form, true
	}
	switch zero := reflect.Zero(t); {
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
		return selfDecodingForm(t), true
	case t.Kind() == reflect.String:
		return textForm, true
	case t.Kind() == reflect.Bool:
		return booleanForm, true
	case zero.CanInt(), zero.CanUint():
		return numberForm(t, "a whole number in range", "integer"), true
	case zero.CanFloat():
		return numberForm(t, "a number", "number"), true
	}
	return scalarForm{}, false
}

var (
	versionPattern = regexp.MustCompile(`^v?[12]\.(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})$`)
	modePattern    = regexp.MustCompile(`^(0o?)?([0-7]{3})$`)
)

var scalarForms = map[reflect.Type]scalarForm{
	reflect.TypeFor[Version](): {
		"a full version", "write all three numbers, X.Y.Z, such as 1.32.3",
		Object{"type": "string", "pattern": versionPattern.String()},
		func(v *value) (any, bool) { return v.text, versionPattern.MatchString(v.text) },
	},
	reflect.TypeFor[time.Duration](): {
		"a duration above zero", "write a number and a unit, such as 90s, 10m or 1h30m",
		Object{"type": "string", "pattern": `^([0-9.]+(ns|us|ms|s|m|h))+$`},
		func(v *value) (any, bool) {
			d, err := time.ParseDuration(v.text)
			return d, err == nil && d > 0
		},
	},
	reflect.TypeFor[metav1.Duration](): {
		"a duration", "write a number and a unit, such as 90s, 10m or 1h30m",
		Object{"type": []string{"string", "integer"}},
		func(v *value) (any, bool) {
			_, err := time.ParseDuration(v.text)
			return v.text, err == nil
		},
	},
	reflect.TypeFor[fs.FileMode](): {
		"a file mode", "write three octal digits, such as 0644",
		Object{"type": []string{"string", "integer"}, "pattern": modePattern.String()},
		func(v *value) (any, bool) {
			mode, err := strconv.ParseUint(strings.TrimPrefix(v.text, "0o"), 8, 32)
			return mode, err == nil && modePattern.MatchString(v.text)
		},
	},
	reflect.TypeFor[netip.Addr](): {
		"an IP address", "write one such as 10.0.0.12 or fd00::12, with no port or prefix length",
		Object{"type": "string"},
		func(v *value) (any, bool) {
			address, err := netip.ParseAddr(v.text)
			return address.Unmap(), err == nil && address.Zone() == ""
		},
	},
	reflect.TypeFor[netip.Prefix](): {
		"an address range", "write one range an entry, such as 10.244.0.0/16 or fd00:244::/56",
		Object{"type": "string", "pattern": `^[0-9A-Fa-f:.]+/[0-9]+$`},
		func(v *value) (any, bool) {
			prefix, err := netip.ParsePrefix(v.text)
			return prefix, err == nil && !prefix.Addr().Is4In6()
		},
	},
}

var anyScalar = Object{"type": []string{"string", "number", "boolean"}}

var textForm = scalarForm{
	"text", "write one value, in quotes if it holds `: `, starts with [ or {, or is null", anyScalar,
	func(v *value) (any, bool) { return v.text, true },
}

var booleanForm = scalarForm{
	"a boolean", "write true or false", Object{"type": "boolean"},
	func(v *value) (any, bool) {
		var truth bool // the library also takes yes, no, on and off, as Kubernetes does
		err := (&yaml.Node{Kind: yaml.ScalarNode, Value: v.text}).Decode(&truth)
		return truth, err == nil && !isNull(v.text)
	},
}

func isNull(text string) bool {
	return (&yaml.Node{Kind: yaml.ScalarNode, Value: text}).ShortTag() == "!!null"
}

// untypedForm leaves the type to YAML, where no Go type says what is meant.
var untypedForm = scalarForm{
	"a plain number, a boolean or text", "write a value, in quotes if it is text", anyScalar,
	func(v *value) (any, bool) {
		if v.isText {
			return v.text, true
		}
		if truth, ok := booleanForm.read(v); ok {
			return truth, true
		}
		return json.RawMessage(v.text), decodesInto(reflect.TypeFor[float64](), json.RawMessage(v.text))
	},
}

// numberForm takes numbers as JSON writes them, so 010 is refused rather than read as eight or ten.
func numberForm(t reflect.Type, name, schemaType string) scalarForm {
	return scalarForm{
		name, "write plain digits, with no unit, separator or leading zero", Object{"type": schemaType},
		func(v *value) (any, bool) {
			return json.RawMessage(v.text), decodesInto(t, json.RawMessage(v.text)) && strings.TrimSpace(v.text) != "null"
		},
	}
}

// selfDecodingForm leaves the judging to an upstream type, such as a quantity.
func selfDecodingForm(t reflect.Type) scalarForm {
	return scalarForm{
		"a valid " + t.Name(), "see the Kubernetes reference for how it is written", anyScalar,
		func(v *value) (any, bool) {
			data, ok := untypedForm.read(v)
			return data, ok && decodesInto(t, data)
		},
	}
}

func decodesInto(t reflect.Type, data any) bool {
	text, err := json.Marshal(data)
	return err == nil && json.Unmarshal(text, reflect.New(t).Interface()) == nil
}
