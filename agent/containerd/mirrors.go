package containerd

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"kedge/spec"
)

// mirrorHeader starts each hosts.toml that kedge may remove again.
const mirrorHeader = "# Written by kedge from the cluster file. Changes here are overwritten."

func hostsFile(dir, registry string) string { return path.Join(dir, registry, "hosts.toml") }

// keptFile is where a hosts.toml of the user's waits while kedge's takes its place.
func keptFile(hostsFile string) string { return hostsFile + ".before-kedge" }

// wantedMirrors leaves out the registries that have none.
func wantedMirrors(registries map[string]spec.Registry) map[string][]string {
	mirrors := map[string][]string{}
	for name, registry := range registries {
		if len(registry.Mirrors) > 0 {
			mirrors[name] = registry.Mirrors
		}
	}
	return mirrors
}

// renderMirrors gives a hosts.toml. containerd tries the mirrors in order, and then the registry itself.
func renderMirrors(mirrors []string) []byte {
	// containerd appends /v2 to a mirror's path, unless told that it is there already, as in Harbor's /v2/PROJECT.
	return renderHosts(mirrorHeader, mirrors, func(path string) bool { return strings.Contains(path, "/v2/") })
}

// movedMirrors gives, by path, the hosts.toml files that say what the inline mirrors say.
func movedMirrors(dir string, cri table) map[string][]byte {
	files := map[string][]byte{}
	inline, _ := lookup(cri, mirrorsKey).(table)
	for registry := range inline {
		endpoints := texts(lookup(inline, key{registry, "endpoint"}))
		if registry == "*" {
			registry = "_default"
		}
		if len(endpoints) > 0 && isRegistryName(registry) {
			// An inline endpoint's path, if it has one, is the API's root.
			files[hostsFile(dir, registry)] = renderHosts("# Moved here from registry.mirrors in containerd's config.", endpoints, func(path string) bool { return path != "" })
		}
	}
	return files
}

func isRegistryName(name string) bool {
	return strings.Trim(name, ".") != "" && !strings.ContainsAny(name, "/\x00\n")
}

func renderHosts(header string, mirrors []string, isAPIRoot func(path string) bool) []byte {
	text := []byte(header + "\n")
	add := func(opening, mirror string) {
		text = fmt.Appendf(text, "\n"+opening+"\n  capabilities = [\"pull\", \"resolve\"]\n", quote(mirror))
		if u, err := url.Parse(mirror); err == nil && isAPIRoot(strings.TrimSuffix(u.Path, "/")) {
			text = append(text, "  override_path = true\n"...)
		}
	}
	mirrors = distinct(mirrors)
	// containerd 1.x cannot parse brackets in a table's name. It tries `server` last, and 1.6 needs [host] beside it.
	if last := len(mirrors) - 1; last >= 0 && isIPv6URL(mirrors[last]) {
		add("server = %s", mirrors[last])
		text, mirrors = append(text, "\n[host]\n"...), mirrors[:last]
	}
	for _, mirror := range mirrors {
		add("[host.%s]", mirror)
	}
	return text
}

func isIPv6URL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && strings.HasPrefix(u.Host, "[")
}

// parseMirrors gives the hosts of a hosts.toml in order, as shownMirrors does. A broken file has none.
func parseMirrors(text []byte) []string {
	file, err := decode(text)
	if err != nil {
		return nil
	}
	var mirrors []string
	for _, s := range statements(text) {
		if len(s.key) >= 2 && s.key[0] == "host" {
			mirrors = append(mirrors, s.key[1])
		}
	}
	if server, _ := file["server"].(string); isIPv6URL(server) {
		mirrors = append(mirrors, server)
	}
	return shownMirrors(mirrors)
}

// shownMirrors gives mirrors as facts and diffs have them: once each, and with no credentials.
func shownMirrors(mirrors []string) []string {
	var shown []string
	for _, mirror := range mirrors {
		if u, err := url.Parse(mirror); err == nil {
			u.User = nil
			mirror = u.String()
		}
		shown = append(shown, strings.TrimSuffix(mirror, "/"))
	}
	return distinct(shown)
}

func distinct(list []string) []string {
	var kept []string
	for _, item := range list {
		if !slices.Contains(kept, item) {
			kept = append(kept, item)
		}
	}
	return kept
}
