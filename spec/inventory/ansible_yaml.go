package inventory

import (
	"fmt"
	"strings"
)

// isAnsibleJSON tells an inventory, or what `ansible-inventory --list` prints, from Terraform's outputs.
func isAnsibleJSON(top map[string]any) bool {
	for name, content := range top {
		if group, _ := content.(map[string]any); name == "_meta" || group["hosts"] != nil || group["children"] != nil {
			return true
		}
	}
	return false
}

// parseYAML follows Ansible's yaml plugin. It also takes the lists and _meta of `ansible-inventory --list`.
func (a *ansible) parseYAML(file, text string) error {
	top, err := a.parseValue(file, text)
	switch {
	case err != nil || top.kind == null:
		return err
	case top.kind != mapping:
		return top.at.refuse("this is not an inventory, whose top is a mapping of groups", "give the file that you pass to Ansible with -i")
	case top.child("plugin") != nil && top.child("plugin").kind == scalar:
		return top.at.refuse("this configures an inventory plugin, and kedge runs none", listRemedy)
	}
	for _, content := range top.children {
		if content.key != "_meta" {
			if err := a.parseGroup(a.group(content.key, content.at), content); err != nil {
				return err
			}
		}
	}
	if hostVars := top.child("_meta").child("hostvars"); hostVars != nil {
		for _, vars := range hostVars.children {
			if h := a.hosts[vars.key]; h != nil {
				h.vars = append(h.vars, vars.variables())
			}
		}
	}
	return nil
}

func (a *ansible) parseGroup(g *group, content *value) error {
	if content.kind != mapping && content.kind != null {
		return content.at.refuse(g.name+" is not a group: it has no hosts, children or vars under it", "check the indentation, and that this is an Ansible inventory")
	}
	for _, part := range content.children {
		if part.key != "hosts" && part.key != "children" && part.key != "vars" {
			return part.at.refuse(fmt.Sprintf("the group %s has the key %.60q, which Ansible would pass over", g.name, part.key), "put it under hosts, children or vars; check its indentation and case")
		}
		entries, err := entriesOf(part)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			switch {
			case part.key == "vars":
				g.vars[entry.key] = entry
			case part.key == "children":
				child := a.group(entry.key, entry.at)
				child.parents = append(child.parents, g)
				err = a.parseGroup(child, entry)
			case entry.kind != mapping && (entry.kind == sequence || entry.text != ""):
				err = entry.at.refuse(fmt.Sprintf("the host %.60q has a value, where its variables should be", entry.key), "indent variables under their host, as key: value")
			default:
				err = a.addHosts(g, entry.key, entry.variables(), entry.at)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// entriesOf takes one name, or a list of names, for a mapping of them to nothing.
func entriesOf(part *value) ([]*value, error) {
	names := part.children
	switch part.kind {
	case mapping, null:
		return part.children, nil
	case scalar:
		names = []*value{part}
	}
	var entries []*value
	for _, name := range names {
		if name.kind != scalar || part.key == "vars" || name.text == "" || strings.Contains(name.text, " ") {
			return nil, name.at.refuse(part.key+" is not a mapping", "write each entry as NAME: on a line of its own, with no - before it")
		}
		entries = append(entries, &value{at: name.at, key: name.text})
	}
	return entries, nil
}
