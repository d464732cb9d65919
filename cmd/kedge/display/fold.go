package display

import (
	"fmt"
	"strings"
)

const namesShown = 6

// fold groups the items that share a key, in the order in which each key first appears.
func fold[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	places := map[K]int{}
	for _, item := range items {
		k := key(item)
		place, seen := places[k]
		if !seen {
			place, places[k] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[place] = append(groups[place], item)
	}
	return groups
}

// names lists the items by name: all of them, or else the first few and a count.
func names[T any](items []T, all bool, name func(T) string) string {
	rest := ""
	if !all && len(items) > namesShown {
		rest = fmt.Sprintf(" and %d more", len(items)-namesShown/2)
		items = items[:namesShown/2]
	}
	list := make([]string, len(items))
	for i, item := range items {
		list[i] = oneLine(name(item))
	}
	return strings.Join(list, ", ") + rest
}
