package packages

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"kedge/spec"
)

const (
	mainSources = "/etc/apt/sources.list"
	sourceParts = "/etc/apt/sources.list.d"
	// apt passes over a name that ends in .bak without a warning.
	backupSuffix = ".before-kedge.bak"
)

// entry is an enabled source: a line of a .list file, or a stanza of a .sources file.
type entry struct {
	first, last  int // its lines
	uris, suites []string
}

// isSourceFile reports whether apt reads the file as a list of sources.
func isSourceFile(file string) bool {
	return file == mainSources || path.Dir(file) == sourceParts && (path.Ext(file) == ".list" || path.Ext(file) == ".sources")
}

var oneLineEntry = regexp.MustCompile(`^\s*deb(?:-src)?\s+(?:\[[^\]]*\]\s*)?([^\s#]+)\s+([^\s#]+)`)

func entriesOf(file, text string) (entries []entry) {
	lines := strings.Split(text, "\n")
	if path.Ext(file) == ".sources" {
		return stanzas(lines)
	}
	for i, line := range lines {
		if match := oneLineEntry.FindStringSubmatch(line); match != nil {
			entries = append(entries, entry{i, i, match[1:2], match[2:3]})
		}
	}
	return entries
}

func stanzas(lines []string) (entries []entry) {
	fields, name, first := map[string][]string{}, "", 0
	for i, line := range append(lines, "") {
		switch {
		case strings.HasPrefix(line, "#"):
		case strings.TrimSpace(line) == "":
			disabled := slices.Contains([]string{"no", "false", "off", "disable", "without", "0"}, strings.ToLower(strings.Join(fields["enabled"], "")))
			if len(fields["uris"]) > 0 && len(fields["suites"]) > 0 && !disabled {
				entries = append(entries, entry{first, i - 1, fields["uris"], fields["suites"]})
			}
			fields, first = map[string][]string{}, i+1
		default:
			if line[0] != ' ' && line[0] != '\t' {
				name, line, _ = strings.Cut(line, ":")
				name = strings.ToLower(name)
			}
			fields[name] = append(fields[name], strings.Fields(line)...)
		}
	}
	return entries
}

// place is a URL without its scheme, login or slashes at the end, none of which makes it another repository.
func place(uri string) string {
	parsed, err := url.Parse(uri)
	if err != nil {
		return uri
	}
	return parsed.Host + strings.TrimSuffix(path.Clean("/"+parsed.Path), "/")
}

var anyMinor = regexp.MustCompile(`1\.[0-9]+`)

// isStray reports whether an entry breaks apt or offers Kubernetes beside kedge's entry: one for the legacy
// repository, which is gone, or for any minor of the cluster's, which apt rejects if its key has another path.
func (e entry) isStray(file string, repository spec.Repository) bool {
	for _, uri := range e.uris {
		for _, suite := range e.suites {
			at := place(uri + "/" + suite)
			legacy := suite == "kubernetes-xenial" && place(uri) != ""
			ours := strings.HasSuffix(suite, "/") && slices.ContainsFunc(append(anyMinor.FindAllString(at, -1), ""), func(minor string) bool {
				return at == place(repository.URLFor(spec.VersionOf(minor)))
			})
			if !legacy && (!ours || file == sourceList) {
				return false
			}
		}
	}
	return true
}

// withoutStrays comments out a file's stray entries, and lists them without their logins.
func withoutStrays(file, text string, repository spec.Repository) (edited string, strays []string) {
	lines := strings.Split(text, "\n")
	for _, e := range entriesOf(file, text) {
		if !e.isStray(file, repository) {
			continue
		}
		strays = append(strays, place(e.uris[0])+" "+e.suites[0])
		for i := e.first; i <= e.last; i++ {
			lines[i] = "# " + lines[i]
		}
	}
	return strings.Join(lines, "\n"), strays
}

// serversOf gives the web servers that a file's entries name, each as scheme://host.
func serversOf(file, text string) (servers []string) {
	for _, e := range entriesOf(file, text) {
		for _, uri := range e.uris {
			if parsed, err := url.Parse(uri); err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") {
				servers = append(servers, parsed.Scheme+"://"+parsed.Host)
			}
		}
	}
	return servers
}
