package inventory

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

var (
	placeholder   = regexp.MustCompile(`\{\{-?\s*(.*?)\s*-?\}\}`)
	withDefault   = regexp.MustCompile(`^(\w+)\s*\|\s*(?:default|d)\(\s*(?:'([^']*)'|"([^"]*)"|(\d+))\s*\)$`)
	homeLookup    = regexp.MustCompile(`^lookup\(\s*['"](?:ansible\.builtin\.)?env['"]\s*,\s*['"]HOME['"]\s*\)$`)
	otherHostsVar = regexp.MustCompile(`^hostvars(?:\.(\w+)|\[['"]([^'"]+)['"]\]|\[groups(?:\.|\[['"])([\w-]+)(?:['"]\])?\[(\d+)\]\])(?:\.|\[['"])(\w+)(?:['"]\])?$`)
	secretName    = regexp.MustCompile(`(?i)pass(word|wd|phrase)?($|_)|secret|token`)
)

// template fills in the Jinja that merely names another variable. It runs no lookup, and reads no variable that is called a secret.
type template struct {
	*ansible
	steps int
}

// render reports false for a value that only Ansible can work out.
func (a *ansible) render(h *host, v *value) (string, bool) {
	return (&template{ansible: a}).render(h, v)
}

func (t *template) render(h *host, v *value) (text string, ok bool) {
	const mostSteps, longest = 64, 16 << 10
	if t.steps++; v == nil || v.kind != scalar || t.steps > mostSteps || len(v.text) > longest || strings.Contains(v.text, "{%") {
		return "", false
	}
	if !strings.Contains(v.text, "{{") {
		return v.text, true
	}
	ok = true
	text = placeholder.ReplaceAllStringFunc(v.text, func(whole string) (filled string) {
		if ok {
			filled, ok = t.evaluate(h, placeholder.FindStringSubmatch(whole)[1])
		}
		return filled
	})
	return text, ok && len(text) <= longest && !strings.Contains(text, "{{")
}

func (t *template) evaluate(h *host, expression string) (string, bool) {
	if match := withDefault.FindStringSubmatch(expression); match != nil {
		if expression = match[1]; h.get(expression) == nil {
			return match[2] + match[3] + match[4], true
		}
	}
	if match := otherHostsVar.FindStringSubmatch(expression); match != nil {
		h, expression = t.hosts[match[1]+match[2]], match[5]
		if n, err := strconv.Atoi(match[4]); err == nil && t.groups[match[3]] != nil && n < len(t.groups[match[3]].hosts) {
			h = t.groups[match[3]].hosts[n]
		}
	}
	switch {
	case h == nil || secretName.MatchString(expression):
		return "", false
	case homeLookup.MatchString(expression):
		return "~", true
	case expression == "inventory_hostname" || expression == "ansible_host" && h.get(expression) == nil:
		return h.name, true
	case expression == "inventory_hostname_short":
		short, _, _ := strings.Cut(h.name, ".")
		return short, true
	case expression == "inventory_dir" && t.dir != "":
		dir, err := filepath.Abs(t.dir)
		return dir, err == nil
	}
	path := strings.Split(expression, ".")
	_, v := t.lookup(h, path[0])
	for _, key := range path[1:] {
		v = v.child(key)
	}
	return t.render(h, v)
}
