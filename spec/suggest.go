package spec

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// refuseKey explains a key that struct t does not take.
func (r *reader) refuseKey(v *value, t reflect.Type) {
	if r.isFull() {
		return
	}
	if why, ok := refusedKeys[t.String()+"."+v.name]; ok {
		r.refuse(v, why.cause, why.remedy)
		return
	}
	keys := r.keysOf(t)
	remedy := keysRemedy(t, keys)
	if home := cmp.Or(homeAbove(v, r.keysOf(reflect.TypeFor[Cluster]())), homeBelow(v.name, keys)); home != "" {
		remedy = "did you mean " + home + "?"
	} else if meant := nearest(v.name, namesOf(keys)); meant != "" {
		remedy = "did you mean " + meant + "?"
		v.parent.at(meant).excuse()
	}
	r.refuse(v, "unknown key", remedy)
}

// homeBelow finds a key that was indented too little.
func homeBelow(name string, keys []key) string {
	for _, k := range keys {
		if _, isScalar := scalarFormOf(k.typ); !isScalar && k.typ.Kind() == reflect.Struct && slices.Contains(namesOf(keysOf(k.typ)), name) {
			return k.name + "." + name
		}
	}
	return ""
}

// homeAbove finds a top-level key that was indented by mistake.
func homeAbove(v *value, top []key) string {
	if v.parent.parent != nil && v.parent.parent.parent == nil && slices.Contains(namesOf(top), v.name) {
		return "the top-level " + v.name
	}
	return ""
}

func keysRemedy(t reflect.Type, keys []key) string {
	if !isOurs(t) && len(keys) > 12 {
		return "see the Kubernetes reference for the keys of " + t.Name()
	}
	return "the keys here are " + strings.Join(namesOf(keys), ", ")
}

// nearest is the name that was probably meant, or "".
func nearest(written string, names []string) string {
	best, least := "", min(len(written)/4+2, 4) // two edits from four letters on, so that swapped letters are found
	for _, name := range names {
		if len(written) > len(name)+least {
			continue
		}
		if edits := levenshtein.ComputeDistance(strings.ToLower(written), strings.ToLower(name)); edits < least {
			best, least = name, edits
		}
	}
	return best
}
