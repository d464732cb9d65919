package remote

import (
	"io"
	"strings"
	"sync"
)

// sudoGate lets a host's sessions try the password one by one until it has
// worked, so that a wrong one counts once against the account.
type sudoGate struct {
	mu      sync.Mutex
	proven  bool
	refusal error
}

// passSudo reads standard error until the session is ready, and returns what
// else was there. The password is sent only when sudo asks, so no other program can read it.
func (h *Host) passSudo(s *session, prompt, ready string) ([]byte, error) {
	said, mark, err := readUntil(s.stderr, prompt, ready)
	if mark != prompt {
		return said, err
	}
	password, err := h.sudoPassword()
	if err != nil {
		return nil, err
	}

	h.sudo.mu.Lock()
	unlock := sync.OnceFunc(h.sudo.mu.Unlock)
	defer unlock()
	if h.sudo.refusal != nil {
		return nil, h.sudo.refusal
	}
	trial := !h.sudo.proven
	if !trial {
		unlock()
	}
	if _, err := io.WriteString(s, password+"\n"); err != nil {
		return nil, err
	}
	said, mark, err = readUntil(s.stderr, prompt, ready)
	if mark == prompt || mark == "" && strings.Contains(string(said), "incorrect password") {
		err = &Error{"sudo-password", "sudo on " + h.target.Destination + " refused the password", "give the login user's password as ssh.sudoPassword"}
		if trial {
			h.sudo.refusal = err
		}
	} else if trial {
		h.sudo.proven = mark == ready
	}
	return said, err
}

func (h *Host) sudoPassword() (string, error) {
	password := h.pool.options.SudoPassword
	if password == "" && h.pool.user.present() {
		password, _ = h.pool.user.secretOnce("Password for sudo on the hosts") // no answer is no password
	}
	password = strings.TrimRight(password, "\r\n")
	if password == "" {
		return "", &Error{"sudo-password", "sudo on " + h.target.Destination + " needs a password", "set ssh.sudoPassword, run kedge on a terminal, or give the user a NOPASSWD rule"}
	}
	if strings.ContainsAny(password, "\r\n") {
		// sudo would stop at the line's end, and leave the rest to the root shell.
		return "", &Error{"sudo-password", "the sudo password has more than one line", "mend ssh.sudoPassword"}
	}
	return password, nil
}
