package containerd

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"kedge/plan"
	"kedge/remote"
	"kedge/spec"
)

// Any user can read a unit's Environment, so the variables are in a file of their own.
const (
	proxyFile   = "/etc/containerd/kedge-proxy.env"
	proxyDropIn = "/etc/systemd/system/containerd.service.d/kedge-proxy.conf"
	dropInText  = "[Service]\nEnvironmentFile=" + proxyFile + "\n"

	nodesComment = "# The nodes: "
	// mostNodes keeps NO_PROXY well under the kernel's limit on one variable.
	mostNodes = 1000
)

// Proxy is the cluster's proxy, and what of the cluster is reached without it.
type Proxy struct {
	spec.HTTPProxy
	Endpoint, Domain string
	Ranges           []netip.Prefix
	Nodes            []netip.Addr
}

// ProxyFacts has the nodes apart from the rest, since a change of them alone restarts nothing.
type ProxyFacts struct {
	Variables plan.Sealed `json:"variables,omitzero"`
	Nodes     string      `json:"nodes,omitempty"`
	DropIn    string      `json:"dropIn,omitempty"`
}

// files is empty where there is no proxy.
func (p Proxy) files() plan.Write {
	if len(p.URLs) == 0 {
		return nil
	}
	direct := []string{"localhost", "127.0.0.1", "::1", (&url.URL{Host: p.Endpoint}).Hostname(), ".svc", "." + p.Domain}
	for _, prefix := range p.Ranges {
		direct = append(direct, prefix.String())
	}
	direct = slices.DeleteFunc(distinct(append(direct, p.NoProxy...)), func(entry string) bool { return strings.Trim(entry, ".") == "" })
	var nodes strings.Builder
	for _, address := range p.Nodes[:min(len(p.Nodes), mostNodes)] {
		nodes.WriteString("," + address.String())
	}
	var text string
	set := func(name, value string) {
		text += strings.ToUpper(name) + "=" + value + "\n" + name + "=" + value + "\n"
	}
	for _, scheme := range sortedKeys(p.URLs) {
		set(scheme+"_proxy", p.URLs[scheme].Reveal())
	}
	set("no_proxy", strings.Join(direct, ",")+nodes.String())
	return plan.Write{
		{Path: proxyFile, Data: []byte(text + nodesComment + nodes.String() + "\n"), Mode: 0o600},
		{Path: proxyDropIn, Data: []byte(dropInText), Mode: 0o644},
	}
}

func proxyFactsOf(files ...remote.File) (facts ProxyFacts) {
	for _, file := range files {
		switch file.Path {
		case proxyDropIn:
			facts.DropIn = string(file.Data)
		case proxyFile:
			variables, nodes, _ := strings.Cut(string(file.Data), nodesComment)
			facts.Variables, facts.Nodes = plan.Seal(strings.ReplaceAll(variables, nodes, "\n")), strings.TrimSpace(nodes)
			if nodes == "" {
				facts.Variables = plan.Seal(variables)
			}
		}
	}
	return facts
}

// diff leaves out the nodes.
func (f ProxyFacts) diff(after ProxyFacts) string {
	return f.Variables.Diff(proxyFile, after.Variables) + plan.Diff(proxyDropIn, f.DropIn, after.DropIn)
}
