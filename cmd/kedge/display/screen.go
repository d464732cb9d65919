// Package display shows plans, runs and problems to a person.
//
// All text that it is given may have come from a host, so none reaches the
// screen without passing through clean.
package display

import (
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// Screen is somewhere to write, and what it can show.
type Screen struct {
	out    io.Writer
	colour bool
	// size is nil unless out is a terminal that can move its cursor.
	size func() (columns, rows int)
}

// NewScreen finds out what out can show.
func NewScreen(out io.Writer) Screen {
	if !IsTerminal(out) || os.Getenv("TERM") == "dumb" {
		return Screen{out: out}
	}
	return Screen{out: out, colour: os.Getenv("NO_COLOR") == "", size: func() (int, int) {
		columns, rows, err := term.GetSize(int(out.(*os.File).Fd()))
		if err != nil || columns == 0 || rows == 0 { // a serial console has no size
			return 80, 24
		}
		return columns, rows
	}}
}

// IsTerminal reports whether a reader or writer is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Say writes a sentence.
func (s Screen) Say(text string) error { return s.print(s.paragraph(plain, "", text)) }

// Ask writes a question and leaves the cursor after it.
func (s Screen) Ask(question string) error {
	_, err := io.WriteString(s.out, strings.Join(s.paragraph(bold, "", question), "\n")+" ")
	return err
}

func (s Screen) print(lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	_, err := io.WriteString(s.out, strings.Join(lines, "\n")+"\n")
	return err
}

// style is an SGR parameter.
type style string

const (
	plain  style = ""
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
	alarm  style = "1;31"
)

func (s Screen) paint(st style, text string) string {
	if !s.colour || st == plain || text == "" {
		return text
	}
	return "\x1b[" + string(st) + "m" + text + "\x1b[0m"
}

// span is text in one style.
type span struct {
	style style
	text  string
}

// row puts spans on one line, cut to the terminal's width.
func (s Screen) row(spans ...span) string {
	var line strings.Builder
	room := s.columns()
	for _, part := range spans {
		whole := oneLine(part.text)
		text := truncate(whole, room)
		line.WriteString(s.paint(part.style, text))
		if text != whole {
			break
		}
		room -= width(text)
	}
	return line.String()
}

// paragraph wraps text after a lead, such as "Note: ", and indents the rest to match.
func (s Screen) paragraph(st style, lead, text string) []string {
	var lines []string
	indent := strings.Repeat(" ", width(lead))
	for _, given := range splitLines(text) {
		for _, line := range wrap(given, max(s.columns()-len(indent), 20)) {
			lines = append(lines, strings.TrimRight(lead+s.paint(st, line), " "))
			lead = indent
		}
	}
	return lines
}

// columns leaves out a terminal's last, where some wrap early. A pipe's lines stay whole, for grep.
func (s Screen) columns() int {
	if s.size == nil {
		return 1 << 30
	}
	columns, _ := s.size()
	return columns - 1
}
