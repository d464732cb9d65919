package inventory

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"kedge/spec"
)

type kind int

const (
	null kind = iota
	scalar
	sequence
	mapping
	encrypted
)

// value is YAML as Ansible loads it. Scalars stay as written, so that 1.30 is not 1.3.
type value struct {
	at       place
	kind     kind
	key      string // in its parent, if that is a mapping
	text     string
	children []*value
}

// child is nil if there is none, as it is for a nil value.
func (v *value) child(key string) *value {
	if v != nil {
		for _, child := range v.children {
			if child.key == key {
				return child
			}
		}
	}
	return nil
}

func (v *value) variables() variables {
	vars := make(variables, len(v.children))
	for _, child := range v.children {
		vars[child.key] = child
	}
	return vars
}

// yamlError leaves out the name of an unknown anchor, which is a password if that starts with *.
var yamlError = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?(unknown anchor|.*)`)

func (b *budget) parseValue(file, text string) (*value, error) {
	top := &value{at: place{file: file}}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return top, nil
		case err != nil:
			match := yamlError.FindStringSubmatch(err.Error())
			line, _ := strconv.Atoi(match[1]) // 0 where the parser names no line
			return nil, place{file, line}.refuse("this is not valid YAML: "+match[2], spec.SyntaxRemedy([]byte(text), line))
		case document.Content[0].ShortTag() == "!!null":
		case top.kind != null:
			return nil, place{file, document.Line}.refuse("a second YAML document starts here", "keep one, as Ansible wants")
		default:
			if top, err = b.expand(file, document.Content[0], 0); err != nil {
				return nil, err
			}
		}
	}
}

func (b *budget) expand(file string, node *yaml.Node, depth int) (*value, error) {
	v := &value{at: place{file, node.Line}}
	if depth > 3*maxDepth { // a group takes two levels, and its variables some more
		return nil, v.at.refuse(fmt.Sprintf("values are nested more than %d deep", 3*maxDepth), "look for an alias inside its own anchor")
	}
	if err := b.spend(1, v.at); err != nil {
		return nil, err
	}
	switch {
	case node.Kind == yaml.AliasNode:
		return b.expand(file, node.Alias, depth+1)
	case node.Tag == "!vault":
		v.kind = encrypted
	case node.Kind == yaml.MappingNode:
		return b.expandMapping(v, node, depth)
	case node.Kind == yaml.SequenceNode:
		v.kind = sequence
		for _, item := range node.Content {
			child, err := b.expand(file, item, depth+1)
			if err != nil {
				return nil, err
			}
			v.children = append(v.children, child)
		}
	case node.ShortTag() != "!!null":
		v.kind, v.text = scalar, node.Value
	}
	return v, nil
}

// expandMapping lets the last of a repeated key count, as Ansible does.
func (b *budget) expandMapping(v *value, node *yaml.Node, depth int) (*value, error) {
	var merged, own []*value
	for pair := range slices.Chunk(node.Content, 2) {
		child, err := b.expand(v.at.file, pair[1], depth+1)
		if err != nil {
			return nil, err
		}
		switch child.key, child.at.line = pair[0].Value, pair[0].Line; {
		case pair[0].Kind != yaml.ScalarNode:
			return nil, child.at.refuse("a key here is a list or a mapping", "put quotes around text that starts with {{ or [")
		case pair[0].ShortTag() != "!!merge":
			own = append(own, child)
		case child.kind == sequence:
			for _, source := range slices.Backward(child.children) {
				merged = append(merged, source.children...)
			}
		default:
			merged = append(merged, child.children...)
		}
	}
	v.kind = mapping
	places := map[string]int{}
	for _, child := range append(merged, own...) {
		if i, repeated := places[child.key]; repeated {
			v.children[i] = child
		} else {
			places[child.key], v.children = len(v.children), append(v.children, child)
		}
	}
	// These are how ansible-inventory prints !unsafe and !vault.
	if text := v.child("__ansible_unsafe"); text != nil {
		return text, nil
	}
	if v.child("__ansible_vault") != nil {
		return &value{at: v.at, kind: encrypted}, nil
	}
	return v, nil
}
