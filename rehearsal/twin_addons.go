package rehearsal

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kedge/cluster/addons"
	"kedge/cluster/adoption"
	"kedge/cluster/settings"
	"kedge/spec"
)

// dummy stands in for a secret. It is valid base64 too, for a chart that takes its secrets encoded.
const dummy = "kedgeTwinDummy00"

func (t *twin) bringsNetwork() bool {
	return slices.ContainsFunc(t.loaded, func(addon addons.Addon) bool { return t.actual.rehearsed[addon.Name] && addon.IsNetwork() })
}

// addons gives those that run in the twin, or else those that do not, with dummies for their secrets.
func (d draft) addons(actual spec.Cluster, network spec.Network, running bool) (list []spec.Addon) {
	s := scrubber{swaps: map[string]string{}}
	if first := d.addresses[controlPlaneName(0)]; first.IsValid() && d.actual.endpoint != "" {
		s.swaps[d.actual.endpoint] = first.String()
	}
	if pods, _ := settings.New(spec.Cluster{Network: network}, "").Ranges(); len(actual.Network.Pods) > 0 && actual.Network.Pods[0].Addr().Is4() {
		s.swaps[actual.Network.Pods[0].String()] = pods[0].String()
	}
	for _, addon := range actual.Addons {
		d.leaveIf(!addon.Rehearse, "addons: "+addon.Name+", which gets a dry run")
		if addon.Rehearse == running {
			loaded := d.loaded[slices.IndexFunc(d.loaded, func(l addons.Addon) bool { return l.Name == addon.Name })]
			list = append(list, d.addon(addon, loaded, s))
		}
	}
	return list
}

func (d draft) addon(actual spec.Addon, loaded addons.Addon, s scrubber) spec.Addon {
	addon := spec.Addon{Name: actual.Name, Wait: actual.Wait, When: actual.When, Rehearse: actual.Rehearse}
	s.secrets = secretsOf(loaded)
	for _, secret := range actual.SecretValues {
		s.secrets[secret.Reveal()] = true
	}
	d.leaveIf(actual.Rehearse && len(s.secrets) > 0, "addons: the Secrets of "+actual.Name+", which are dummies")
	if actual.Manifest+actual.Content != "" || len(actual.Secrets) > 0 {
		var text []byte
		for _, object := range loaded.Objects {
			document, _ := json.Marshal(s.object(object.GetKind(), object.Object)) // it came from JSON
			text = slices.Concat(text, []byte("---\n"), document, []byte("\n"))
		}
		addon.Manifest = d.keep("addons/"+actual.Name+".yaml", text)
		return addon
	}
	for _, patch := range actual.Patches {
		twin := spec.Patch{APIVersion: patch.APIVersion, Kind: patch.Kind, Namespace: patch.Namespace, Name: patch.Name, Omit: patch.Omit}
		if patch.Merge != nil {
			twin.Merge = s.object(patch.Kind, patch.Merge)
		}
		for _, operation := range patch.JSON {
			twin.JSON = append(twin.JSON, s.scrub("", spec.Object(operation)).(spec.Object))
		}
		addon.Patches = append(addon.Patches, twin)
	}
	if loaded.Chart == nil {
		return addon
	}
	for _, replacement := range actual.Replace {
		addon.Replace = append(addon.Replace, spec.Replacement{From: replacement.From, To: s.scrub("", replacement.To).(string)})
	}
	addon.Chart, addon.Repository, addon.Version, addon.SHA256 = actual.Chart, actual.Repository, actual.Version, actual.SHA256
	addon.Username, addon.Password, addon.Namespace = actual.Username, actual.Password, actual.Namespace
	addon.Patches, s.byKey = append(addon.Patches, dummyPatches(loaded)...), true
	if values := loaded.Chart.Values(); len(values) > 0 {
		text, _ := json.Marshal(s.scrub("", values)) // they came from JSON
		addon.ValuesFiles = []string{d.keep("addons/"+actual.Name+".values.yaml", text)}
	}
	return addon
}

