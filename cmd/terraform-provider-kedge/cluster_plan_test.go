package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"sigs.k8s.io/yaml"

	"kedge/controller"
	"kedge/spec"
)

func TestSchemaIsValid(t *testing.T) {
	schemas, err := providerserver.NewProtocol6(new(kedgeProvider))().GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{})
	if err != nil || len(schemas.Diagnostics) > 0 || len(schemas.ResourceSchemas)+len(schemas.EphemeralResourceSchemas)+len(schemas.Functions) != 3 {
		t.Errorf("%v, %+v", err, schemas)
	}
}

// specOf reads YAML in which the text LATER is unknown.
func specOf(t *testing.T, text string) types.Dynamic {
	var data any
	if err := yaml.Unmarshal([]byte("name: a\n"+text), &data, func(d *json.Decoder) *json.Decoder { d.UseNumber(); return d }); err != nil {
		t.Fatal(err)
	}
	var postpone func(attr.Value) attr.Value
	postpone = func(value attr.Value) attr.Value {
		switch value := value.(type) {
		case types.Object:
			fields := value.Attributes()
			for name, field := range fields {
				fields[name] = postpone(field)
			}
			return types.ObjectValueMust(value.AttributeTypes(t.Context()), fields)
		case types.Tuple:
			items := value.Elements()
			for i, item := range items {
				items[i] = postpone(item)
			}
			return types.TupleValueMust(value.ElementTypes(t.Context()), items)
		}
		if dataOf(value) == "LATER" {
			return types.StringUnknown()
		}
		return value
	}
	return types.DynamicValue(postpone(valueOf(t.Context(), data)))
}

// Terraform plans again before it applies, and stops if an output that it was given as known has changed.
func TestPlannedOutputsStayAsTheyWereGiven(t *testing.T) {
	const version, hosts = "kubernetes: 1.32.3\n", "controlPlane: {hosts: [a, b]}\n"
	prior := cluster{Spec: specOf(t, version+hosts), outputs: observed(controller.Summary{Endpoint: "https://a:6443", CA: "ca"})}
	foretold := func(text string) map[string]attr.Value {
		c := cluster{Spec: specOf(t, text)}
		want, _, err := clusterResource{new(kedgeProvider)}.loadPlanned(c, dataOf(c.Spec))
		if err != nil {
			t.Fatal(err)
		}
		c.foretell(want, prior)
		return map[string]attr.Value{"access": c.Access, "ca": c.CACertificate, "endpoint": c.Endpoint, "nodes": c.Nodes, "version": c.Version}
	}
	for _, tt := range []struct{ text, later, known string }{
		{version + hosts + "addons: [{name: a, content: LATER}]", "x", "access ca endpoint nodes version"},
		{version + hosts + "workers: [{name: a, hosts: [LATER]}]", "c", "access ca endpoint version"},
		{version + "controlPlane: {hosts: [{ssh: a}, LATER]}", "b", "access ca endpoint version"},
		{version + "controlPlane: {hosts: [a, LATER]}", "c", "access ca endpoint version"},
		{version + "controlPlane: {hosts: [LATER]}", "a", "version"},
		{version + "controlPlane: {hosts: LATER}", "[c]", "version"},
		{version + hosts + "endpoint: LATER", "c", "access ca nodes version"},
		{version + hosts + "ssh: {jump: LATER}", "c", "ca endpoint nodes version"},
		{"kubernetes: LATER\n" + hosts, "1.33.0", "access ca endpoint"},
	} {
		second := foretold(strings.ReplaceAll(tt.text, "LATER", tt.later))
		for name, first := range foretold(tt.text) {
			if first.IsUnknown() == strings.Contains(tt.known, name) || !first.IsUnknown() && !first.Equal(second[name]) {
				t.Errorf("%s is %s and then %s for:\n%s", name, first, second[name], tt.text)
			}
		}
	}
}

func TestAccessLeadsToTheControlPlanes(t *testing.T) {
	c := cluster{Spec: specOf(t, "ssh: {user: me}\naddons: [{name: gone, manifest: gone.yaml}]")}
	want, err := secrets{}.loadAccess(c.access([]any{"a", spec.Object{"ssh": "b"}}).ValueString())
	if err != nil || want.SSH.User != "me" || len(want.Nodes()) != 2 {
		t.Errorf("%+v, %v", want, err)
	}
	for text, words := range map[string]string{"prod": "not the attribute", `{"format": 2}`: "newer provider"} {
		if _, err := (secrets{}).loadAccess(text); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestAHandoverIsForOneChangeAndOneUse(t *testing.T) {
	prior := cluster{Spec: specOf(t, "kubernetes: 1.31.4")}
	planned := cluster{Spec: specOf(t, "kubernetes: 1.32.3"), LogFile: types.StringValue(t.TempDir() + "/new/a.log")}
	planned.handOver(prior, []string{"drain"})
	if disruptions, found := planned.takeOver(prior); !found || len(disruptions) != 1 {
		t.Errorf("got %q, %v", disruptions, found)
	}
	if _, found := planned.takeOver(prior); found {
		t.Error("it was used twice")
	}
	planned.handOver(prior, nil)
	prior.AppliedAt = types.StringValue("since")
	if _, found := planned.takeOver(prior); found {
		t.Error("it was used after another apply")
	}
}

func TestEachDisruptionDiffersFromTheLastApplys(t *testing.T) {
	var c cluster
	for _, want := range []string{"drain", "drain, again", "drain"} {
		c.Disruptions = c.afterOwn([]string{"drain"})
		if textsOf(c.Disruptions)[0] != want || c.approved()[0] != "drain" {
			t.Errorf("got %s, which approves %q; want %q", c.Disruptions, c.approved(), want)
		}
	}
}
