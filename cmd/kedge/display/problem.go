package display

import (
	"regexp"
	"slices"
	"strings"

	"kedge/plan"
)

// Errors shows each problem as a summary, a place and a remedy.
func (s Screen) Errors(problems []plan.Problem, verbose bool) error {
	return s.print(s.problems(alarm, "Error: ", problems, verbose))
}

// Problems is Errors for what stops nothing.
func (s Screen) Problems(problems []plan.Problem) error {
	return s.print(s.problems(yellow, "", problems, true))
}

// problems tells once what is the same in several places.
func (s Screen) problems(st style, lead string, problems []plan.Problem, verbose bool) []string {
	var blocks [][]string
	for _, same := range fold(problems, func(p plan.Problem) [3]string { return [3]string{p.Name, p.Cause, p.Remedy} }) {
		summary, detail, _ := strings.Cut(same[0].Cause, "\n")
		lines := s.paragraph(bold, lead, summary)
		lines[0] = s.paint(st, lead) + strings.TrimPrefix(lines[0], lead)
		if places := distinct(same, func(p plan.Problem) string { return p.Where }); len(places) > 0 {
			lines = append(lines, s.paragraph(plain, "  Where:  ", names(places, verbose, oneLine))...)
		}
		if detail != "" { // a command's output, whose own line breaks matter
			for _, line := range splitLines(detail) {
				lines = append(lines, s.paint(faint, "  | ")+line)
			}
		}
		if remedy := same[0].Remedy; remedy != "" {
			lines = append(lines, s.paragraph(plain, "  Remedy: ", remedy)...)
		}
		if flags := distinct(same, allowFlag); len(flags) > 0 { // never wrapped, so that it can be pasted
			lines = append(lines, "  To go ahead anyway, add: "+s.paint(bold, strings.Join(flags, " ")))
		}
		blocks = append(blocks, lines)
	}
	return spaced(blocks...)
}

// distinct gives each value of a field once, and leaves out the empty one.
func distinct(problems []plan.Problem, field func(plan.Problem) string) []string {
	var values []string
	for _, same := range fold(problems, field) {
		values = append(values, field(same[0]))
	}
	return slices.DeleteFunc(values, func(value string) bool { return value == "" })
}

var shellWord = regexp.MustCompile(`^[\w=./:@,+-]+$`)

func allowFlag(p plan.Problem) string {
	switch {
	case p.Allow == "":
		return ""
	case shellWord.MatchString(p.Allow):
		return "--allow " + p.Allow
	default:
		return "--allow '" + strings.ReplaceAll(clean(p.Allow), "'", `'\''`) + "'"
	}
}
