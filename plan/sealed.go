package plan

import (
	"crypto/sha256"
	"fmt"
)

// Sealed stands in facts for a text whose URLs may hold passwords. The zero value is no text.
type Sealed struct{ Shown, Digest string }

// Seal hides the passwords, and keeps enough to tell when one changes.
func Seal(text string) Sealed {
	if text == "" {
		return Sealed{}
	}
	return Sealed{urlPassword.ReplaceAllString(text, "$1:(hidden)@"), fmt.Sprintf("%x", sha256.Sum256([]byte(text)))}
}

// Diff is the package's Diff from s to another text, and never shows a digest.
func (s Sealed) Diff(title string, after Sealed) string {
	if s.Shown == after.Shown && s != after {
		return " " + title + "\n+ a new password\n"
	}
	return Diff(title, s.Shown, after.Shown)
}
