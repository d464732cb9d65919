package spec

import (
	"os"
	"regexp"
	"strings"
)

// Secret is a value kept outside the cluster file. It never prints.
type Secret struct {
	Env  string `json:"env,omitempty"`
	File string `json:"file,omitempty"`
	Name string `json:"secret,omitempty"`

	// Behind a pointer, fmt shows only an address, even where it cannot call a method.
	value *string
}

// Reveal returns the value that Load read, or "" if the secret is not set.
func (s Secret) Reveal() string {
	if s.value == nil {
		return ""
	}
	return *s.value
}

// Equal reports whether two secrets have the same source and value.
func (s Secret) Equal(t Secret) bool {
	return s.Env == t.Env && s.File == t.File && s.Name == t.Name && s.Reveal() == t.Reveal()
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// namedSecrets is where {secret: NAME} is looked up, and what to do about one that is not there.
type namedSecrets struct {
	get    func(name string) (text string, known bool)
	remedy string
}

// secretPrefix makes the name of a secret that of the environment variable in which a file's reader looks for it.
const secretPrefix = "KEDGE_SECRET_"

func (r *reader) namedSecret(v *value, name string) (text string) {
	named, known := r.named, true
	if named.get == nil {
		text, named.remedy = os.Getenv(secretPrefix+name), "export "+secretPrefix+name+" before running kedge"
	} else {
		text, known = named.get(name)
	}
	switch {
	case !v.isSound():
	case !variableName.MatchString(name): // not shown: it may be the secret itself
		r.refuse(v, "this is not the name of a secret", "use letters, digits and _")
	case !known:
		r.postpone(v)
	case text == "":
		r.refuse(v, "the secret "+name+" is unset or empty", named.remedy)
	}
	return text
}

// secretInstead reads the secret that stands at a key which also takes text. It reports whether there is one.
func (r *reader) secretInstead(v *value, s *Secret) bool {
	if v.kind != mapping {
		return false
	}
	s.Env, s.File, s.Name = v.at("env").text, v.at("file").text, v.at("secret").text
	r.secret(v, s)
	return true
}

func (r *reader) secret(v *value, s *Secret) {
	if !v.isGiven() || !r.exactlyOne(v, *s) {
		return
	}
	var text string
	source := v.at("env")
	switch {
	case v.at("secret").isGiven():
		source = v.at("secret")
		text = r.namedSecret(source, s.Name)
	case !source.isGiven():
		source = v.at("file")
		path, data, _ := r.localFile(source)
		s.File, text = path, string(data)
	case !variableName.MatchString(s.Env): // not shown: it may be the secret itself
		r.refuse(source, "this is not the name of an environment variable", "give the name alone, with no $")
	default:
		if text = os.Getenv(s.Env); text == "" {
			r.refuse(source, "the environment variable "+s.Env+" is unset or empty", "export it before running kedge")
		}
	}
	if text == "" {
		r.refuse(source, "the file is empty", "put the secret in it")
		return
	}
	s.value = &text
}

// password reads a secret of one line, without the newline that ends a file.
func (r *reader) password(v *value, s *Secret) {
	if r.secret(v, s); s.value == nil {
		return
	}
	if s.File != "" {
		*s.value = strings.TrimSuffix(strings.TrimSuffix(*s.value, "\n"), "\r")
	}
	if *s.value == "" || strings.ContainsAny(*s.value, "\n\x00") {
		r.refuse(v, "the password is empty or has more than one line", "give the password alone")
	}
}
