package spec

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"unicode/utf8"
)

// Login is what a server is told when it asks who is pulling.
type Login struct {
	Username string
	Password Secret
}

// Logins gives each registry's login to it and to its mirrors, by the host that is dialled.
// A mirror that is listed as a registry, with a login, keeps that one.
func Logins(registries map[string]Registry) map[string]Login {
	logins := map[string]Login{}
	for _, own := range []bool{false, true} {
		for _, name := range slices.Sorted(maps.Keys(registries)) {
			registry := registries[name]
			hosts := registry.mirrorHosts()
			if own {
				hosts = hostsOfRegistry(name)
			}
			for _, host := range hosts {
				if registry.Username != "" {
					logins[host] = Login{registry.Username, registry.Password}
				}
			}
		}
	}
	return logins
}

func hostsOfRegistry(name string) []string {
	switch name {
	case "_default":
		return nil
	case "docker.io":
		return []string{"registry-1.docker.io"}
	}
	return []string{name}
}

func (r Registry) mirrorHosts() (hosts []string) {
	for _, mirror := range r.Mirrors {
		if parsed, err := url.Parse(mirror); err == nil {
			hosts = append(hosts, parsed.Host)
		}
	}
	return hosts
}

var registryName = nameRule{"registry's host", "registry.k8s.io or registry.example.com:5000",
	regexp.MustCompile(`^(_default|([a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])(:[0-9]{1,5})?)$`)}

func (r *reader) registries(v *value, registries map[string]Registry) {
	for _, at := range v.children {
		registry := registries[at.name]
		r.name(at, at.name, registryName)
		for i, mirror := range registry.Mirrors {
			r.webURL(at.at("mirrors").item(i), mirror, "https", "http")
		}
		if r.login(at, registry.Username, &registry.Password); registry.Username != "" {
			registries[at.name] = registry
		}
		if !utf8.ValidString(registry.Password.Reveal()) {
			r.refuse(at.at("password"), "the password is not UTF-8, which containerd's config must be", "choose another")
		}
	}
	if len(r.unknown) > 0 { // a login may be among them
		return
	}
	logins := Logins(registries)
	for _, at := range v.children {
		registry := registries[at.name]
		for _, host := range registry.mirrorHosts() {
			sent := logins[host]
			if registry.Username != "" && registries[host].Username == "" && (sent.Username != registry.Username || sent.Password.Reveal() != registry.Password.Reveal()) {
				r.refuse(at.at("username"), "another registry gives the mirror "+host+" a different login, and containerd keeps one for each host",
					"list "+host+" under registries, with its own login")
			}
		}
	}
}
