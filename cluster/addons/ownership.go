package addons

import (
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	"kedge/remote/kube"
)

// kubectlManagers are the names under which kubectl installs a manifest.
var kubectlManagers = sets.New("kubectl-client-side-apply", "kubectl-create", "kubectl")

// stampOf sums up which fields kedge owns, and is "" if it owns none. Whoever
// changes or removes one of them takes it from kedge and so changes the stamp,
// which a controller that writes the status, or fields of its own, does not.
func stampOf(live metav1.Object) string {
	for _, entry := range live.GetManagedFields() {
		if entry.Manager == kube.FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == "" {
			return hash([]any{live.GetUID(), entry.Time, entry.FieldsV1})
		}
	}
	return ""
}

// holds reports whether the object, which is nil if missing, is certainly as
// wanted. A Secret never is, since its digest leaves out the values.
func (e Entry) holds(want *unstructured.Unstructured, live *metav1.PartialObjectMetadata) bool {
	if e.is(secretKind) || e.Digest != digestOf(want) {
		return false
	}
	if live == nil {
		return expires(want)
	}
	return live.DeletionTimestamp == nil && e.Stamp == stampOf(live)
}

// expires reports whether this is a Job that asks to be deleted once it has run.
func expires(object *unstructured.Unstructured) bool {
	_, hasTTL, _ := unstructured.NestedInt64(object.Object, "spec", "ttlSecondsAfterFinished")
	return hasTTL && declared(object).is(jobKind)
}

// deletable reports whether the object is there and kedge applied it as part of this addon.
func deletable(live *metav1.PartialObjectMetadata, addon string) bool {
	return live != nil && live.Annotations[ownerKey] == addon && stampOf(live) != ""
}

// installedByKubectl reports whether kubectl made the object and kedge has yet to take it over.
func installedByKubectl(live metav1.Object) bool {
	return stampOf(live) == "" && slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return kubectlManagers.Has(entry.Manager) && entry.Subresource == ""
	})
}

// takeOver gives kubectl's fields to kedge, so that the next apply removes those that the manifest no longer has.
func (t target) takeOver(ctx context.Context, live *metav1.PartialObjectMetadata) error {
	live = live.DeepCopy()
	for i, entry := range live.ManagedFields {
		// csaupgrade moves only updates, and `kubectl apply --server-side` leaves an apply.
		if kubectlManagers.Has(entry.Manager) && entry.Subresource == "" {
			live.ManagedFields[i].Operation = metav1.ManagedFieldsOperationUpdate
		}
	}
	if err := csaupgrade.UpgradeManagedFields(live, kubectlManagers, kube.FieldManager); err != nil {
		return err
	}
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"resourceVersion": live.ResourceVersion, "managedFields": live.ManagedFields},
	})
	if err != nil {
		return err
	}
	_, err = t.api().Patch(ctx, t.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: kube.FieldManager})
	return err
}
