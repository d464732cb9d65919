package inventory

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// TestCorpus compares real inventories with the hosts that the corpus's index gives for them.
func TestCorpus(t *testing.T) {
	const corpus = "../../../shared/corpus"
	index, err := os.ReadFile(filepath.Join(corpus, "SOURCES.tsv"))
	if err != nil {
		t.Skip("there is no corpus")
	}
	for row := range strings.Lines(string(index)) {
		cells := strings.Split(strings.TrimSpace(row), "\t")
		path, expected := cells[0], regexp.MustCompile(` ?\([^)]*\)`).ReplaceAllString(cells[len(cells)-1], "")
		if !regexp.MustCompile(`^(inventory/|terraform/|ssh/(vagrant|lima))`).MatchString(path) {
			continue
		}
		t.Run(path, func(t *testing.T) {
			draft, err := Read(filepath.Join(corpus, path), nil, options())
			if strings.Contains(expected, "no hosts") && err != nil && strings.Contains(err.Error(), "no hosts") {
				return
			} else if err != nil {
				t.Fatal(err)
			}
			all := allOf(t, draft)
			if strings.Contains(all, "REPLACED") {
				t.Errorf("a secret was copied:\n%s", all)
			}
			for _, claim := range claimsOf(path, draft) {
				if !strings.Contains(expected+";", claim) {
					t.Errorf("%q is not in %q", claim, expected)
				}
			}
			if strings.HasPrefix(path, "ssh/") && len(draft.Cluster.Nodes()) != strings.Count(expected, "user=") {
				t.Errorf("got %s, want %s", hostsOf(draft.Cluster), expected)
			}
		})
	}
}

// claimsOf words a draft as the index does.
func claimsOf(path string, draft Draft) (claims []string) {
	c := draft.Cluster
	words := map[bool][]string{}
	for _, node := range c.Nodes() {
		word := node.SSH
		switch {
		case strings.HasPrefix(path, "ssh/"):
			claims = append(claims, word+": ")
		case strings.HasPrefix(path, "inventory/"):
			word = strings.TrimPrefix(node.Name+"="+word, "=")
		}
		words[node.IsControlPlane()] = append(words[node.IsControlPlane()], word)
	}
	switch {
	case strings.HasPrefix(path, "ssh/"):
		return claims
	case strings.HasPrefix(path, "terraform/"):
		claims = []string{"api=" + c.Endpoint + ";", "user " + c.SSH.User + " port 22", c.SSH.Key, "control plane " + shortened(words[true]) + ";"}
		if len(c.Workers) == 0 {
			claims = append(claims, "static workers none")
		}
	default:
		if len(words[false]) == 0 {
			words[false] = []string{"none"}
		}
		claims = []string{"control-plane: " + strings.Join(words[true], ", ") + "; workers: " + strings.Join(words[false], ", ") + ";", c.SSH.User, c.SSH.Key}
	}
	if c.SSH.Jump != nil {
		claims = append(claims, c.SSH.Jump.SSH)
	}
	return slices.DeleteFunc(claims, func(claim string) bool { return claim == "" })
}

// shortened writes 10.0.0.1, 10.0.0.2 as 10.0.0.1, .2.
func shortened(addresses []string) string {
	network := addresses[0][:strings.LastIndex(addresses[0], ".")]
	return strings.ReplaceAll(strings.Join(addresses, ", "), ", "+network+".", ", .")
}
