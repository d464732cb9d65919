package inventory

import (
	"fmt"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"kedge/spec"
)

// decode follows a byte order mark, as PowerShell's > writes one.
func decode(data []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data) // what is invalid becomes U+FFFD
	return string(text)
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
