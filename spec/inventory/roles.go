package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// cast is which machines are the nodes.
type cast struct {
	controlPlanes []*machine
	// workers may have control planes too.
	workers []*machine
	// workerGroups are the groups that the workers were taken from.
	workerGroups []string
}

// casting chooses the nodes: by the user's word, the format's definition, the names of groups, or those of machines.
type casting struct {
	*source
	at       place
	meanings map[string]meaning // of the groups that have machines
}

const rolesRemedy = "name the groups or machines with --control-plane and --worker"

func (s *source) cast(at place, opts Options) (cast, error) {
	c := casting{s, at, map[string]meaning{}}
	for _, m := range s.machines {
		for _, group := range m.groups {
			if _, known := c.meanings[group]; !known {
				c.meanings[group] = meaningOf(group)
			}
		}
	}
	for _, name := range slices.Concat(opts.ControlPlanes, opts.Workers) {
		if len(c.named([]string{name})) == 0 {
			return cast{}, at.refuse(fmt.Sprintf("there is no machine %q, and no such group with a host; %s", name, c.choices()), rolesRemedy)
		}
	}
	controlPlanes, qualifier, err := c.chooseControlPlanes(opts.ControlPlanes, c.named(opts.Workers))
	if err != nil {
		return cast{}, err
	}
	for _, m := range controlPlanes {
		m.isControlPlane = true
	}
	chosen := cast{controlPlanes: controlPlanes}
	if len(opts.Workers) > 0 {
		chosen.workers, chosen.workerGroups = c.named(opts.Workers), opts.Workers
	} else {
		chosen.workers, chosen.workerGroups = c.chooseWorkers(controlPlanes, qualifier)
	}
	return chosen, nil
}

func (c casting) chooseControlPlanes(asked []string, workers []*machine) (chosen []*machine, qualifier string, err error) {
	if len(asked) > 0 {
		return c.named(asked), c.meanings[asked[0]].qualifier, nil
	}
	if chosen = c.members(c.controlPlanes); len(chosen) > 0 {
		return chosen, "", nil
	}
	groups := c.groupsWith(controlPlaneRole)
	if len(groups) == 0 && len(c.groupsWith(workerRole)) > 0 {
		groups = c.groupsWith(serverRole)
	}
	if plain := c.qualifiedBy(groups, ""); len(plain) > 0 {
		groups = plain
	}
	if sure := slices.DeleteFunc(slices.Clone(groups), ansibleController.MatchString); len(sure) > 0 {
		groups = sure
	}
	if len(groups) > 0 {
		if qualifier = c.meanings[groups[0]].qualifier; len(c.qualifiedBy(groups, qualifier)) < len(groups) {
			return nil, "", c.at.refuse("these groups may be the control planes of different clusters: "+list(groups), rolesRemedy)
		}
		c.notes.add("The control planes are those of", groups...)
		return c.members(groups), qualifier, nil
	}

	if chosen = c.called(controlPlaneRole); len(chosen) == 0 && len(c.called(workerRole)) > 0 {
		chosen = c.called(serverRole)
	}
	if len(chosen) > 0 {
		c.notes.add("Taken for control planes by their names; --control-plane chooses others", namesOf(chosen)...)
		return chosen, "", nil
	}
	isWorker := setOf(workers)
	candidates := slices.DeleteFunc(slices.Concat(c.called(noRole, nodeRole, serverRole), c.called(workerRole)), func(m *machine) bool { return isWorker[m] })
	if len(c.machines) == 1 && len(c.meanings) == 0 && len(c.controlPlanes) == 0 {
		return c.machines, "", nil
	}
	if c.ordered && len(candidates) > 0 {
		c.notes.add("No name tells which is a control plane, so the first is taken; --control-plane chooses others", candidates[0].String())
		return candidates[:1], "", nil
	}
	return nil, "", c.at.refuse("no host is marked as a control plane, as by a group kube_control_plane or masters; "+c.choices(), rolesRemedy)
}

