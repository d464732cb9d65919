package spec

import (
	"fmt"
	"regexp"
)

type kind int

const (
	absent kind = iota // left out, or null
	scalar
	list
	mapping
)

// value is a place in the file and what stands there, with aliases and merge keys expanded.
type value struct {
	kind     kind
	text     string // a scalar as it was written
	isText   bool   // YAML takes the scalar for a string, not a number or a boolean
	isBare   bool   // it has no quotes and no tag
	isNumber bool   // another program has read it as a number, and how it was written is lost
	children []*value
	byName   map[string]*value

	parent *value
	name   string // its key, in a mapping
	index  int    // its position, in a list
	line   int

	// faulty says that a finding covers this value and all in it, so that one mistake gives one message.
	faulty bool
}

// at walks down by keys. A key that is not there gives an absent value, on its parent's line.
// A scalar is the short form of a mapping, and stands for each of its keys.
func (v *value) at(names ...string) *value {
	for _, name := range names {
		if v.kind == scalar {
			break
		}
		if v.byName[name] == nil {
			v.remember(&value{parent: v, name: name, line: v.line})
		}
		v = v.byName[name]
	}
	return v
}

func (v *value) remember(child *value) {
	if v.byName == nil {
		v.byName = map[string]*value{}
	}
	v.byName[child.name] = child
}

// item is a list's entry.
func (v *value) item(i int) *value { return v.children[i] }

// isGiven reports whether the user wrote the value, or tried to.
func (v *value) isGiven() bool { return v.kind != absent || v.faulty }

// excuse keeps a key that is misspelt from being reported as missing too.
func (v *value) excuse() { v.faulty = v.faulty || v.kind == absent }

// isSound reports whether no finding covers the value.
func (v *value) isSound() bool {
	for ; v != nil; v = v.parent {
		if v.faulty {
			return false
		}
	}
	return true
}

var plainKey = regexp.MustCompile(`^[A-Za-z0-9_-]{1,120}$`)

// field is the path from the top of the file.
func (v *value) field() string {
	switch {
	case v.parent == nil:
		return ""
	case v.parent.kind == list:
		return fmt.Sprintf("%s[%d]", v.parent.field(), v.index)
	case !plainKey.MatchString(v.name):
		return fmt.Sprintf("%s[%s]", v.parent.field(), quote(v.name))
	case v.parent.parent == nil:
		return v.name
	}
	return v.parent.field() + "." + v.name
}
