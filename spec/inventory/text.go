package inventory

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"kedge/spec"
)

// decode follows a byte order mark, as PowerShell's > writes one, and ends every line with \n.
func decode(data []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data) // what is invalid becomes U+FFFD
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
}

// place is where something was read. Its line is 0 if that is not known.
type place struct {
	file string
	line int
}

func (p place) String() string {
	if p.line == 0 {
		return p.file
	}
	return fmt.Sprintf("%s:%d", p.file, p.line)
}

func (p place) refuse(cause, remedy string) error {
	return spec.Errors{{File: p.file, Line: p.line, Cause: cause, Remedy: remedy}}
}

func parsePort(text string) (port int, ok bool) {
	port, err := strconv.Atoi(text)
	return port, err == nil && port >= 1 && port <= 65535
}

// splitWords splits a line as Python's shlex does, which Ansible uses for hosts and for ssh's arguments.
// With comments, a # outside quotes ends the line even inside a word.
func splitWords(line string, comments bool) (words []string, closed bool) {
	var word strings.Builder
	var quote byte
	inWord := false
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case quote != 0 && c == quote:
			quote = 0
		case c == '\\' && quote != '\'':
			if i++; i == len(line) {
				return nil, false
			}
			if quote != 0 && line[i] != quote && line[i] != c {
				word.WriteByte(c)
			}
			word.WriteByte(line[i])
			inWord = true
		case quote != 0:
			word.WriteByte(c)
		case c == '"' || c == '\'':
			quote, inWord = c, true
		case c == '#' && comments:
			i = len(line)
		case c != ' ' && c != '\t' && c != '\n':
			word.WriteByte(c)
			inWord = true
		case inWord:
			words, inWord = append(words, word.String()), false
			word.Reset()
		}
	}
	if inWord {
		words = append(words, word.String())
	}
	return words, quote == 0
}
