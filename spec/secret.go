package spec

// Secret is a value kept outside the cluster file. It never prints.
type Secret struct {
	Env  string `json:"env,omitempty"`
	File string `json:"file,omitempty"`

	value string
}

// Reveal returns the value that Load read, or "" if the secret is not set.
func (s Secret) Reveal() string { return s.value }
