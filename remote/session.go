package remote

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

// The login shell, which may be fish or csh, sees these scripts in single quotes.
// So they are single lines without quotes of that kind, backslashes or "!".
// Their $0 is a random mark that tells their output from a noisy login's.
const (
	// loginScript says who logged in, then runs its arguments as root.
	loginScript = `while read -r key id rest; do case $key in Uid:) uid=$id;; Gid:) gid=$id; break;; esac; done </proc/self/status; ` +
		`echo "$0:login $$ ${uid:-1} ${gid:-1} ${SSH_CONNECTION:-- - - -} $HOME"; ` +
		`[ "$uid" = 0 ] && exec "$@"; export LC_ALL=C; exec sudo -S -p "$0:password" "$@"`
	// rootScript runs the first of its arguments that is installed.
	rootScript = `cd /; umask $1; shift; for program; do [ -x $program ] && { echo "$0:ready"; echo "$0:ready" >&2; exec $program; }; done; echo "$0:missing" >&2`
)

// cleanEnvironment starts every program the same way, whatever the login or systemd has set.
func cleanEnvironment() []string {
	return []string{"/usr/bin/env", "-i", "LC_ALL=C", "HOME=/root", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
}

// session is a program that runs as root, with the login's noise already read.
type session struct {
	*channel
	stdout, stderr *bufio.Reader
	login          Login
	group          int // the process group, which sshd makes for each session
}

func (s *session) Read(buffer []byte) (int, error) { return s.stdout.Read(buffer) }

func (s *session) alive() bool { return !isClosed(s.closed) }

// startSession runs the first of the programs that the host has.
func (l *link) startSession(umask string, programs ...string) (*session, error) {
	c, err := l.openChannel()
	if err != nil {
		return nil, err
	}
	s := &session{channel: c, stdout: bufio.NewReaderSize(c, 32<<10), stderr: bufio.NewReader(c.Stderr())}
	mark := "kedge-" + rand.Text()
	words := slices.Concat([]string{"/bin/sh", "-c", loginScript, mark}, cleanEnvironment(), []string{"/bin/sh", "-c", rootScript, mark, umask}, programs)
	if _, err := c.SendRequest("exec", false, ssh.Marshal(struct{ Command string }{"exec " + quoteAll(words)})); err != nil {
		return nil, l.lost(err)
	}

	stuck := time.AfterFunc(loginTimeout, func() { l.end(errors.New("the login does not finish")) })
	defer stuck.Stop()
	if err := l.awaitReady(s, mark); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

func (l *link) awaitReady(s *session, mark string) error {
	ready := mark + ":ready\n"
	greeting := begin(func() ([]byte, error) {
		text, _, err := readUntil(s.stdout, ready)
		return text, err
	})
	complaint, err := l.host.passSudo(s, mark+":password", ready)
	if named, ok := errors.AsType[*Error](err); ok {
		return named
	}
	<-greeting.done
	noise, identity, loggedIn := strings.Cut(string(greeting.value), mark+":login ")
	if err == nil && greeting.err == nil && loggedIn {
		return s.readLogin(l.hop.get("user"), identity)
	}

	if !l.responds() {
		return l.lost(io.EOF)
	}
	if !loggedIn {
		complaint = append([]byte(noise), complaint...)
	}
	if bytes.Contains(complaint, []byte(mark+":missing")) {
		return &Error{"sftp-missing", l.hop.name + " has no sftp-server", "install the package openssh-sftp-server"}
	}
	// sudo's refusal repeats the whole command, which says nothing to the user.
	complaint, _, _ = bytes.Cut(complaint, []byte(" '"+cleanEnvironment()[0]))
	return l.loginFailure(ending(complaint), loggedIn)
}

func (s *session) readLogin(user, identity string) error {
	line, _, _ := strings.Cut(identity, "\n")
	fields := strings.SplitN(line, " ", 8) // three numbers, SSH_CONNECTION's four fields, the home
	s.login.User = user
	if _, err := fmt.Sscan(line, &s.group, &s.login.UID, &s.login.GID); err != nil || len(fields) < 8 {
		return fmt.Errorf("cannot read the login's account from %q", line)
	}
	address, _ := netip.ParseAddr(fields[5])
	s.login.Address, s.login.Home = address.Unmap(), fields[7]
	return nil
}

func (l *link) loginFailure(said string, loggedIn bool) error {
	user, host := l.hop.get("user"), l.hop.name
	says := func(texts ...string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(said, text) })
	}
	switch {
	case isBooting(said):
		return unreachable(host, said)
	case said == "":
		return l.lost(errors.New("the session ended during the login"))
	case says("Password change required", "password has expired", "password is expired"):
		return &Error{"password-expired", fmt.Sprintf("the password of %s on %s has expired", user, host), "log in once and change it"}
	case !loggedIn:
		return &Error{"ssh-session", fmt.Sprintf("%s runs no commands for %s: %s", host, user, said), "log in as a user with a shell and no forced command"}
	case says("must have a tty"):
		return &Error{"sudo-tty", "sudo on " + host + " requires a terminal", fmt.Sprintf("add `Defaults:%s !requiretty` to its sudoers", user)}
	case says("sudo: not found"):
		return &Error{"sudo-missing", host + " has no sudo", "install it, or log in as root"}
	default:
		return &Error{"sudo-denied", fmt.Sprintf("sudo on %s refused %s: %s", host, user, said), "allow that user to run any command as root, or log in as root"}
	}
}

// readUntil reads through the first of the marks, which it returns, and no further.
func readUntil(r io.ByteReader, marks ...string) (before []byte, mark string, err error) {
	const maxNoise = 1 << 20
	for {
		b, err := r.ReadByte()
		if err != nil {
			return before, "", err
		}
		if len(before) == maxNoise {
			before = before[maxNoise/2:]
		}
		before = append(before, b)
		for _, mark := range marks {
			if text, ok := bytes.CutSuffix(before, []byte(mark)); ok {
				return text, mark, nil
			}
		}
	}
}
