// Package addons keeps sets of objects in the cluster, by server-side apply.
//
// Every object that kedge applies is annotated with its addon's name and listed
// in that addon's Record. Only an object that has both is ever deleted.
package addons

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// ownerKey annotates an object, and labels a record, with the name of its addon.
const ownerKey = "kedge/addon"

// Addon is a set of objects, parsed and ready to apply.
type Addon struct {
	Name string
	// Objects may hold secrets, so they stay out of JSON.
	Objects []*unstructured.Unstructured `json:"-"`
	// Digest changes with anything in Objects but the values of Secrets.
	Digest string
	// Wait holds up later steps until the workloads have rolled out.
	Wait bool
	// Before puts the addon ahead of an upgrade.
	Before bool
}

// newAddon takes the objects over and puts them in the form in which they are applied.
func newAddon(name string, objects []*unstructured.Unstructured) Addon {
	var digests []string
	for _, object := range objects {
		annotations := map[string]string{}
		maps.Copy(annotations, object.GetAnnotations())
		annotations[ownerKey] = name
		object.SetAnnotations(annotations)
		digests = append(digests, digestOf(object))
	}
	return Addon{Name: name, Objects: objects, Digest: hash(digests)}
}

// Images lists the images of the addon's containers, sorted.
func (a Addon) Images() []string {
	var images []string
	for _, object := range a.Objects {
		path, runsPods := podSpecPaths[object.GroupVersionKind().GroupKind()]
		if !runsPods {
			continue
		}
		for _, list := range []string{"initContainers", "containers"} {
			containers, _, _ := unstructured.NestedSlice(object.Object, append(slices.Clone(path), list)...)
			for _, container := range containers {
				fields, _ := container.(map[string]any)
				if image, ok := fields["image"].(string); ok {
					images = append(images, image)
				}
			}
		}
	}
	slices.Sort(images)
	return slices.Compact(images)
}

// IsNetwork reports whether the addon has a DaemonSet that writes where the runtime looks for a network plugin.
func (a Addon) IsNetwork() bool {
	return slices.ContainsFunc(a.Objects, func(object *unstructured.Unstructured) bool {
		volumes, _, _ := unstructured.NestedSlice(object.Object, "spec", "template", "spec", "volumes")
		return object.GetKind() == "DaemonSet" && slices.ContainsFunc(volumes, func(volume any) bool {
			fields, _ := volume.(map[string]any)
			path, _, _ := unstructured.NestedString(fields, "hostPath", "path")
			return path == "/etc/cni/net.d"
		})
	})
}

// Using names the objects that have this apiVersion and, if any are given, one of these kinds.
func Using(addons []Addon, groupVersion string, kinds ...string) []string {
	var names []string
	for _, addon := range addons {
		for _, object := range addon.Objects {
			if object.GetAPIVersion() == groupVersion && (len(kinds) == 0 || slices.Contains(kinds, object.GetKind())) {
				names = append(names, fmt.Sprintf("%s in addon %s", declared(object), addon.Name))
			}
		}
	}
	return names
}

// digestOf leaves out a Secret's values, which could be guessed from a digest.
func digestOf(object *unstructured.Unstructured) string {
	if declared(object).is(secretKind) {
		object = object.DeepCopy()
		hideValues(object, nil)
	}
	return hash(object.Object)
}

// tidy drops what an exported object carries and no manifest can ask for.
func tidy(object *unstructured.Unstructured) {
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
}

func hash(value any) string {
	// All that is hashed came from JSON, so it encodes.
	data, _ := json.Marshal(value)
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}
