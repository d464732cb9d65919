package containerd

import (
	"maps"
	"slices"

	"kedge/plan"
)

// originalsFile says what each key that the cluster file changed would be without it.
const originalsFile = plan.StateDir + "/containerd-keys.json"

// originals has values by the name of their key, and nil for a key that would be unset.
type originals map[string]any

// shownValue stands for a value of which the planner has only what Settings show.
type shownValue string

// originalsOf reads values that are written as in Settings, where "" is an unset key.
func originalsOf(written Settings, read func(text string) any) originals {
	values := originals{}
	for name, text := range written {
		if values[name] = nil; text != "" {
			values[name] = read(text)
		}
	}
	return values
}

func (o originals) written(write func(key, any) string) Settings {
	settings := Settings{}
	for name, value := range o {
		if settings[name] = ""; value != nil {
			settings[name] = write(keyNamed(name), value)
		}
	}
	return settings
}

// keyNamed is the inverse of key.String.
func keyNamed(name string) key {
	found := key{name}
	root, _ := decode([]byte(name + " = 0"))
	walk(root, nil, func(at key, _ any) { found = at })
	return found
}

// asked lists the keys that the cluster file sets: containerd.cri, and the registries' logins.
func (w Want) asked() (changes []change) {
	walk(w.CRI, nil, func(at key, value any) { changes = append(changes, change{canonical(at), fromJSON(value)}) })
	for _, host := range sortedKeys(w.Logins) {
		auth := key{"registry", "configs", host, "auth"}
		changes = append(changes, change{auth.with("username"), w.Logins[host].Username}, change{auth.with("password"), w.Logins[host].Password.Reveal()})
	}
	return changes
}

func isLogin(at key) bool {
	i := slices.Index(at, "registry")
	return i >= 0 && len(at) > i+3 && (at[i+1] == "auths" || at[i+1] == "configs" && at[i+3] == "auth")
}

func (w Want) asksLogin() bool {
	return slices.ContainsFunc(w.asked(), func(c change) bool { return isLogin(c.at) })
}

// dropped names the keys that the cluster file no longer sets.
func (o originals) dropped(want Want) []string {
	asked := want.asked()
	return slices.DeleteFunc(sortedKeys(o), func(name string) bool {
		return slices.ContainsFunc(asked, func(c change) bool { return c.at.String() == name })
	})
}

// with adds the keys that the cluster file is about to change for the first time.
func (o originals) with(want Want, cri table) originals {
	have, plain := settingsOf(cri), want
	plain.CRI, plain.Logins = nil, nil
	unasked := converge(plain, have, nil).changes
	all := originals{}
	for _, c := range want.asked() {
		if name := c.at.String(); c.value != nil && have[name] != show(c.at, c.value) {
			all[name] = lookup(cri, c.at)
			for _, own := range unasked {
				if slices.Equal(own.at, c.at) {
					all[name] = own.value
				}
			}
		}
	}
	maps.Copy(all, o)
	return all
}

// undo gives a key its original value, and takes away a runtime's or registry's table that is left empty.
func (d *draft) undo(at key, original any) {
	d.set(at, original)
	for parent := at[:len(at)-1]; len(parent) > 2 && len(d.under(parent)) == 0; parent = parent[:len(parent)-1] {
		d.changes = append(d.changes, change{parent, nil})
	}
}
