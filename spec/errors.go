package spec

import (
	"fmt"
	"slices"
	"strings"
)

// Error is one finding in a cluster file.
type Error struct {
	File   string `json:"file"`
	Line   int    `json:"line,omitempty"`  // 0 when the finding is about the whole file
	Field  string `json:"field,omitempty"` // such as workers[0].labels["example.com/zone"]
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
}

func (e Error) Error() string {
	where := e.File
	if e.Line > 0 {
		where += fmt.Sprintf(":%d", e.Line)
	}
	if e.Field != "" {
		where += ": " + e.Field
	}
	return fmt.Sprintf("%s: %s; %s", where, e.Cause, e.Remedy)
}

// Errors is all that is wrong with a cluster file, in the order of its lines.
type Errors []Error

func (es Errors) Error() string {
	lines := make([]string, len(es))
	for i, e := range es {
		lines[i] = e.Error()
	}
	return strings.Join(lines, "\n")
}

// quote shows the user's text in a message, on one line and not too long.
func quote(text string) string {
	const most = 120
	if len(text) > most {
		return fmt.Sprintf("%.*q...", most, text)
	}
	return fmt.Sprintf("%q", text)
}

// oneOf lists choices as a sentence does: a, b or c.
func oneOf(choices []string) string {
	choices = slices.DeleteFunc(slices.Clone(choices), func(choice string) bool { return choice == "" })
	last := len(choices) - 1
	if last < 1 {
		return strings.Join(choices, "")
	}
	return strings.Join(choices[:last], ", ") + " or " + choices[last]
}
