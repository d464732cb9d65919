package inventory

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"kedge/spec"
)

// access is how the cluster file reaches its hosts.
type access struct {
	ssh          spec.SSH
	destinations map[*machine]string
	files        map[string][]byte
}

// access puts under `ssh` what all nodes share. A cluster file has one key and one bastion, so those that differ go into an ssh_config.
func (s *source) access(nodes []*machine, at place, opts Options) (access, error) {
	a := access{ssh: s.settings.SSH, destinations: map[*machine]string{}}
	first := nodes[0]
	all := func(is func(*machine) bool) bool {
		return !slices.ContainsFunc(nodes, func(m *machine) bool { return !is(m) })
	}
	if all(func(m *machine) bool { return m.user == first.user }) {
		a.ssh.User = first.user
	}
	if all(func(m *machine) bool { return m.key == first.key }) {
		a.ssh.Key = first.key
	}
	if len(first.jumps) == 1 && all(func(m *machine) bool { return slices.Equal(m.jumps, first.jumps) }) {
		jump := withoutDefaultPort(first.jumps[0])
		if a.ssh.Jump = (&spec.Jump{SSH: jump.destination(), HostKey: jump.hostKey}); jump.key != a.ssh.Key {
			a.ssh.Jump.Key = jump.key
		}
	}

	sharers := map[string]int{}
	for _, m := range nodes {
		sharers[m.address]++
	}
	blocks, keyed := s.blocks, map[login]bool{}
	for _, m := range nodes {
		to, block := withoutDefaultPort(m.login), SSHHost{Alias: m.address, Options: map[string]string{}}
		if a.ssh.User != "" {
			to.user = ""
		}
		if m.key != a.ssh.Key {
			block.Keys = []string{m.key}
		}
		for _, jump := range m.jumps {
			if a.ssh.Jump != nil {
				break
			}
			block.Options["proxyjump"] = strings.TrimPrefix(block.Options["proxyjump"]+","+withoutDefaultPort(jump).destination(), ",")
			if jump.key != "" && !keyed[jump] {
				keyed[jump], blocks = true, append(blocks, SSHHost{Alias: jump.address, Keys: []string{jump.key}})
			}
			if jump.hostKey != "" {
				s.notes.add("These bastions' host keys were not carried over, and belong in known_hosts", jump.address)
			}
		}
		if len(block.Keys)+len(block.Options) > 0 {
			if sharers[m.address] > 1 && m.nodeName != "" { // a Host block cannot tell ports apart
				block.Alias, block.Address, to.address, m.behind = m.nodeName, m.address, m.nodeName, m.login
			}
			blocks = append(blocks, block)
		}
		if m.behind.address != "" {
			s.notes.add("The file in ssh.config says how to log in", to.address+" at "+m.behind.destination())
		}
		if m.key != "" && !isRooted(m.key) {
			s.notes.add("A relative path starts at the cluster file's folder; check", m.key)
		}
		a.destinations[m] = to.destination()
	}

	a.ssh.Config = cmp.Or(s.sshConfig, opts.SSHConfig)
	if len(blocks)+len(s.includes) == 0 && (s.sshConfig == "" || opts.SSHConfig == "") {
		return a, nil
	}
	includes := slices.DeleteFunc(slices.Concat(s.includes, []string{s.sshConfig, opts.SSHConfig}), func(file string) bool { return file == "" || file == os.DevNull })
	if a.ssh.Config == "" { // ssh reads these only when it is given no other
		includes = append(includes, "~/.ssh/config", "/etc/ssh/ssh_config")
	}
	text, err := formatSSHConfig(blocks, includes, at, opts.Dir)
	if err != nil {
		return access{}, err
	}
	// Named after its content, it never replaces the one that another cluster file names.
	sum := sha256.Sum256(text)
	a.ssh.Config = path.Join(opts.Folder, fmt.Sprintf("ssh-%x.config", sum[:4]))
	a.files = map[string][]byte{a.ssh.Config: text}
	return a, nil
}

func withoutDefaultPort(l login) login {
	if l.port == 22 {
		l.port = 0
	}
	return l
}

func isRooted(file string) bool { return filepath.IsAbs(file) || strings.HasPrefix(file, "~") }

// formatSSHConfig writes no keyword that runs a command. Relative paths start at dir.
func formatSSHConfig(blocks []SSHHost, includes []string, at place, dir string) ([]byte, error) {
	var err error
	text := bytes.NewBufferString("# How kedge reaches the hosts. \"ssh -F\" takes this file too.\n")
	write := func(keyword, value string) {
		if strings.ContainsFunc(value, func(r rune) bool { return r == '"' || unicode.IsControl(r) }) {
			err = at.refuse("a value for ssh's "+strings.TrimSpace(keyword)+" has a quote or a control character in it", "remove it")
		}
		if value = strings.ReplaceAll(value, `\`, `\\`); strings.ContainsAny(value, " '#=") {
			value = `"` + value + `"`
		}
		if value != "" {
			fmt.Fprintln(text, keyword, value)
		}
	}
	rooted := func(file string) string {
		if isRooted(file) {
			return file
		}
		return filepath.Join(dir, file)
	}
	for _, block := range blocks {
		write("Host", block.Alias)
		write("  HostName", block.Address)
		write("  User", block.User)
		if block.Port != 0 {
			write("  Port", fmt.Sprint(block.Port))
		}
		for _, key := range block.Keys {
			write("  IdentityFile", rooted(key))
		}
		for _, keyword := range []string{"ProxyJump", "IdentitiesOnly", "StrictHostKeyChecking", "UserKnownHostsFile"} {
			write("  "+keyword, block.Options[strings.ToLower(keyword)])
		}
	}
	write("Match", "all")
	for _, file := range includes {
		write("  Include", rooted(file))
	}
	return text.Bytes(), err
}