func (c casting) chooseWorkers(controlPlanes []*machine, qualifier string) (chosen []*machine, groups []string) {
	if len(c.members(c.controlPlanes)) > 0 && len(c.workers) > 0 {
		return c.members(c.workers), c.workers
	}
	ours := func(r role) []string {
		return slices.Compact(slices.Concat(c.qualifiedBy(c.groupsWith(r), ""), c.qualifiedBy(c.groupsWith(r), qualifier)))
	}
	groups = ours(workerRole)
	hasWorkers := len(groups) > 0
	for _, group := range ours(nodeRole) {
		// Beside workers, nodes that include a control plane are all the machines.
		if !hasWorkers || !slices.ContainsFunc(controlPlanes, func(m *machine) bool { return slices.Contains(m.groups, group) }) {
			groups = append(groups, group)
		}
	}
	if len(groups) > 0 {
		c.notes.add("The workers are those of", groups...)
		return c.members(groups), groups
	}

	chosen = c.called(workerRole, nodeRole)
	if c.ordered && len(c.called(workerRole)) == 0 {
		chosen = c.called(noRole, nodeRole, serverRole)
	}
	// A machine in a group such as jenkins_agents belongs to something else, whatever it is called.
	chosen = slices.DeleteFunc(chosen, func(m *machine) bool {
		return m.isControlPlane || slices.ContainsFunc(m.groups, func(group string) bool {
			means := c.meanings[group]
			return means.role >= otherRole || means.role != noRole && means.qualifier != qualifier
		})
	})
	if len(chosen) > 0 {
		c.notes.add("Taken for workers; --worker chooses others", namesOf(chosen)...)
	}
	return chosen, nil
}

func (c casting) groupsWith(r role) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.meanings)), func(group string) bool { return c.meanings[group].role != r })
}

func (c casting) qualifiedBy(groups []string, qualifier string) []string {
	return slices.DeleteFunc(slices.Clone(groups), func(group string) bool { return c.meanings[group].qualifier != qualifier })
}

func (s *source) where(is func(*machine) bool) []*machine {
	return slices.DeleteFunc(slices.Clone(s.machines), func(m *machine) bool { return !is(m) })
}

func (s *source) members(groups []string) []*machine {
	wanted := setOf(groups)
	return s.where(func(m *machine) bool {
		return slices.ContainsFunc(m.groups, func(group string) bool { return wanted[group] })
	})
}

// named takes the user's words for groups, machines or addresses.
func (s *source) named(names []string) []*machine {
	members := setOf(s.members(names))
	return s.where(func(m *machine) bool {
		return members[m] || slices.Contains(names, m.String()) || slices.Contains(names, m.address)
	})
}

// called gives the machines whose own names suggest one of the roles.
func (s *source) called(roles ...role) []*machine {
	return s.where(func(m *machine) bool {
		host, _, _ := strings.Cut(m.name, ".")
		return slices.Contains(roles, meaningOf(host).role)
	})
}

func (c casting) choices() string {
	machines := "the machines are " + list(namesOf(c.machines))
	if len(c.meanings) == 0 {
		return machines
	}
	return "the groups with hosts are " + list(slices.Sorted(maps.Keys(c.meanings))) + ", and " + machines
}

// groupOf names a worker's group in the cluster file after the most specific group of workers that it is in.
func (c cast) groupOf(m *machine) string {
	for _, group := range slices.Backward(m.groups) {
		if slices.Contains(c.workerGroups, group) {
			// Of an output's name, such as worker1_public_ip, only what the machines are.
			if words := wordsOf(group); slices.ContainsFunc(words, isFieldWord) {
				group = strings.Join(slices.DeleteFunc(words, func(word string) bool {
					return isFieldWord(word) || fillerWord.MatchString(word) || unicode.IsDigit(rune(word[0]))
				}), "-")
			}
			return cmp.Or(asLabel(group), "general")
		}
	}
	return "general"
}

func namesOf(machines []*machine) []string {
	names := make([]string, len(machines))
	for i, m := range machines {
		names[i] = m.String()
	}
	return names
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}
