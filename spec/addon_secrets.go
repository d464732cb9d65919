package spec

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	tokenutil "k8s.io/cluster-bootstrap/token/util"
)

// JoinTokenAddon names the addon in which kedge keeps joinToken.
const JoinTokenAddon = "kedge-join-token"

// SecretObject is a Kubernetes Secret whose values are kept outside the cluster file.
type SecretObject struct {
	Name      string            `json:"name"`
	Namespace string            `json:"namespace,omitempty"` // after Load, never empty
	Type      string            `json:"type,omitempty"`
	Data      map[string]Secret `json:"data"`
	Plain     map[string]string `json:"plain,omitempty"`
}

func (r *reader) secretObjects(v *value, objects []SecretObject) {
	if len(objects) == 0 {
		r.refuse(v, "the list is empty", "add a Secret, or remove the addon to delete its objects")
	}
	names := claims{}
	for i := range objects {
		at, object := v.item(i), &objects[i]
		object.Namespace = cmp.Or(object.Namespace, "default")
		r.dnsName(at.at("name"), object.Name, "name")
		r.dnsLabel(at.at("namespace"), object.Namespace)
		if at.at("namespace").isSound() {
			r.unique(names, at.at("name"), "Secret", object.Namespace+"/"+object.Name)
		}
		keys := claims{}
		for _, entry := range slices.Concat(at.at("data").children, at.at("plain").children) {
			r.valid(entry, entry.name, "key of a Secret", validation.IsConfigMapKey(entry.name), "use letters, digits and -_.")
			r.unique(keys, entry, "key", entry.name)
		}
		r.secrets(at.at("data"), object.Data)
	}
}

func (r *reader) secretValues(v *value, values map[string]Secret) {
	for _, entry := range v.children {
		if slices.Contains(ValuePath(entry.name), "") || strings.Contains(entry.name, "[") {
			r.refuse(entry, quote(entry.name)+" is not a path of keys", `write one such as auth.token, with \. for a dot in a key; it cannot lead into a list`)
		}
	}
	r.secrets(v, values)
}

// ValuePath splits a key of secretValues at each dot that has no backslash before it.
func ValuePath(key string) []string {
	const escaped = "\x00"
	path := strings.Split(strings.ReplaceAll(key, `\.`, escaped), ".")
	for i := range path {
		path[i] = strings.ReplaceAll(path[i], escaped, ".")
	}
	return path
}

func (r *reader) secrets(v *value, secrets map[string]Secret) {
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		secret := secrets[name]
		r.secret(v.at(name), &secret)
		secrets[name] = secret
	}
}

func (r *reader) joinToken(v *value, token *Secret) {
	if r.password(v, token); token.value != nil && !tokenutil.IsValidBootstrapToken(token.Reveal()) {
		r.refuse(v, "a token is six lower-case letters or digits, a dot, and sixteen more", "make one with `kubeadm token generate`")
	}
}

// withoutSources is the addon with the names of its secrets' keys, and not where their values come from.
func (a Addon) withoutSources() Addon {
	blank := func(secrets map[string]Secret) map[string]Secret {
		secrets = maps.Clone(secrets)
		for name := range secrets {
			secrets[name] = Secret{}
		}
		return secrets
	}
	a.SecretValues, a.Secrets = blank(a.SecretValues), slices.Clone(a.Secrets)
	for i := range a.Secrets {
		a.Secrets[i].Data = blank(a.Secrets[i].Data)
	}
	return a
}
