package spec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// DefaultRepository reports whether leaving the repository out would mean the same.
func (r Repository) DefaultRepository() bool { return r.URL == "" || r.URL == defaultRepositoryURL }

// Format writes a cluster as a file, under a comment. Its paths must be as they are to be written.
func Format(cluster Cluster, comment []string) ([]byte, error) {
	data, err := json.Marshal(cluster)
	if err != nil {
		return nil, err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return nil, err
	}
	restyle(&document, nil)
	var out bytes.Buffer
	for _, line := range comment {
		// What a host has put in a line must not end the comment.
		fmt.Fprintln(&out, strings.TrimSpace("# "+strings.Map(printable, line)))
	}
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(&document); err != nil {
		return nil, err
	}
	err = encoder.Close()
	return out.Bytes(), err
}

// Check gives what Load would find wrong with a cluster file's text.
func Check(text []byte) error {
	_, err := new(reader).read(text)
	return err
}

func printable(r rune) rune {
	if !strconv.IsPrint(r) {
		return ' '
	}
	return r
}

// restyle turns JSON into YAML as people write it, with a short entry of a list on one line.
func restyle(node *yaml.Node, keys []string) {
	inAddon := len(keys) > 0 && keys[0] == "addons" // where {} is a value, and no key is kedge's for sure
	if node.Kind == yaml.ScalarNode {
		if truth := new(bool); node.Tag != "!!str" || (&yaml.Node{Kind: yaml.ScalarNode, Value: node.Value}).Decode(truth) != nil {
			node.Style = 0 // "on" and "no" keep their quotes
		}
		if mode, err := strconv.Atoi(node.Value); err == nil && slices.Equal(keys[max(0, len(keys)-3):], []string{"os", "files", "mode"}) {
			node.Tag, node.Value, node.Style = "!!str", fmt.Sprintf("%04o", mode), yaml.DoubleQuotedStyle
		}
		if nanoseconds, err := strconv.ParseInt(node.Value, 10, 64); err == nil && !inAddon && slices.Equal(keys[max(0, len(keys)-2):], []string{"drain", "timeout"}) {
			node.Tag, node.Value = "!!str", time.Duration(nanoseconds).String()
		}
		return
	}
	node.Style = 0
	for i := len(node.Content) - 1; i > 0 && node.Kind == yaml.MappingNode && !inAddon; i -= 2 {
		if value := node.Content[i]; value.Kind == yaml.MappingNode && len(value.Content) == 0 {
			node.Content = slices.Delete(node.Content, i-1, i+1)
		}
	}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			restyle(child, append(keys, node.Content[i-1].Value))
			continue
		}
		restyle(child, keys)
		if node.Kind == yaml.SequenceNode && len(child.Content) <= 6 && !slices.ContainsFunc(child.Content, func(n *yaml.Node) bool { return n.Kind != yaml.ScalarNode }) && child.Kind == yaml.MappingNode {
			child.Style = yaml.FlowStyle
		}
	}
}

// Takes reports whether a cluster file may give an upstream type's top-level key that value. The type is named as in v1beta1.KubeletConfiguration.
func Takes(upstreamType, key string, value any) bool {
	_, refused := refusedKeys[upstreamType+"."+key]
	choices, narrowed := upstreamChoices[upstreamType+"."+key]
	return !refused && key != "apiVersion" && key != "kind" && (!narrowed || slices.Contains(choices, fmt.Sprint(value)))
}

// TakesKubeletFlag reports whether kubeletArgs may have a flag.
func TakesKubeletFlag(name string) bool {
	_, owned := ownedKubeletFlags[strings.ReplaceAll(name, "_", "-")]
	return !owned
}
