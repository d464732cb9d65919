package spec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// convert returns v as data whose JSON decodes into type t. What does not fit is a finding, and nil.
// The type decides how a scalar is read, so 1.10 stays "1.10" wherever text is meant.
func (r *reader) convert(v *value, t reflect.Type) any {
	if v.faulty {
		return nil
	}
	if losesSpelling(v, t) {
		r.refuse(v, "this arrived as the number "+v.text+", which may not be what was written", `put it in quotes, as in "1.32.3" or "0644"`)
		return nil
	}
	if form, ok := scalarFormOf(t); ok {
		return r.convertScalar(v, form)
	}
	if t == treeType && v.kind == mapping {
		return r.convertTree(v)
	}
	switch t.Kind() {
	case reflect.Struct:
		return r.convertStruct(v, t)
	case reflect.Map:
		return r.convertMap(v, t)
	case reflect.Slice:
		return r.convertList(v, t)
	}
	switch v.kind { // t takes anything
	case mapping:
		return r.convertMap(v, reflect.TypeFor[Object]())
	case list:
		return r.convertList(v, reflect.TypeFor[[]any]())
	}
	return r.convertScalar(v, untypedForm)
}

func (r *reader) convertScalar(v *value, form scalarForm) any {
	if !r.expect(v, scalar, form.name, form.remedy) {
		return nil
	}
	data, ok := form.read(v)
	if !ok {
		r.refuse(v, quote(v.text)+" is not "+form.name, form.remedy)
		return nil
	}
	return data
}

func (r *reader) convertList(v *value, t reflect.Type) any {
	if t == extraArgsType && v.kind == mapping {
		return r.convertArgsMap(v)
	}
	if !r.expect(v, list, "a list", "write [a, b], or one `- entry` a line") {
		return nil
	}
	items := make([]any, len(v.children))
	for i, child := range v.children {
		items[i] = r.convert(child, t.Elem())
	}
	return items
}

func (r *reader) convertMap(v *value, t reflect.Type) any {
	if !r.expect(v, mapping, "a mapping", "write {key: value}, or one `key: value` a line") {
		return nil
	}
	object := Object{}
	for _, child := range v.children {
		if t.Elem().Kind() == reflect.String && child.kind == absent && child.text == "" {
			child.kind = scalar // `role:` is a label with an empty value
		}
		object[child.name] = r.convert(child, t.Elem())
	}
	return object
}

func (r *reader) convertStruct(v *value, t reflect.Type) any {
	if expand, ok := shortForms[t]; ok && v.kind == scalar {
		return expand(v.text)
	}
	keys := r.keysOf(t)
	if v.kind != mapping {
		name, remedy := "a mapping", keysRemedy(t, keys)
		if t == reflect.TypeFor[Secret]() {
			name, remedy = "a reference to a secret", "keep the secret out of this file: write {env: NAME}, {file: PATH} or {secret: NAME}"
		}
		r.expect(v, mapping, name, remedy)
		return nil
	}
	object := Object{}
	for _, child := range v.children {
		i := slices.IndexFunc(keys, func(k key) bool { return k.name == child.name })
		if i < 0 {
			r.refuseKey(child, t)
		} else if keys[i].orSecret && child.kind == mapping {
			r.convert(child, reflect.TypeFor[Secret]())
		} else if child.kind != absent {
			object[child.name] = r.convert(child, keys[i].typ)
			r.choice(child, child.text, keys[i].choices)
		}
	}
	for _, k := range keys {
		if k.required && !v.at(k.name).isGiven() {
			r.refuse(v.at(k.name), "this key is required", "add it: "+gist(descriptions[k.id]))
		}
	}
	if !isOurs(t) { // kedge writes upstream's headers itself
		delete(object, "apiVersion")
		delete(object, "kind")
	}
	return object
}

func (r *reader) keysOf(t reflect.Type) []key {
	if r.keys == nil {
		r.keys = map[reflect.Type][]key{}
	}
	if r.keys[t] == nil {
		r.keys[t] = keysOf(t)
	}
	return r.keys[t]
}

// expect reports whether v is of the wanted kind. It never shows the value, which may be a secret.
func (r *reader) expect(v *value, want kind, name, remedy string) bool {
	if v.kind != want {
		found := map[kind]string{absent: "nothing", scalar: "a single value", list: "a list", mapping: "a mapping"}[v.kind]
		r.refuse(v, fmt.Sprintf("expected %s, found %s", name, found), remedy)
	}
	return v.kind == want
}

func (r *reader) choice(v *value, text string, choices []string) {
	if choices != nil && !slices.Contains(choices, text) {
		r.refuse(v, quote(text)+" is not supported", "use "+oneOf(choices))
	}
}

// gist is the first sentence of a description, to go inside another.
func gist(sentence string) string {
	first, _, _ := strings.Cut(strings.TrimSuffix(sentence, "."), ". ")
	split := min(1, len(first))
	return strings.ToLower(first[:split]) + first[split:]
}

// shortForms are the structs that may be written as one string.
var shortForms = map[reflect.Type]func(string) any{
	reflect.TypeFor[Host](): func(text string) any { return Host{SSH: text} },
	reflect.TypeFor[Jump](): func(text string) any { return Jump{SSH: text} },
	reflect.TypeFor[Hook](): func(text string) any { return Hook{Run: text} },
	reflect.TypeFor[Taint](): func(text string) any {
		pair, effect, _ := strings.Cut(text, ":")
		name, content, _ := strings.Cut(pair, "=")
		return Taint{name, content, effect}
	},
}
