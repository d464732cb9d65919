package remote

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const defaultConnectTimeout = 10 * time.Second

// settings are what ssh_config says of one destination, by lower-case keyword,
// as `ssh -G` prints them.
type settings map[string][]string

// readSettings asks OpenSSH, the only judge of its own configuration language.
func readSettings(ctx context.Context, config string, d destination) (settings, error) {
	args := []string{"-G"}
	for _, option := range [][]string{{"-F", config}, {"-l", d.user}, {"-p", d.port}} {
		if option[1] != "" {
			args = append(args, option...)
		}
	}
	args = append(args, "--", d.host)

	output, complaint, err := runSSH(ctx, args)
	if err != nil && strings.Contains(complaint, "usekeychain") {
		// A file from macOS. This is not passed at first, as it would replace the user's own IgnoreUnknown.
		output, complaint, err = runSSH(ctx, append([]string{"-o", "IgnoreUnknown=UseKeychain"}, args...))
	}
	switch {
	case errors.Is(err, exec.ErrNotFound) && config == "":
		output = defaultSettings(d)
	case errors.Is(err, exec.ErrNotFound):
		return nil, &Error{"ssh-config", "reading " + config + " needs the ssh program", "install the OpenSSH client"}
	case err != nil:
		cause := fmt.Sprintf("ssh cannot read its configuration for %s: %s", d.host, cmp.Or(complaint, err.Error()))
		return nil, &Error{"ssh-config", cause, "mend the file until `ssh -G " + d.host + "` works"}
	}

	s := settings{"originalhost": {d.host}}
	for line := range strings.Lines(output) {
		keyword, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), " ")
		s[keyword] = append(s[keyword], value)
	}
	return s, nil
}

func runSSH(ctx context.Context, args []string) (output, complaint string, err error) {
	var stderr bytes.Buffer
	ssh := exec.CommandContext(ctx, "ssh", args...)
	ssh.Stderr = &stderr
	stdout, err := ssh.Output()
	return string(stdout), ending(stderr.Bytes()), err
}

func defaultSettings(d destination) string {
	return strings.Join([]string{
		"user " + cmp.Or(d.user, localUser().Username),
		"hostname " + strings.ToLower(d.host),
		"port " + cmp.Or(d.port, "22"),
		"identityfile ~/.ssh/id_rsa",
		"identityfile ~/.ssh/id_ecdsa",
		"identityfile ~/.ssh/id_ed25519",
		"userknownhostsfile ~/.ssh/known_hosts",
		"globalknownhostsfile /etc/ssh/ssh_known_hosts",
	}, "\n")
}

// localUser prefers the password database to the environment, as ssh does.
func localUser() *user.User {
	if u, err := user.Current(); err == nil {
		return u
	}
	return &user.User{Username: os.Getenv("USER"), HomeDir: os.Getenv("HOME")}
}

func (s settings) get(keyword string) string {
	if len(s[keyword]) == 0 {
		return ""
	}
	return s[keyword][0]
}

func (s settings) isOn(keyword string) bool {
	return s.get(keyword) == "yes" || s.get(keyword) == "true"
}

func (s settings) address() string { return net.JoinHostPort(s.get("hostname"), s.get("port")) }

func (s settings) network() string {
	switch s.get("addressfamily") {
	case "inet":
		return "tcp4"
	case "inet6":
		return "tcp6"
	}
	return "tcp"
}

func (s settings) connectTimeout() time.Duration {
	if seconds, _ := strconv.Atoi(s.get("connecttimeout")); seconds > 0 {
		return time.Duration(seconds) * time.Second
	}
	return defaultConnectTimeout
}

func (s settings) agentSocket() string {
	switch agent := cmp.Or(s.get("identityagent"), "SSH_AUTH_SOCK"); {
	case agent == "none":
		return ""
	case agent == "SSH_AUTH_SOCK" || agent[0] == '$' && !strings.Contains(agent, "{"):
		return os.Getenv(strings.TrimPrefix(agent, "$"))
	default:
		return s.expandPath(agent)
	}
}

// files returns the paths of a keyword that is repeated.
func (s settings) files(keyword string) []string {
	var paths []string
	for _, path := range s[keyword] {
		if path != "none" {
			paths = append(paths, s.expandPath(path))
		}
	}
	return paths
}

// fileList returns the paths of a keyword that has several on one line. ssh
// prints them unquoted, so a word that cannot start a path continues the last.
func (s settings) fileList(keyword string) []string {
	var paths []string
	for word := range strings.FieldsSeq(s.get(keyword)) {
		switch {
		case len(paths) > 0 && !strings.ContainsAny(word[:1], "/~."):
			paths[len(paths)-1] += " " + word
		case word != "none":
			paths = append(paths, expandHome(word))
		}
	}
	return paths
}

var variablePattern = regexp.MustCompile(`\$\{\w+\}`)

func (s settings) expandPath(path string) string {
	return variablePattern.ReplaceAllStringFunc(expandHome(s.expand(path)), func(variable string) string {
		return os.Getenv(strings.Trim(variable, "${}"))
	})
}

func expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return localUser().HomeDir + "/" + rest
	}
	return path
}

// expand replaces the tokens of ssh_config(5), which `ssh -G` leaves in some values.
func (s settings) expand(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	me := localUser()
	machine, _ := os.Hostname()
	shortMachine, _, _ := strings.Cut(machine, ".")
	hash := sha1.Sum([]byte(machine + s.get("hostname") + s.get("port") + s.get("user")))
	return strings.NewReplacer(
		"%%", "%", "%C", hex.EncodeToString(hash[:]),
		"%h", s.get("hostname"), "%p", s.get("port"), "%r", s.get("user"), "%j", s.get("proxyjump"),
		"%n", s.get("originalhost"), "%k", cmp.Or(s.get("hostkeyalias"), s.get("originalhost")),
		"%d", me.HomeDir, "%i", me.Uid, "%u", me.Username, "%l", machine, "%L", shortMachine,
	).Replace(text)
}
