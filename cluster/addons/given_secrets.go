package addons

import (
	"encoding/base64"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	tokens "k8s.io/kubernetes/cmd/kubeadm/app/apis/bootstraptoken/v1"

	"kedge/cluster/helm"
	"kedge/cluster/nodes"
	"kedge/spec"
)

// secretObjects are the Secrets that an addon lists.
func secretObjects(wanted []spec.SecretObject) (objects []*unstructured.Unstructured) {
	for _, want := range wanted {
		secret := corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: want.Name, Namespace: want.Namespace}, Type: corev1.SecretType(want.Type), Data: map[string][]byte{}}
		for key, text := range want.Plain {
			secret.Data[key] = []byte(text)
		}
		for key, value := range want.Data {
			secret.Data[key] = []byte(value.Reveal())
		}
		objects = append(objects, objectOf(&secret))
	}
	return objects
}

// joinToken keeps the cluster file's token as an addon, which is put back if it is deleted, and pruned if the file drops it.
func joinToken(want spec.Cluster) []Addon {
	token, err := nodes.ParseToken(want.JoinToken.Reveal())
	if err != nil { // spec has checked any that there is
		return nil
	}
	token.Description = "the cluster file's joinToken"
	addon := newAddon(spec.JoinTokenAddon, []*unstructured.Unstructured{objectOf(tokens.BootstrapTokenToSecret(new(token.Bootstrap())))})
	addon.Before = true // hosts may be waiting for it
	return []Addon{addon}
}

func objectOf(secret *corev1.Secret) *unstructured.Unstructured {
	data := map[string]any{}
	for key, value := range secret.Data {
		data[key] = base64.StdEncoding.EncodeToString(value)
	}
	object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "data": data}}
	object.SetName(secret.Name)
	object.SetNamespace(secret.Namespace)
	if secret.Type != "" {
		object.Object["type"] = string(secret.Type)
	}
	return object
}

// secretValues nests a chart's secret values under their paths.
func secretValues(wanted map[string]spec.Secret) (values map[string]any) {
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		one := map[string]any{}
		_ = unstructured.SetNestedField(one, wanted[key].Reveal(), spec.ValuePath(key)...) // nothing is in its way
		values = helm.MergeValues(values, one)
	}
	return values
}
