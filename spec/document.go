package spec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parse returns the file's one document, or nil if there is no going on.
func (r *reader) parse(data []byte) *value {
	documents, err := documentsOf(data)
	switch {
	case err != nil:
		line, cause := splitYAMLError(err)
		r.refuse(&value{line: line}, "this is not valid YAML: "+cause, SyntaxRemedy(data, line))
		return nil
	case len(documents) == 0:
		r.refuse(&value{}, "the file is empty", "`kedge init` prints one to start from")
		return nil
	case len(documents) > 1:
		r.refuse(&value{line: documents[1].Line}, "a second YAML document starts here",
			"keep one; kubeadm's documents go under kubeadm.cluster, kubeadm.kubeProxy and kubelet")
		return nil
	}
	e := expander{reader: r}
	top := &value{line: documents[0].Line}
	e.expand(top, documents[0], 0)
	if e.stopped {
		return nil
	}
	return top
}

// documentsOf leaves out the empty documents that a stray --- makes.
func documentsOf(data []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if top := document.Content[0]; top.ShortTag() != "!!null" {
			documents = append(documents, top)
		}
	}
}

var yamlErrorPrefix = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?`)

func splitYAMLError(err error) (line int, cause string) {
	match := yamlErrorPrefix.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(match[1]) // 0 where the parser names no line
	return line, strings.TrimPrefix(err.Error(), match[0])
}

// SyntaxRemedy names what copying and pasting leaves on or beside the line that the parser names.
func SyntaxRemedy(data []byte, line int) string {
	lines := strings.SplitN(string(data), "\n", line+2)
	near := "\n" + strings.Join(lines[min(max(line-2, 0), len(lines)):min(line+1, len(lines))], "\n")
	switch {
	case strings.Contains(near, "\n```"):
		return "remove the Markdown fence, ```"
	case strings.Contains(near, "\u00a0"):
		return "replace the no-break spaces (U+00A0) with plain ones"
	case strings.Contains(near, "\t"):
		return "indent with spaces, not tabs"
	}
	return "check the indentation around here, quote text that holds `: ` or starts with a sign, and save as UTF-8"
}

// expander turns YAML's graph into a tree of values, within the limits.
type expander struct {
	*reader
	values, bytes int
	stopped       bool
}

var standardTags = []string{"!!map", "!!seq", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!merge"}

func (e *expander) expand(v *value, node *yaml.Node, depth int) {
	node = followAlias(node)
	if !e.admit(v, node, depth) {
		return
	}
	switch tag := node.ShortTag(); {
	case !slices.Contains(standardTags, tag):
		e.refuse(v, "the YAML tag "+quote(tag)+" is not supported", "write the value itself, in quotes if it starts with !")
	case node.Kind == yaml.MappingNode:
		v.kind = mapping
		e.addKeys(v, node, depth)
	case node.Kind == yaml.SequenceNode:
		v.kind = list
		for i, item := range node.Content {
			child := &value{parent: v, index: i, line: item.Line}
			v.children = append(v.children, child)
			e.expand(child, item, depth+1)
		}
	case tag == "!!null":
		v.text = node.Value
	default:
		v.kind, v.text, v.isText = scalar, node.Value, !slices.Contains([]string{"!!int", "!!float", "!!bool"}, tag)
		v.isBare = node.Style == 0
	}
}

// addKeys gives v those keys of a mapping that it lacks: the mapping's own, then the ones that it merges.
func (e *expander) addKeys(v *value, node *yaml.Node, depth int) {
	lines := map[string]int{}
	var merged []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		key, content := followAlias(pair[0]), pair[1]
		child := &value{parent: v, name: key.Value, line: pair[0].Line}
		if !e.admit(child, key, depth) {
			return
		}
		first, repeated := lines[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode:
			e.refuse(v, "a key here is a list or a mapping", "fill in any {{ template }}, and quote text that starts with { or [")
		case repeated:
			e.refuse(child, fmt.Sprintf("the key is already given on line %d", first), "keep one of the two")
		case key.ShortTag() == "!!merge":
			merged = []*yaml.Node{content}
			if sources := followAlias(content); sources.Kind == yaml.SequenceNode {
				merged = sources.Content
			}
		case v.byName[key.Value] == nil:
			v.children = append(v.children, child)
			v.remember(child)
			e.expand(child, content, depth+1)
		}
		lines[key.Value] = child.line
	}
	for _, source := range merged {
		switch content := followAlias(source); {
		case !e.admit(v, content, depth+1):
			return
		case content.Kind == yaml.MappingNode:
			e.addKeys(v, content, depth+1)
		default:
			e.refuse(&value{parent: v, name: "<<", line: source.Line}, "only mappings can be merged", "name the anchor of a mapping, as in <<: *defaults")
		}
	}
}

// admit counts a node against the limits, and reports whether to go on.
func (e *expander) admit(v *value, node *yaml.Node, depth int) bool {
	e.values++
	e.bytes += len(node.Value)
	switch {
	case e.stopped:
	case depth > maxDepth:
		e.stop(v, fmt.Sprintf("values are nested more than %d deep", maxDepth), "flatten them, and look for an alias inside its own anchor")
	case e.values > maxValues || e.bytes > maxExpandedMiB<<20:
		e.stop(v, fmt.Sprintf("with its aliases expanded, the file has more than %d keys and values or %d MiB of text", maxValues, maxExpandedMiB),
			"put shared settings at the top of the file or in a group")
	}
	return !e.stopped
}

func (e *expander) stop(v *value, cause, remedy string) {
	e.stopped = true
	e.refuse(&value{line: v.line}, cause, remedy)
}

func followAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
