package inventory

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

var (
	iniSection = regexp.MustCompile(`^\[([^:\]\s]+)(?::(\w+))?\]\s*(?:[#;].*)?$`)
	iniChild   = regexp.MustCompile(`^([^:\]\s#]+)\s*(?:[#;].*)?$`)
	// unfilled is what a template has, and no inventory outside its values.
	unfilled = regexp.MustCompile(`^(\S*(\$\{|\{\{)|%\{|\{%)`)
)

// parseINI follows Ansible's ini plugin. Its errors never show the line, which may hold a password.
func (a *ansible) parseINI(file, text string) error {
	type mention struct {
		*group
		at place
	}
	var mentions []mention
	declared := map[*group]bool{}
	for _, g := range a.groups {
		declared[g] = true
	}
	current, section, at := a.groups["ungrouped"], "hosts", place{file: file}
	for line := range strings.Lines(text) {
		at.line++
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' || line[0] == ';' {
			continue
		}
		err := a.spend(1, at)
		switch header := iniSection.FindStringSubmatch(line); {
		case err != nil:
		case unfilled.MatchString(line) && section != "vars":
			err = at.refuse("this is a template that has not been filled in", "give the file that is made from it")
		case header != nil:
			current, section = a.group(header[1], at), cmp.Or(header[2], "hosts")
			switch section {
			case "hosts", "children":
				declared[current] = true
			case "vars":
				mentions = append(mentions, mention{current, at})
			default:
				err = at.refuse(fmt.Sprintf("the section [%s:%s] is of no known type", current.name, section), "write [GROUP], [GROUP:children] or [GROUP:vars], in lower case after the colon")
			}
		case line[0] == '[' && line[len(line)-1] == ']':
			err = at.refuse("this is not a section's header", "write [GROUP], [GROUP:children] or [GROUP:vars], with no spaces")
		case section == "hosts":
			err = a.parseHostLine(current, line, at)
		case section == "vars":
			name, text, found := strings.Cut(line, "=")
			if name = strings.TrimSpace(name); !found || strings.ContainsAny(name, " \t:") {
				return at.refuse("expected key=value under ["+current.name+":vars]", "write one variable a line, with = after its name")
			}
			current.vars[name] = a.literal(strings.TrimSpace(text), at)
		default:
			match := iniChild.FindStringSubmatch(line)
			if match == nil {
				return at.refuse("expected a group's name under ["+current.name+":children]", "list hosts under ["+current.name+"] instead")
			}
			child := a.group(match[1], at)
			child.parents, mentions = append(child.parents, current), append(mentions, mention{child, at})
		}
		if err != nil {
			return err
		}
	}
	for _, m := range mentions {
		if !declared[m.group] {
			return m.at.refuse("the group "+m.name+" has no section of its own", "add ["+m.name+"], or mend the name")
		}
	}
	return nil
}

func (a *ansible) parseHostLine(to *group, line string, at place) error {
	const remedy = "write HOST key=value, with no space around = and quotes around a value that has spaces"
	words, closed := splitWords(line, true)
	switch {
	case strings.Contains(strings.Join(words, ""), "\u00a0"):
		return at.refuse("the line has a no-break space (U+00A0)", "replace it with a plain one")
	case !closed:
		return at.refuse("a quote is not closed", remedy)
	case len(words) == 0 || words[0] == "" || strings.Contains(words[0], "="):
		return at.refuse("expected a host's name first", "put a group's variables under ["+to.name+":vars]")
	case strings.HasSuffix(words[0], ":") && !isIP(words[0]):
		return at.refuse("a host's name ends in a colon, as in YAML", "write the whole file either as INI or as YAML")
	}
	vars := variables{}
	for i, word := range words[1:] {
		if strings.HasPrefix(word, ";") {
			break
		}
		name, text, found := strings.Cut(word, "=")
		if !found || name == "" {
			return at.refuse(fmt.Sprintf("this is not an Ansible inventory, or word %d of the line is not key=value", i+2), remedy)
		}
		vars[name] = a.literal(text, at)
	}
	return cmp.Or(a.spend(len(vars), at), a.addHosts(to, words[0], vars, at))
}

var (
	pythonString    = regexp.MustCompile(`^(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)')\s*(?:[#;].*)?$`)
	trailingComment = regexp.MustCompile(`\s+[#;].*$`)
)

// literal reads a value as Python would, or else as text. Unlike Ansible, it never keeps a comment as part of the text.
func (a *ansible) literal(text string, at place) *value {
	if match := pythonString.FindStringSubmatch(text); match != nil {
		return &value{at: at, kind: scalar, text: strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\'`, `'`, `\n`, "\n", `\t`, "\t").Replace(match[1] + match[2])}
	}
	if text = trailingComment.ReplaceAllString(text, ""); text == "None" {
		return &value{at: at}
	}
	if (strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{")) && strings.ContainsAny(text, `"'`) && !strings.HasPrefix(text, "{{") {
		if v, err := a.parseValue(at.file, text); err == nil { // Python's lists and dictionaries are YAML's too
			v.at = at
			return v
		}
	}
	return &value{at: at, kind: scalar, text: text}
}
