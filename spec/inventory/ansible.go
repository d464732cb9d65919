package inventory

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// ansible is an inventory's graph of groups and hosts.
type ansible struct {
	*budget
	source
	dir    string // of group_vars and host_vars; empty if the inventory is no file
	groups map[string]*group
	hosts  map[string]*host
	order  []*host
	// used has the variables that were carried over, or that a note explains.
	used map[string]bool
}

type variables map[string]*value

type group struct {
	name           string
	at             place
	parents        []*group
	hosts          []*host
	vars, fileVars variables
	depth          int // of the longest path from all; 0 until it is known
}

type host struct {
	machine
	parents []*group
	// vars has a layer for each time that the host is listed. After resolve it has all layers, the weakest first.
	vars []variables
}

const listRemedy = "let Ansible read it: `ansible-inventory -i PATH --list | kedge init --from -`"

func newAnsible(b *budget, dir string) *ansible {
	a := &ansible{budget: b, dir: dir, groups: map[string]*group{}, hosts: map[string]*host{}, used: map[string]bool{}}
	a.kind, a.sharesRoles, a.describe = "Ansible inventory", true, a.describeNodes
	a.group("all", place{})
	a.group("ungrouped", place{})
	return a
}

func fromAnsibleFile(b *budget, file input) (*source, error) {
	a := newAnsible(b, "")
	if file.isRegular {
		a.dir = filepath.Dir(file.name)
	}
	if err := a.parse(file); err != nil {
		return nil, err
	}
	return a.resolve()
}

var notAnInventory = regexp.MustCompile(`^\.|^(group_vars|host_vars|vars_plugins)$|(~|\.(pyc|pyo|swp|bak|rpm|md|txt|rst|orig|cfg|retry))$`)

// fromAnsibleFolder reads the folder's files in order, as one inventory.
func fromAnsibleFolder(b *budget, dir string) (*source, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, unreadable(dir, err)
	}
	a := newAnsible(b, dir)
	for _, entry := range entries {
		if notAnInventory.MatchString(entry.Name()) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			a.notes.add("Not read, as they are not files", path)
			continue
		}
		file, err := b.open(path)
		if err == nil {
			err = a.parse(file)
		}
		if err != nil {
			return nil, err
		}
	}
	return a.resolve()
}

var yamlStart = regexp.MustCompile(`^(---|%YAML|- |\{[^{%]|\{$|("[^"]*"|'[^']*'|[^\s\[=]+) *:(\s|$))`)

func (a *ansible) parse(file input) error {
	text, at := decode(file.data), place{file: file.name}
	switch {
	case isVault(text):
		return at.refuse("the inventory is encrypted with Ansible Vault", listRemedy)
	case strings.HasPrefix(text, "#!"):
		return at.refuse("this is a program, and kedge runs none", listRemedy)
	case yamlStart.MatchString(strings.TrimSpace(firstLine.FindString(text))):
		return a.parseYAML(file.name, text)
	}
	return a.parseINI(file.name, text)
}

func isVault(text string) bool { return strings.HasPrefix(text, "$ANSIBLE_VAULT") }

func (a *ansible) group(name string, at place) *group {
	if a.groups[name] == nil {
		a.groups[name] = &group{name: name, at: at, vars: variables{}}
	}
	return a.groups[name]
}

// addHosts adds the hosts of a pattern, such as web[1:3]:2222, to a group.
func (a *ansible) addHosts(to *group, pattern string, vars variables, at place) error {
	names, port, err := expandPattern(pattern, at)
	if err != nil {
		return err
	}
	for _, name := range names {
		h := a.hosts[name]
		if h == nil {
			if len(a.order) == maxHosts {
				return tooManyHosts(at)
			}
			h = &host{machine: machine{name: name, at: at}}
			a.hosts[name], a.order = h, append(a.order, h)
			if port != "" { // Ansible takes it only where it first meets the host
				h.vars = []variables{{"ansible_port": {at: at, kind: scalar, text: port}}}
			}
		}
		h.parents, to.hosts = append(h.parents, to), append(to.hosts, h)
		if len(vars) > 0 {
			h.vars = append(h.vars, vars)
		}
	}
	return a.spend(len(names), at)
}