// dummyPatches overwrite a chart's Secrets, wherever their values came from. A value that
// comes out different a second time is made up by the chart, which may need it to be valid.
func dummyPatches(chart addons.Addon) (patches []spec.Patch) {
	again := secretsOf(chart.Rerendered())
	for _, object := range chart.Objects {
		values, _, _ := unstructured.NestedStringMap(object.Object, "data")
		data := spec.Object{}
		for key, value := range values {
			if again[value] {
				data[key] = base64.StdEncoding.EncodeToString([]byte(dummy))
			}
		}
		if object.GetKind() == "Secret" && !isPullSecret(object.Object) && len(data) > 0 {
			patches = append(patches, spec.Patch{Kind: "Secret", Name: object.GetName(), Merge: spec.Tree{"data": data}})
		}
	}
	return patches
}

func isPullSecret(object spec.Object) bool {
	return object["type"] == "kubernetes.io/dockerconfigjson" || object["type"] == "kubernetes.io/dockercfg"
}

// secretsOf has the values of an addon's Secrets, plain and encoded.
func secretsOf(addon addons.Addon) map[string]bool {
	secrets := map[string]bool{}
	for _, object := range addon.Objects {
		if object.GetKind() != "Secret" || isPullSecret(object.Object) {
			continue
		}
		for _, key := range []string{"data", "stringData"} {
			values, _, _ := unstructured.NestedStringMap(object.Object, key)
			for _, value := range values {
				plain, _ := base64.StdEncoding.DecodeString(value)
				secrets[value], secrets[string(plain)] = true, true
			}
		}
	}
	delete(secrets, "")
	return secrets
}

// scrubber copies data, with dummies in the place of secrets.
type scrubber struct {
	// secrets are texts that are known to be secret, and swaps those that the twin has its own of.
	secrets map[string]bool
	swaps   map[string]string
	// byKey also goes by the names of keys, as a chart's values need.
	byKey bool
}

var (
	secretKey = regexp.MustCompile(`(?i)(passw(or)?d|token|credentials?|(client|app)[_-]?secret|(secret|access|api|private|license)[_-]?key([_-]?id)?)$`)
	pullKey   = regexp.MustCompile(`(?i)pull_?(secrets?|credentials)$|^imageCredentials$`)
	plainText = regexp.MustCompile(`^(|true|false|[0-9]{1,5}|/[a-z./_-]*)$`)
)

func isSecretVariable(variable spec.Object) bool {
	value, _ := variable["value"].(string)
	return adoption.IsSecret(variable) && !plainText.MatchString(value)
}

// object scrubs one of the API's objects, or a patch of one.
func (s scrubber) object(kind string, object spec.Object) spec.Object {
	if kind == "CustomResourceDefinition" || isPullSecret(object) {
		return object
	}
	s.secrets = nil // such a text may also be a name
	scrubbed := s.scrub("", object).(spec.Object)
	for key, text := range map[string]string{"data": base64.StdEncoding.EncodeToString([]byte(dummy)), "stringData": dummy} {
		if values, _ := scrubbed[key].(spec.Object); kind == "Secret" {
			for name, value := range values {
				if value != nil {
					values[name] = text
				}
			}
		}
	}
	return scrubbed
}

func (s scrubber) scrub(key string, value any) any {
	switch value := value.(type) {
	case string:
		if !plainText.MatchString(value) && (s.secrets[value] || s.secrets[strings.TrimSpace(value)] || s.byKey && secretKey.MatchString(key)) {
			return dummy
		}
		return cmp.Or(s.swaps[value], value)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = s.scrub(key, item)
		}
		return items
	case spec.Object:
		if pullKey.MatchString(key) {
			return value
		}
		fields := spec.Object{}
		for name, field := range value {
			fields[name] = s.scrub(name, field)
		}
		if isSecretVariable(value) {
			fields["value"] = dummy
		}
		return fields
	}
	return value
}
