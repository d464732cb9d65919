package remote

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

const (
	markerAuthority = "cert-authority"
	markerRevoked   = "revoked"
)

// knownKey is a line of a known_hosts file.
type knownKey struct {
	marker string
	key    ssh.PublicKey
	file   string
	line   int
}

// lookUpHost returns the lines for a name such as "cp1" or "[cp1]:2222". Like
// OpenSSH, and unlike package knownhosts, it passes over files and lines that it
// cannot read, and lets a wildcard match a port.
func lookUpHost(files []string, name string) []knownKey {
	var found []knownKey
	for _, file := range files {
		content, _ := os.ReadFile(file)
		for i, line := range bytes.Split(content, []byte("\n")) {
			fields := bytes.Fields(line)
			hosts := 0
			if len(fields) > 0 && fields[0][0] == '@' {
				hosts = 1
			}
			if len(fields) < hosts+3 || !matchesHost(string(fields[hosts]), name) {
				continue
			}
			if marker, _, key, _, _, err := ssh.ParseKnownHosts(bytes.Join(fields[:hosts+3], []byte(" "))); err == nil {
				found = append(found, knownKey{marker, key, file, i + 1})
			}
		}
	}
	return found
}

func matchesHost(patterns, name string) bool {
	if hashed, ok := strings.CutPrefix(patterns, "|1|"); ok {
		salt, want, _ := strings.Cut(hashed, "|")
		key, _ := base64.StdEncoding.DecodeString(salt)
		hash := hmac.New(sha1.New, key)
		hash.Write([]byte(name))
		return base64.StdEncoding.EncodeToString(hash.Sum(nil)) == want
	}
	matched := false
	for pattern := range strings.SplitSeq(strings.ToLower(patterns), ",") {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if ok, _ := path.Match(strings.ReplaceAll(pattern, "[", `\[`), name); ok {
			if negated {
				return false
			}
			matched = true
		}
	}
	return matched
}

func addKnownHost(file, name string, key ssh.PublicKey, hashed bool) error {
	if hashed {
		name = knownhosts.HashHostname(name)
	}
	line := fmt.Sprintf("%s %s", name, ssh.MarshalAuthorizedKey(key))
	if old, _ := os.ReadFile(file); len(old) > 0 && old[len(old)-1] != '\n' {
		line = "\n" + line
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(line)
	return errors.Join(err, f.Close())
}