// resolve works out each host's groups and variables, by Ansible's default precedence.
func (a *ansible) resolve() (*source, error) {
	all := a.groups["all"]
	hostFiles, err := a.readVariableFiles()
	if err != nil {
		return nil, err
	}
	for _, h := range a.order {
		groups, err := a.ancestors(h)
		if err != nil {
			return nil, err
		}
		inline, files := []variables{all.vars}, []variables{all.fileVars}
		for _, g := range groups {
			inline, files = append(inline, g.vars), append(files, g.fileVars)
			if g.name != "ungrouped" {
				h.groups = append(h.groups, g.name)
			}
		}
		h.vars = slices.DeleteFunc(slices.Concat(inline, files, h.vars, []variables{hostFiles[h.name]}), func(layer variables) bool { return len(layer) == 0 })

		if len(h.groups) == 0 {
			if role := a.text(h, "kubernetes_role", "k8s_role", "node_role", "role"); meaningOf(role).role != noRole {
				h.groups = []string{role}
			}
		}

		if _, address := a.lookup(h, addressVariables...); address == nil && a.groups[h.name] != nil && len(a.groups[h.name].hosts) > 0 && !slices.Contains(h.groups, h.name) {
			a.notes.add("Left out, as they are groups that are listed as hosts, in a section that may lack :children", fmt.Sprintf("%s (%s)", h.name, h.at))
			continue
		}
		a.machines = append(a.machines, &h.machine)
	}
	a.findKubespray()
	return &a.source, nil
}

// ancestors gives all of a host's groups but "all", the weakest first.
func (a *ansible) ancestors(h *host) ([]*group, error) {
	var found []*group
	seen := map[*group]bool{a.groups["all"]: true, a.groups["ungrouped"]: true}
	for queue := slices.Clone(h.parents); len(queue) > 0; queue = queue[1:] {
		if g := queue[0]; !seen[g] {
			if err := cmp.Or(a.spend(1+len(g.parents), g.at), g.measure(0)); err != nil {
				return nil, err
			}
			seen[g], found, queue = true, append(found, g), append(queue, g.parents...)
		}
	}
	if len(found) == 0 {
		return []*group{a.groups["ungrouped"]}, nil
	}
	slices.SortFunc(found, func(g, h *group) int {
		return cmp.Or(cmp.Compare(g.depth, h.depth), cmp.Compare(g.priority(), h.priority()), cmp.Compare(g.name, h.name))
	})
	return found, nil
}

func (g *group) measure(below int) error {
	if g.depth > 0 || g.name == "all" {
		return nil
	}
	if below > maxDepth {
		return g.at.refuse(fmt.Sprintf("the group %s is among its own children, or groups are nested more than %d deep", g.name, maxDepth), "take it out of one list of children")
	}
	depth := 1
	for _, parent := range g.parents {
		if err := parent.measure(below + 1); err != nil {
			return err
		}
		depth = max(depth, parent.depth+1)
	}
	g.depth = depth
	return nil
}

func (g *group) priority() int {
	if v := g.vars["ansible_group_priority"]; v != nil {
		if priority, err := strconv.Atoi(v.text); err == nil {
			return priority
		}
	}
	return 1
}

// lookup gives the first of the variables that is set for a host.
func (a *ansible) lookup(h *host, names ...string) (name string, v *value) {
	for _, name := range names {
		a.used[name] = true
	}
	for _, name := range names {
		if v := h.get(name); v != nil && v.kind != null {
			return name, v
		}
	}
	return "", nil
}

func (h *host) get(name string) *value {
	for _, layer := range slices.Backward(h.vars) {
		if v, set := layer[name]; set {
			return v
		}
	}
	return nil
}
