package spec

import (
	"cmp"
	"fmt"

	goversion "github.com/hashicorp/go-version"
)

// Version is a release, X.Y.Z. The zero value stands for "none".
type Version struct{ Major, Minor, Patch int }

// VersionOf reads the release out of what a program, package or image calls
// itself, such as v1.32.3, 1.32.3-1.1 or 3.5.21-0. It is zero if there is none.
func VersionOf(text string) Version {
	parsed, err := goversion.NewVersion(text)
	if err != nil {
		return Version{}
	}
	n := parsed.Segments()
	return Version{n[0], n[1], n[2]}
}

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Patch) }

// Series is X.Y.
func (v Version) Series() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// IsZero reports whether there is no version.
func (v Version) IsZero() bool { return v == Version{} }

// Compare orders versions as cmp.Compare does.
func (v Version) Compare(w Version) int {
	return cmp.Or(cmp.Compare(v.Major, w.Major), cmp.Compare(v.Minor, w.Minor), cmp.Compare(v.Patch, w.Patch))
}

// Less reports whether v is older than w.
func (v Version) Less(w Version) bool { return v.Compare(w) < 0 }

// MarshalText writes X.Y.Z.
func (v Version) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads what MarshalText writes.
func (v *Version) UnmarshalText(text []byte) error {
	*v = VersionOf(string(text))
	return nil
}
