package inventory

import (
	"fmt"
	"strings"
)

// notes says each thing once, followed by all that it is true of.
type notes struct {
	texts    []string
	subjects map[string][]string
	seen     map[[2]string]bool
}

func (n *notes) add(text string, subjects ...string) {
	if n.subjects == nil {
		n.subjects, n.seen = map[string][]string{}, map[[2]string]bool{}
	}
	if _, said := n.subjects[text]; !said {
		n.texts, n.subjects[text] = append(n.texts, text), nil
	}
	for _, subject := range subjects {
		if pair := [2]string{text, subject}; !n.seen[pair] {
			n.seen[pair], n.subjects[text] = true, append(n.subjects[text], subject)
		}
	}
}

func (n *notes) lines() []string {
	var lines []string
	for _, text := range n.texts {
		if subjects := n.subjects[text]; len(subjects) > 0 {
			text += ": " + list(subjects)
		}
		lines = append(lines, text+".")
	}
	return lines
}

func list(names []string) string {
	const most = 30
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
