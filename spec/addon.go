package spec

import (
	"cmp"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// Addon is a set of objects to keep in the cluster. With no manifest, content, chart or secrets, it is only its patches.
type Addon struct {
	Name     string `json:"name"`
	Manifest string `json:"manifest,omitempty"` // an absolute path or an HTTPS URL; Load does not read it
	SHA256   string `json:"sha256,omitempty"`
	Content  string `json:"content,omitempty"`

	Secrets []SecretObject `json:"secrets,omitempty"`

	Chart       string   `json:"chart,omitempty"` // an absolute path, an OCI or HTTPS URL, or a name in Repository
	Repository  string   `json:"repository,omitempty"`
	Version     string   `json:"version,omitempty"`
	Username    string   `json:"username,omitempty"`
	Password    Secret   `json:"password,omitzero"`
	Namespace   string   `json:"namespace,omitempty"` // after Load, never empty for a chart
	Values      Tree     `json:"values,omitempty"`
	ValuesFiles []string `json:"valuesFiles,omitempty"` // absolute paths; Load does not read them

	SecretValues map[string]Secret `json:"secretValues,omitempty"` // by ValuePath

	Replace []Replacement `json:"replace,omitempty"`
	Patches []Patch       `json:"patches,omitempty"`
	Wait    *bool         `json:"wait,omitempty"`                        // after Load, never nil; true unless given
	When    string        `json:"when,omitempty" choices:"before,after"` // after Load, "after" unless given

	Rehearse bool `json:"rehearse,omitempty"`

	ManifestAsWritten, ChartAsWritten string `json:"-"` // the same from any folder
}

// OnlyPatches reports whether the addon changes objects that something else made.
func (a Addon) OnlyPatches() bool { return a.Manifest+a.Content+a.Chart == "" && len(a.Secrets) == 0 }

// Replacement puts one literal text in place of another.
type Replacement struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// Patch changes the objects of one kind and name, in one of three ways.
type Patch struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	Merge      Tree   `json:"merge,omitempty"`
	JSON       []Tree `json:"json,omitempty"`
	Omit       bool   `json:"omit,omitempty"`
}

// Tree is free-form data in which null is a value: it removes a key.
type Tree map[string]any

// convertTree is convert for any part of a Tree.
func (r *reader) convertTree(v *value) any {
	switch {
	case v.faulty || v.kind == absent:
		return nil
	case v.kind == scalar:
		// To Helm and kubectl a bare no is false, and to a template the text "no" would be true.
		if truth, isBoolean := booleanForm.read(v); isBoolean && v.isBare {
			return truth
		}
		return r.convertScalar(v, untypedForm)
	}
	items, fields := []any{}, Object{}
	for _, child := range v.children {
		converted := r.convertTree(child)
		items, fields[child.name] = append(items, converted), converted
	}
	if v.kind == list {
		return items
	}
	return fields
}

var (
	treeType      = reflect.TypeFor[Tree]()
	sha256Pattern = regexp.MustCompile(`^[0-9a-f]{64}$`)
	exactVersion  = regexp.MustCompile(`^v?[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]+)?$`)
)

// longestRelease is Helm's limit on a release's name.
const longestRelease = 53

func (r *reader) addons(v *value, addons []Addon) {
	names := claims{}
	for i := range addons {
		at, addon := v.item(i), &addons[i]
		r.dnsLabel(at.at("name"), addon.Name)
		r.unique(names, at.at("name"), "addon name", addon.Name)
		if addon.Name == JoinTokenAddon {
			r.refuse(at.at("name"), "kedge keeps joinToken under this name", "choose another")
		}
		r.addonSource(at, addon)
		addon.SHA256 = strings.ToLower(addon.SHA256)
		if at.at("sha256").isGiven() && !sha256Pattern.MatchString(addon.SHA256) {
			r.refuse(at.at("sha256"), quote(addon.SHA256)+" is not a SHA-256 sum", "give the 64 hex digits that sha256sum prints")
		}
		for j, replacement := range addon.Replace {
			if replacement.From == "" {
				r.refuse(at.at("replace").item(j).at("from"), "the text is empty", "give the text to replace")
			}
		}
		for j, patch := range addon.Patches {
			r.objectPatch(at.at("patches").item(j), patch, len(given(at, "manifest", "content", "chart", "secrets")) == 0)
		}
		addon.Wait, addon.When = cmp.Or(addon.Wait, new(true)), cmp.Or(addon.When, "after")
	}
}

// given has those of the keys that the user wrote.
func given(v *value, keys ...string) []string {
	return slices.DeleteFunc(keys, func(key string) bool { return !v.at(key).isGiven() })
}

func (r *reader) refuseGiven(v *value, cause, remedy string, keys ...string) {
	for _, key := range given(v, keys...) {
		r.refuse(v.at(key), cause, remedy)
	}
}

