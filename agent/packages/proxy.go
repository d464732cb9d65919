package packages

import (
	"fmt"
	"io/fs"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"kedge/remote"
	"kedge/spec"
)

// proxyFile sorts after the files that installers and cloud-init write, and so wins.
const proxyFile = "/etc/apt/apt.conf.d/99kedge-proxy"

var plainHost = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

// proxyConfig is apt's configuration for a proxy. apt knows no ranges or
// suffixes, so each of the servers that noProxy covers gets a line of its own.
func proxyConfig(proxy spec.HTTPProxy, servers []string) remote.File {
	var lines []string
	for scheme, through := range proxy.URLs {
		lines = append(lines, fmt.Sprintf("Acquire::%s::Proxy \"%s\";\n", scheme, through.Reveal()))
	}
	for _, server := range servers {
		// apt's syntax has no way to name an IPv6 address.
		if parsed, err := url.Parse(server); err == nil && len(proxy.URLs) > 0 && plainHost.MatchString(parsed.Hostname()) && proxy.Bypasses(parsed) {
			lines = append(lines, fmt.Sprintf("Acquire::%s::Proxy::%s \"DIRECT\";\n", parsed.Scheme, parsed.Hostname()))
		}
	}
	slices.Sort(lines)
	mode := fs.FileMode(0o644)
	if proxy.HasLogin() {
		mode = 0o600
	}
	return remote.File{Path: proxyFile, Data: []byte(strings.Join(slices.Compact(lines), "")), Mode: mode}
}
