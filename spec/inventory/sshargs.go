package inventory

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

const proxyCommandNote = "A ProxyCommand may hold a password, so it was not copied. Add it to your ssh_config, for"

// sshArguments is a command line of ssh's.
type sshArguments struct {
	// options has the first value of each, by its keyword in lower case. Flags count as their keywords, and -F as "config".
	options  map[string]string
	operands []string
}

func parseSSHArguments(words []string) sshArguments {
	const flagsWithValue = "BbcDEeFIiJLlmOoPpQRSWw"
	keywords := map[byte]string{'F': "config", 'i': "identityfile", 'J': "proxyjump", 'l': "user", 'p': "port", 'W': "forward"}
	args := sshArguments{options: map[string]string{}}
	for i := 0; i < len(words); i++ {
		word := words[i]
		if !strings.HasPrefix(word, "-") {
			args.operands = append(args.operands, word)
			continue
		}
		at := strings.IndexAny(word, flagsWithValue)
		if at < 0 {
			continue
		}
		keyword, value := keywords[word[at]], word[at+1:]
		if value == "" && i+1 < len(words) {
			i++
			value = words[i]
		}
		if match := sshConfigLine.FindStringSubmatch(strings.TrimSpace(value)); word[at] == 'o' && match != nil {
			if keyword, value = strings.ToLower(match[1]), match[2]; keyword != "proxycommand" {
				value = firstArgument(value)
			}
		}
		if keyword != "" {
			args.options[keyword] = cmp.Or(args.options[keyword], value)
		}
	}
	return args
}

// parseSSHCommand reads a whole command, such as `ssh -i key ann@host`.
func parseSSHCommand(command string) (args sshArguments, ok bool) {
	words, closed := splitWords(strings.TrimPrefix(command, "exec "), false)
	if !closed || len(words) == 0 || path.Base(words[0]) != "ssh" {
		return args, false
	}
	args = parseSSHArguments(words[1:])
	return args, len(args.operands) > 0
}

// under fills in what a login leaves open.
func (a sshArguments) under(l login) login {
	l.user, l.key = cmp.Or(l.user, a.options["user"]), cmp.Or(l.key, a.options["identityfile"])
	if port, ok := parsePort(a.options["port"]); ok {
		l.port = cmp.Or(l.port, port)
	}
	return l
}

// jumps reads ProxyJump, or a ProxyCommand that does the same. It reports false for any other command.
func (a sshArguments) jumps() (jumps []login, ok bool) {
	if hops := a.options["proxyjump"]; hops != "" && hops != "none" {
		for hop := range strings.SplitSeq(hops, ",") {
			jumps = append(jumps, parseLogin(hop))
		}
		return jumps, true
	}
	command := a.options["proxycommand"]
	if command == "" || command == "none" {
		return nil, true
	}
	inner, ok := parseSSHCommand(command)
	if !ok {
		return nil, false
	}
	forwards := inner.options["forward"] != "" && len(inner.operands) == 1
	relays := len(inner.operands) > 1 && slices.Contains([]string{"nc", "ncat", "netcat"}, inner.operands[1])
	if jumps, ok = inner.jumps(); !ok || !forwards && !relays {
		return nil, false
	}
	return append(jumps, inner.under(parseLogin(inner.operands[0]))), true
}
