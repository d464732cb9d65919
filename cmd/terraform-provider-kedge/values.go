package main

import (
	"context"
	"encoding/json"
	"maps"
	"math/big"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"kedge/spec"
)

// dataOf gives a value of Terraform's in the form of spec.Given.
func dataOf(value attr.Value) any {
	switch {
	case value.IsUnknown():
		return spec.Unknown{}
	case value.IsNull():
		return nil
	}
	switch value := value.(type) {
	case types.Dynamic:
		return dataOf(value.UnderlyingValue())
	case types.String:
		return value.ValueString()
	case types.Bool:
		return value.ValueBool()
	case types.Number:
		return json.Number(value.ValueBigFloat().Text('f', -1))
	case types.Object:
		return objectOf(value.Attributes())
	case types.Map:
		return objectOf(value.Elements())
	case interface{ Elements() []attr.Value }:
		items := []any{}
		for _, item := range value.Elements() {
			items = append(items, dataOf(item))
		}
		return items
	}
	return value // which spec refuses
}

func objectOf(fields map[string]attr.Value) spec.Object {
	object := spec.Object{}
	for name, field := range fields {
		object[name] = dataOf(field)
	}
	return object
}

// valueOf gives decoded JSON the types that Terraform's yamldecode does.
func valueOf(ctx context.Context, data any) attr.Value {
	switch data := data.(type) {
	case string:
		return types.StringValue(data)
	case bool:
		return types.BoolValue(data)
	case json.Number:
		number, _, _ := big.ParseFloat(data.String(), 10, 512, big.ToNearestEven) // JSON's numbers all parse
		return types.NumberValue(number)
	case []any:
		kinds, items := make([]attr.Type, len(data)), make([]attr.Value, len(data))
		for i, item := range data {
			items[i] = valueOf(ctx, item)
			kinds[i] = items[i].Type(ctx)
		}
		return types.TupleValueMust(kinds, items)
	case spec.Object:
		kinds, fields := map[string]attr.Type{}, map[string]attr.Value{}
		for name, field := range data {
			fields[name] = valueOf(ctx, field)
			kinds[name] = fields[name].Type(ctx)
		}
		return types.ObjectValueMust(kinds, fields)
	}
	return types.DynamicNull()
}

func listOf(texts []string) types.List {
	items := make([]attr.Value, len(texts))
	for i, text := range texts {
		items[i] = types.StringValue(text)
	}
	return types.ListValueMust(types.StringType, items)
}

// textsOf leaves out what is null or unknown.
func textsOf(list types.List) (texts []string) {
	for _, item := range list.Elements() {
		if text, isText := dataOf(item).(string); isText {
			texts = append(texts, text)
		}
	}
	return texts
}

// at walks down by keys. All that is inside an unknown value is unknown.
func at(data any, keys ...string) any {
	for _, key := range keys {
		if data == (spec.Unknown{}) {
			break
		}
		object, _ := data.(spec.Object)
		data = object[key]
	}
	return data
}

// known reports whether nothing in the data is unknown.
func known(data any) bool {
	unknown := func(part any) bool { return !known(part) }
	switch data := data.(type) {
	case []any:
		return !slices.ContainsFunc(data, unknown)
	case spec.Object:
		return !slices.ContainsFunc(slices.Collect(maps.Values(data)), unknown)
	}
	return data != (spec.Unknown{})
}

// with is a copy of an object with other values at some keys, where nil leaves a key out. What is no object stays as it is, for spec to judge.
func with(data any, changes spec.Object) any {
	object, isObject := data.(spec.Object)
	if !isObject {
		return data
	}
	object = maps.Clone(object)
	maps.Copy(object, changes)
	return object
}

// withWorkers is a copy of a spec in which each group of workers has other hosts.
func withWorkers(data any, hosts func(had any) any) any {
	groups, isList := at(data, "workers").([]any)
	if !isList {
		return data
	}
	groups = slices.Clone(groups)
	for i, group := range groups {
		groups[i] = with(group, spec.Object{"hosts": hosts(at(group, "hosts"))})
	}
	return with(data, spec.Object{"workers": groups})
}
