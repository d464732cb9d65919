package spec

import (
	"encoding/json"
	"maps"
	"reflect"
)

// Schema is the cluster file's JSON Schema, for editors. It knows the keys and their types; Load checks more.
func Schema() ([]byte, error) {
	defs := definitions{}
	schema := defs.ofStruct(reflect.TypeFor[Cluster]())
	schema["$schema"] = "https://json-schema.org/draft/2020-12/schema"
	schema["title"] = "kedge cluster file"
	schema["$defs"] = defs
	text, err := json.MarshalIndent(schema, "", "  ")
	return append(text, '\n'), err
}

// definitions holds each struct's schema once.
type definitions map[string]Object

func (d definitions) of(t reflect.Type) Object {
	if form, ok := scalarFormOf(t); ok {
		return maps.Clone(form.schema)
	}
	switch t.Kind() {
	case reflect.Struct:
		if d[t.String()] == nil {
			d[t.String()] = d.ofStruct(t)
		}
		return Object{"$ref": "#/$defs/" + t.String()}
	case reflect.Map:
		entry := d.of(t.Elem())
		if t.Elem().Kind() == reflect.String {
			entry["type"] = []string{"string", "number", "boolean", "null"}
		}
		return Object{"type": "object", "additionalProperties": entry}
	case reflect.Slice:
		schema := Object{"type": "array", "items": d.of(t.Elem())}
		if t == extraArgsType {
			return Object{"anyOf": []Object{schema, d.of(reflect.TypeFor[map[string]string]())}}
		}
		return schema
	}
	return Object{}
}

func (d definitions) ofStruct(t reflect.Type) Object {
	properties := Object{}
	var required []string
	for _, k := range keysOf(t) {
		property := d.of(k.typ)
		if k.choices != nil {
			property = Object{"enum": k.choices}
		}
		if k.orSecret {
			property = Object{"anyOf": []Object{property, d.of(reflect.TypeFor[Secret]())}}
		}
		if description, ok := descriptions[k.id]; ok {
			property["description"] = description
		}
		if k.required {
			required = append(required, k.name)
		}
		properties[k.name] = property
	}
	schema := Object{"type": "object", "properties": properties, "additionalProperties": false}
	if required != nil {
		schema["required"] = required
	}
	if _, ok := shortForms[t]; ok {
		schema["type"] = []string{"object", "string"}
	}
	if keys, ok := alternatives[t]; ok {
		var forms []Object
		for _, key := range keys {
			forms = append(forms, Object{"type": "object", "required": []string{key}})
		}
		schema["oneOf"] = append(forms, Object{"type": "string"})
	}
	return schema
}