func (r *reader) addonSource(v *value, addon *Addon) {
	sources := given(v, "manifest", "content", "chart", "secrets")
	if !slices.Contains(sources, "chart") {
		r.refuseGiven(v, "this key is for a chart, and the addon has none", "remove it", "repository", "version", "username", "password", "namespace", "values", "valuesFiles", "secretValues")
	}
	addon.ManifestAsWritten, addon.ChartAsWritten = addon.Manifest, addon.Chart
	switch {
	case len(sources) > 1:
		r.refuse(v.at(sources[1]), sources[0]+" is given too", "keep one of the two")
	case len(sources) == 0 && len(addon.Patches) > 0:
		r.refuseGiven(v, "the addon is only patches, so it has no source for this", "remove it", "sha256", "replace")
	case len(sources) == 0:
		if !slices.ContainsFunc(v.children, func(child *value) bool { return child.faulty }) {
			r.refuse(v.at("manifest"), "the addon has no manifest, content, chart, secrets or patches", "add one of them")
		}
	case sources[0] == "chart":
		r.chart(v, addon)
	case sources[0] == "secrets":
		r.refuseGiven(v, "the addon is only Secrets, so it has no text for this", "remove it", "sha256", "replace", "patches")
		r.secretObjects(v.at("secrets"), addon.Secrets)
	case sources[0] == "content":
		if strings.TrimSpace(addon.Content) == "" {
			r.refuse(v.at("content"), "the addon is empty", "write its objects here, after `content: |`")
		}
	case strings.Contains(addon.Manifest, "://"):
		r.webURL(v.at("manifest"), addon.Manifest, "https")
	default:
		addon.Manifest = r.existingPath(v.at("manifest"))
	}
}

func (r *reader) existingPath(v *value) string {
	path := r.localPath(v)
	if _, err := os.Stat(path); err != nil {
		r.refuseUnreadable(v, err)
	}
	return path
}

func (r *reader) chart(v *value, addon *Addon) {
	chart, inRepository := v.at("chart"), v.at("repository").isGiven()
	switch {
	case !chart.isSound():
	case inRepository:
		r.webURL(v.at("repository"), addon.Repository, "https")
		if addon.Chart == "" || strings.Contains(addon.Chart, "/") {
			r.refuse(chart, "with repository, this is the chart's name alone", "write a name such as cilium, or remove repository")
		}
	case strings.Contains(addon.Chart, "://"):
		r.webURL(chart, addon.Chart, "oci", "https")
	default:
		addon.Chart = r.localPath(chart)
		if _, err := os.Stat(addon.Chart); err != nil {
			r.refuse(chart, err.Error(), "give the path of a chart, an oci:// or https:// URL, or a name together with repository")
		}
		r.refuseGiven(v, "a local chart needs no login", "remove it", "username", "password")
	}
	switch version := v.at("version"); {
	case !inRepository && !chart.isSound():
	case !inRepository && !strings.HasPrefix(addon.Chart, "oci://"):
		r.refuseGiven(v, "this chart is one folder or archive, which has its own version", "remove it", "version")
	case !exactVersion.MatchString(addon.Version):
		r.refuse(version, "a chart from a repository or registry needs an exact version, so that every run gets the same one", "give one such as 1.2.3")
	}
	if len(addon.Name) > longestRelease {
		r.refuse(v.at("name"), "Helm takes at most 53 characters for a release's name", "shorten it")
	}
	addon.Namespace = cmp.Or(addon.Namespace, "default")
	r.dnsLabel(v.at("namespace"), addon.Namespace)
	r.login(v, addon.Username, &addon.Password)
	r.secretValues(v.at("secretValues"), addon.SecretValues)
	for i := range addon.ValuesFiles {
		addon.ValuesFiles[i] = r.existingPath(v.at("valuesFiles").item(i))
	}
}

// objectPatch checks one patch. A live one is for an object in the cluster, and is sent again whenever it would change that.
func (r *reader) objectPatch(v *value, patch Patch, live bool) {
	if v.kind != mapping {
		return
	}
	switch ways := given(v, "merge", "json", "omit"); {
	case len(ways) > 1:
		r.refuse(v.at(ways[1]), ways[0]+" is given too", "keep one of the two, and write another patch for the other")
	case len(patch.Merge) == 0 && len(patch.JSON) == 0 && !patch.Omit:
		r.refuse(v.at(append(ways, "merge")[0]), "the patch changes nothing", "give merge, json or `omit: true`")
	case live:
		r.refuseGiven(v, "an addon that is only patches takes merge alone, which is safe to repeat", "write it as merge", "json", "omit")
	}
	if live && patch.APIVersion == "" {
		r.refuse(v.at("apiVersion"), "an addon that is only patches needs this to find the object", "add it, such as apps/v1")
	}
}
