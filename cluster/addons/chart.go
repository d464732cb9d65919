package addons

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"kedge/cluster/helm"
	"kedge/plan"
)

// Helm's marks on the objects of a release.
const (
	releaseKey          = "meta.helm.sh/release-name"
	releaseNamespaceKey = "meta.helm.sh/release-namespace"
	resourcePolicyKey   = "helm.sh/resource-policy"
	managedByKey        = "app.kubernetes.io/managed-by"
)

// Chart is an addon's Helm chart, with all that decides what it renders.
type Chart struct {
	helm.Chart
	Namespace string

	editor editor
	// kubernetes is the version that the cluster is to have, and coming the APIs that this and earlier addons define.
	kubernetes string
	coming     []string
	// private has the texts of the values files, which no error may quote.
	private []string
	// secret has the lines of secretValues, which no diff may show either, whatever object they end up in.
	secret plan.Secrets
	// crds are those of the crds folders. Helm would only ever create them, and kedge keeps them like a manifest's.
	crds []*unstructured.Unstructured

	// These are from rendering with no cluster.
	hooks   []*unstructured.Unstructured
	failure string
}

// inputs changes with anything that calls for a new revision.
func (c *Chart) inputs() string {
	return hash([]any{c.Digest, c.ValuesDigest(), c.editor.replacements, c.editor.patches})
}

func (c *Chart) loadCRDs() error {
	text, err := c.CRDs()
	if err == nil {
		c.crds, err = parseRendered(c.editor.replace(text))
	}
	if err == nil {
		c.crds, err = c.editor.patch(c.crds)
	}
	return c.discreet(err)
}

// renderOffline gives the addon the objects that it would have in a new cluster.
func (a *Addon) renderOffline() {
	c := a.Chart
	setting := helm.Setting{Name: a.Name, Namespace: c.Namespace, Kubernetes: c.kubernetes, APIs: slices.Concat(helm.StableAPIs(), c.coming)}
	objects, hooks, err := c.render(setting)
	if err != nil {
		c.failure = err.Error()
	}
	c.hooks, _ = parseRendered(hooks) // wanted only for their images
	*a = a.with(objects)
	a.Digest = c.inputs() // templates may draw random numbers, so the objects' own digest will not do
}

// Rerendered is a chart's addon with its templates run once more.
func (a Addon) Rerendered() Addon {
	if len(a.Objects) > 0 {
		a.renderOffline()
	}
	return a
}

// with is the addon with the chart's CRDs and these objects of its release.
func (a Addon) with(objects []*unstructured.Unstructured) Addon {
	var crds []*unstructured.Unstructured
	for _, crd := range a.Chart.crds {
		crds = append(crds, crd.DeepCopy())
	}
	a.Objects = annotated(a.Name, append(crds, objects...))
	return a
}

func (c *Chart) render(setting helm.Setting) (objects []*unstructured.Unstructured, hooks []byte, err error) {
	manifest, hooks, err := c.Render(setting)
	if err == nil {
		manifest, err = c.edit(manifest)
	}
	if err == nil {
		objects, err = c.objectsIn(setting.Name, manifest)
	}
	return objects, hooks, c.discreet(err)
}

// edit gives the manifest as the release stores it.
func (c *Chart) edit(manifest []byte) ([]byte, error) {
	editor := c.editor.fork()
	manifest = editor.replace(manifest)
	if len(editor.patches) == 0 {
		return manifest, editor.unused()
	}
	objects, err := c.placed(manifest)
	if err == nil {
		objects, err = editor.patch(objects)
	}
	var edited []byte
	for _, object := range objects {
		text, _ := yaml.Marshal(object.Object) // it came from JSON, so it encodes
		edited = fmt.Appendf(edited, "---\n%s", text)
	}
	return edited, cmp.Or(err, editor.unused())
}

// placed parses a manifest, and puts the objects that name no namespace in the release's.
func (c *Chart) placed(manifest []byte) ([]*unstructured.Unstructured, error) {
	objects, err := parseRendered(manifest)
	for _, object := range objects {
		// The API drops the namespace from any other kind that has none. These would be the commonest to show one in a plan.
		ref := declared(object)
		clusterWide := ref.wave() == foundations || ref.wave() == hooks || ref.Group == rbacv1.GroupName && strings.HasPrefix(ref.Kind, "Cluster")
		if ref.Namespace == "" && !clusterWide {
			object.SetNamespace(c.Namespace)
		}
	}
	return objects, err
}

// objectsIn gives the objects of a stored manifest, marked as Helm marks them.
func (c *Chart) objectsIn(release string, manifest []byte) ([]*unstructured.Unstructured, error) {
	objects, err := c.placed(manifest)
	for _, object := range objects {
		object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{managedByKey: "Helm"}))
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{releaseKey: release, releaseNamespaceKey: c.Namespace}))
	}
	return objects, err
}

// shortestSecret keeps values such as "true" from garbling every message.
const shortestSecret = 5

// discreet hides the values that an error quotes, as one from a chart's schema does.
func (c *Chart) discreet(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	for _, value := range slices.SortedFunc(slices.Values(c.private), func(a, b string) int { return len(b) - len(a) }) {
		if len(value) >= shortestSecret {
			text = strings.ReplaceAll(text, value, "(hidden)")
		}
	}
	return errors.New(strings.TrimSpace(text))
}

// apisDefinedBy names what the CRDs among these objects serve, as a chart's templates ask for it.
func apisDefinedBy(objects []*unstructured.Unstructured) (apis []string) {
	for _, object := range objects {
		if kind, isCRD := kindDefinedBy(object); isCRD {
			for _, version := range mapsAt(object.Object, "spec", "versions") {
				api := fmt.Sprint(kind.Group, "/", version["name"])
				apis = append(apis, api, api+"/"+kind.Kind)
			}
		}
	}
	return apis
}
