package inventory

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

const unusedOutputsNote = "Outputs that were not carried over"

// fromTerraform reads `terraform output -json`, with or without a name, or the outputs in a state or `terraform show -json`.
func fromTerraform(b *budget, at place, top any) (*source, error) {
	outputs := objectOf(top)
	if outputs["terraform_version"] != nil {
		if outputs = objectOf(outputs["outputs"]); outputs == nil {
			outputs = objectOf(objectOf(objectOf(top)["values"])["outputs"])
		}
	} else if list, ok := top.([]any); ok {
		outputs = map[string]any{"hosts": list}
	}
	if len(outputs) == 0 {
		return nil, at.refuse("there are no Terraform outputs, so there are no hosts", "define outputs with the machines' addresses, and run `terraform apply`")
	}
	sensitive := map[string]bool{}
	for name, content := range outputs {
		if inner, isWrapped := objectOf(content)["value"]; isWrapped {
			outputs[name], sensitive[name] = inner, objectOf(content)["sensitive"] == true
		}
	}
	if hosts := objectOf(outputs["control_plane"]); hosts["ssh_user"] != nil && (hosts["public_address"] != nil || hosts["private_address"] != nil) {
		outputs = map[string]any{"kubeone_hosts": outputs}
	}
	if outputs["kubeone_hosts"] != nil {
		return fromKubeOne(at, outputs)
	}

	t := terraform{budget: b, source: source{kind: "Terraform output"}, at: at, records: map[string]*record{}, logins: map[string]login{}}
	names := slices.Sorted(maps.Keys(outputs))
	for _, name := range names {
		t.isSensitive = sensitive[name]
		if err := t.walk([]string{name}, outputs[name]); err != nil {
			return nil, err
		}
	}
	used := t.addMachines()
	if len(t.machines) == 0 {
		return nil, at.refuse("no output holds a machine's address; the outputs are "+list(names), "add outputs such as control_plane_ips and worker_ips")
	}
	if unused := slices.DeleteFunc(names, func(name string) bool { return used[name] }); len(unused) > 0 {
		t.notes.add(unusedOutputsNote, unused...)
	}
	return &t.source, nil
}

func objectOf(content any) map[string]any {
	object, _ := content.(map[string]any)
	return object
}

func textOf(content any) string {
	if number, ok := content.(float64); ok {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	text, _ := content.(string)
	return strings.TrimSpace(text)
}

// textsOf takes one text for a list of it.
func textsOf(content any) (texts []string) {
	if text := textOf(content); text != "" {
		return []string{text}
	}
	list, _ := content.([]any)
	for _, item := range list {
		texts = append(texts, textOf(item))
	}
	return texts
}
