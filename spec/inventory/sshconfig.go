package inventory

import (
	"cmp"
	"regexp"
	"strings"
)

// SSHHost is one Host block of an ssh_config.
type SSHHost struct {
	Alias, Address, User string
	Port                 int // 0 if the block names none
	Keys                 []string
	// Options has the first value of each other keyword, by the keyword in lower case.
	Options map[string]string
}

var sshConfigLine = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9]*)(?:\s*=\s*|\s+)(\S.*)$`)

// ParseSSHConfig reads what `vagrant ssh-config` prints, or Lima's ssh.config: a Host block for each machine.
// It passes over patterns, Match blocks and Vagrant's notices. Errors call the text by name.
func ParseSSHConfig(name string, data []byte) ([]SSHHost, error) {
	var hosts []SSHHost
	inBlock := false
	for i, line := range strings.Split(decode(data), "\n") {
		match := sshConfigLine.FindStringSubmatch(strings.TrimSpace(line))
		if match == nil {
			continue
		}
		switch keyword, value := strings.ToLower(match[1]), match[2]; {
		case keyword == "host" || keyword == "match":
			alias := firstArgument(value)
			if inBlock = keyword == "host" && alias != "" && !strings.ContainsAny(alias, "*?!"); inBlock {
				hosts = append(hosts, SSHHost{Alias: alias, Options: map[string]string{}})
			}
		case inBlock:
			if err := hosts[len(hosts)-1].set(keyword, value, place{name, i + 1}); err != nil {
				return nil, err
			}
		}
	}
	return hosts, nil
}

// set keeps the first value of a keyword, as ssh does.
func (h *SSHHost) set(keyword, value string, at place) error {
	if keyword != "proxycommand" {
		value = firstArgument(value)
	}
	switch keyword {
	case "hostname":
		h.Address = cmp.Or(h.Address, value)
	case "user":
		h.User = cmp.Or(h.User, value)
	case "identityfile":
		h.Keys = append(h.Keys, value)
	case "port":
		port, ok := parsePort(value)
		if !ok {
			return at.refuse("the port of "+h.Alias+" is not a number from 1 to 65535", "mend the line")
		}
		h.Port = cmp.Or(h.Port, port)
	default:
		h.Options[keyword] = cmp.Or(h.Options[keyword], value)
	}
	return nil
}

func firstArgument(value string) string {
	if quote := value[:1]; quote == `"` || quote == "'" {
		argument, _, _ := strings.Cut(value[1:], quote)
		return argument
	}
	if end := strings.IndexAny(value, " \t"); end >= 0 {
		return value[:end]
	}
	return value
}
