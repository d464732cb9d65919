package inventory

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mitchellh/go-homedir"
)

// fromSSHConfig has the cluster file name the ssh_config, so that printing that again is enough when ports change.
// One that ssh could not read is written anew.
func fromSSHConfig(b *budget, file input) (*source, error) {
	s, at := &source{kind: "ssh_config", ordered: true}, place{file: file.name}
	includes := includer{budget: b, seen: map[string]bool{}}
	hosts, err := includes.hosts(file)
	if err != nil {
		return nil, err
	}
	if len(hosts) == 0 {
		cause := "this ssh_config has no hosts, as no Host line names a single machine"
		if len(includes.missing) > 0 {
			cause += ", and it includes files that do not exist: " + list(includes.missing)
		}
		return nil, at.refuse(cause, "start the machines, and give what `vagrant ssh-config` prints or Lima's own ssh.config")
	}
	if isReadableBySSH(file) {
		if s.sshConfig, err = filepath.Abs(file.name); err != nil {
			return nil, err
		}
	}
	seen := map[string]bool{}
	for _, host := range hosts {
		if seen[host.Alias] {
			s.notes.add("These have several Host blocks, and only the first was read", host.Alias)
			continue
		}
		seen[host.Alias] = true
		// A person's own ssh_config lists more than one cluster's machines.
		s.ordered = s.ordered && (host.Options["loglevel"] != "" || host.Options["userknownhostsfile"] == os.DevNull)
		m := &machine{name: host.Alias, at: at, login: login{address: host.Alias}}
		m.behind = login{address: cmp.Or(strings.ReplaceAll(host.Address, "%h", host.Alias), host.Alias), user: host.User, port: host.Port}
		if !isIP(host.Alias) {
			m.nodeName = host.Alias // a box gives all its machines one hostname
		}
		if s.machines = append(s.machines, m); s.sshConfig != "" {
			continue
		}
		if s.blocks = append(s.blocks, host); host.Options["proxycommand"] != "" {
			s.notes.add(proxyCommandNote, host.Alias)
		}
	}
	return s, nil
}

func isReadableBySSH(file input) bool {
	return file.isRegular && !slices.ContainsFunc(strings.Split(string(file.data), "\n"), func(line string) bool {
		line = strings.Trim(line, " \t\r")
		return strings.ContainsAny(line, "\x00\r") || line != "" && line[0] != '#' && !sshConfigLine.MatchString(line)
	})
}

// includer follows Include, by which Lima's users list their instances.
type includer struct {
	*budget
	seen    map[string]bool
	missing []string
}

func (in *includer) hosts(file input) ([]SSHHost, error) {
	hosts, err := ParseSSHConfig(file.name, file.data)
	if err != nil {
		return nil, err
	}
	for _, pattern := range includePatterns(decode(file.data)) {
		if !isRooted(pattern) {
			pattern = "~/.ssh/" + pattern
		}
		expanded, _ := homedir.Expand(pattern) // one that cannot be read matches nothing
		paths, _ := filepath.Glob(expanded)
		if len(paths) == 0 {
			in.missing = append(in.missing, pattern)
		}
		if err := in.spend(1+len(paths), place{file: file.name}); err != nil {
			return nil, err
		}
		for _, path := range paths {
			if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || in.seen[path] {
				continue
			}
			in.seen[path] = true
			included, err := in.open(path)
			if err != nil {
				return nil, err
			}
			more, err := in.hosts(included)
			if err != nil {
				return nil, err
			}
			hosts = append(hosts, more...)
		}
	}
	return hosts, nil
}

// includePatterns leaves out an Include that holds for some hosts only.
func includePatterns(text string) (patterns []string) {
	isGlobal := true
	for line := range strings.Lines(text) {
		match := sshConfigLine.FindStringSubmatch(strings.TrimSpace(line))
		if match == nil {
			continue
		}
		switch strings.ToLower(match[1]) {
		case "host", "match":
			isGlobal = match[2] == "*" || strings.EqualFold(match[2], "all")
		case "include":
			if words, _ := splitWords(match[2], true); isGlobal {
				patterns = append(patterns, words...)
			}
		}
	}
	return patterns
}
