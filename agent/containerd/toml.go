package containerd

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// table is a decoded TOML table.
type table = map[string]any

// key is the path to a value.
type key []string

func (k key) with(more ...string) key { return slices.Concat(k, key(more)) }

// within reports whether k is prefix or lies under it.
func (k key) within(prefix key) bool {
	return len(k) >= len(prefix) && slices.Equal(k[:len(prefix)], prefix)
}

// needsQuotes is no regexp, since planning asks it of some hundred keys a node.
func needsQuotes(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
}

// String gives the key as TOML writes it.
func (k key) String() string {
	parts := slices.Clone(k)
	for i, part := range parts {
		if part == "" || strings.ContainsFunc(part, needsQuotes) {
			parts[i] = quote(part)
		}
	}
	return strings.Join(parts, ".")
}

// quote keeps to the escapes of TOML 1.0, which is what containerd 1.x reads.
func quote(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			out.WriteString(`\` + string(r))
		case r < ' ' || r == 0x7f:
			fmt.Fprintf(&out, `\u%04X`, r)
		default:
			out.WriteRune(r)
		}
	}
	return `"` + out.String() + `"`
}

// render gives a value as one line of TOML. Equal values give equal lines.
func render(value any) string {
	var items []string
	switch v := value.(type) {
	case string:
		return quote(v)
	case []any:
		for _, item := range v {
			items = append(items, render(item))
		}
		return "[" + strings.Join(items, ", ") + "]"
	case table:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			items = append(items, key{name}.String()+" = "+render(v[name]))
		}
		return "{" + strings.Join(items, ", ") + "}"
	}
	// What is left is a number, a boolean or a time. Anything else gives no text, which no edit accepts.
	line, _ := toml.Marshal(table{"v": value})
	return strings.TrimSpace(strings.TrimPrefix(string(line), "v = "))
}

func decode(text []byte) (table, error) {
	root := table{}
	err := toml.Unmarshal(text, &root)
	if at := new(toml.DecodeError); errors.As(err, &at) {
		line, _ := at.Position()
		return nil, fmt.Errorf("line %d: %w", line, err)
	}
	return root, err
}

// lookup gives nil if there is no such key.
func lookup(root table, at key) any {
	var value any = root
	for _, name := range at {
		parent, _ := value.(table)
		value = parent[name]
	}
	return value
}

// assign sets a key, making tables as needed, or removes it if value is nil.
func assign(root table, at key, value any) {
	for _, name := range at[:len(at)-1] {
		child, ok := root[name].(table)
		if !ok {
			if value == nil {
				return
			}
			child = table{}
			root[name] = child
		}
		root = child
	}
	if value == nil {
		delete(root, at[len(at)-1])
	} else {
		root[at[len(at)-1]] = value
	}
}

// walk visits, in order, every value that is not a table.
func walk(root table, at key, visit func(key, any)) {
	for _, name := range slices.Sorted(maps.Keys(root)) {
		if child, ok := root[name].(table); ok {
			walk(child, at.with(name), visit)
		} else {
			visit(at.with(name), root[name])
		}
	}
}

// leaves gives a table's meaning as text. Empty tables have none.
func leaves(root table) map[string]string {
	found := map[string]string{}
	walk(root, nil, func(at key, value any) { found[at.String()] = render(value) })
	return found
}

// edit sets a key in a TOML text, or removes it if value is nil, and leaves the other lines
// as they are. It fails rather than return a text in which anything else means something new.
func edit(text []byte, at key, value any) ([]byte, error) {
	root, err := decode(text)
	if err != nil {
		return nil, err
	}
	if old := lookup(root, at); old == nil && value == nil || old != nil && value != nil && render(old) == render(value) {
		return text, nil
	}
	assign(root, at, value)
	edited := rewrite(text, root, at, value)
	if result, err := decode(edited); err != nil || !maps.Equal(leaves(result), leaves(root)) {
		return nil, fmt.Errorf("%s cannot be set without changing other keys", at)
	}
	return edited, nil
}

// rewrite makes the text say what root, already changed, says of the key.
func rewrite(text []byte, root table, at key, value any) []byte {
	lines := statements(text)
	for _, s := range lines {
		// The key has a line already, or lies in an inline table that has.
		if s.isPair() && at.within(s.key) && (value != nil || len(s.key) < len(at)) {
			return splice(text, s.valueStart, s.valueEnd, render(lookup(root, s.key)))
		}
	}
	for _, s := range slices.Backward(lines) {
		if s.key.within(at) {
			text = splice(text, s.start, s.end, "")
		}
	}
	if value == nil {
		return text
	}
	return insert(text, at, render(value))
}

// insert adds a key after the last line that defines its table, or under a new header.
func insert(text []byte, at key, value string) []byte {
	if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		text = splice(text, len(text), len(text), "\n")
	}
	parent := at[:len(at)-1]
	for _, s := range slices.Backward(statements(text)) {
		if parent.within(s.section) && (len(s.section) == len(parent) || s.isPair() && s.key.within(parent)) {
			line := text[s.start:s.end]
			indent := string(line[:len(line)-len(bytes.TrimLeft(line, " \t"))])
			if !s.isPair() {
				indent += "  "
			}
			return splice(text, s.end, s.end, indent+at[len(s.section):].String()+" = "+value+"\n")
		}
	}
	line := at[len(parent):].String() + " = " + value + "\n"
	if len(parent) == 0 {
		return splice(text, 0, 0, line)
	}
	return splice(text, len(text), len(text), "\n["+parent.String()+"]\n  "+line)
}

func splice(text []byte, start, end int, with string) []byte {
	return slices.Concat(text[:start], []byte(with), text[end:])
}

// statement is a table's header, or a key with its value.
type statement struct {
	key, section         key // both from the root; for a header they are the same
	start, end           int // of its whole lines
	valueStart, valueEnd int
}

func (s statement) isPair() bool { return len(s.key) > len(s.section) }

// statements takes a text that is known to decode.
func statements(text []byte) []statement {
	var (
		found   []statement
		section key
		parser  unstable.Parser
	)
	for parser.Reset(text); parser.NextExpression(); {
		node := parser.Expression()
		var (
			names key
			last  unstable.Range
		)
		for parts := node.Key(); parts.Next(); {
			names, last = append(names, string(parts.Node().Data)), parts.Node().Raw
		}
		s := statement{start: bytes.LastIndexByte(text[:last.Offset], '\n') + 1, end: int(last.Offset + last.Length)}
		if node.Kind == unstable.KeyValue {
			s.key = section.with(names...)
			s.valueStart = len(text) - len(bytes.TrimLeft(text[s.end:], " \t="))
			s.valueEnd = int(node.Raw.Offset + node.Raw.Length)
			s.end = s.valueEnd
		} else {
			s.key, section = names, names
		}
		s.section = section
		_, rest, _ := bytes.Cut(text[s.end:], []byte("\n"))
		s.end = len(text) - len(rest)
		found = append(found, s)
	}
	return found
}
