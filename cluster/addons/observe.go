package addons

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kedge/remote/kube"
)

// Facts is how the cluster differs from the addons. The zero value is a cluster that does not exist yet.
type Facts struct {
	// Records is what kedge has applied, by addon.
	Records map[string]Record `json:"records,omitempty"`
	// Findings has the wanted objects, by addon and then by the key of the name that the manifest gives.
	Findings map[string]map[string]Finding `json:"findings,omitempty"`
	// Leftovers has, by addon, the objects that kedge applied and that are there although no addon wants them.
	Leftovers map[string][]Ref `json:"leftovers,omitempty"`
}

// Finding is what applying one object would do.
type Finding struct {
	Ref    Ref    `json:"ref"`
	Change Change `json:"change"`
	// Detail is the diff of an update, or else what the API said.
	Detail string `json:"detail,omitempty"`
}

// Change is the outcome of comparing an object with its manifest.
type Change string

// Immutable and Invalid are dry runs that the API rejected. Unknown is one that it could not make.
const (
	Unchanged Change = "unchanged"
	Create    Change = "create"
	Update    Change = "update"
	Immutable Change = "immutable"
	Invalid   Change = "invalid"
	Unknown   Change = "unknown"
)

// Observe compares the addons with the cluster, and changes nothing. An object
// that nobody has touched since kedge applied it costs one small request.
func Observe(ctx context.Context, client *kube.Client, addons []Addon, records map[string]Record) (Facts, error) {
	type wanted struct {
		addon  string
		object *unstructured.Unstructured
	}
	var all []wanted
	facts := Facts{Records: records, Findings: map[string]map[string]Finding{}}
	for _, addon := range addons {
		facts.Findings[addon.Name] = map[string]Finding{}
		for _, object := range addon.Objects {
			all = append(all, wanted{addon.Name, object})
		}
	}
	served := newCatalog(client, records)
	findings := make([]Finding, len(all))
	err := cmp.Or(each(all, func(i int, want wanted) (err error) {
		findings[i], err = examine(ctx, served, want.object, records[want.addon])
		return err
	})...)
	if err != nil {
		return Facts{}, err
	}
	for i, want := range all {
		facts.Findings[want.addon][declared(want.object).key()] = findings[i]
	}
	facts.Leftovers, err = leftovers(ctx, newCatalog(client, nil), records, ownersOf(addons, facts))
	return facts, err
}

func examine(ctx context.Context, served *catalog, want *unstructured.Unstructured, record Record) (Finding, error) {
	place, err := served.locate(ctx, want)
	if errors.Is(err, errNotServed) {
		return Finding{Ref: declared(want), Change: Create}, nil
	}
	if err != nil {
		return unexamined(declared(want), err)
	}
	live, err := place.metadata(ctx)
	switch {
	case err != nil:
		return unexamined(place.Ref, err)
	case record.entry(place.Ref).holds(want, live):
		return Finding{Ref: place.Ref, Change: Unchanged}, nil
	case live == nil || live.DeletionTimestamp != nil:
		// Any other failure may be for want of something that the apply makes first.
		if _, err := place.apply(ctx, want, metav1.DryRunAll); isInvalid(err) && live == nil {
			return Finding{place.Ref, Invalid, describe(place.Ref, err)}, nil
		}
		return Finding{Ref: place.Ref, Change: Create}, nil
	}
	return tryUpdate(ctx, place, want)
}

func tryUpdate(ctx context.Context, place target, want *unstructured.Unstructured) (Finding, error) {
	live, err := place.api().Get(ctx, place.Name, metav1.GetOptions{})
	if err != nil {
		return unexamined(place.Ref, err)
	}
	next, err := place.apply(ctx, want, metav1.DryRunAll)
	takingOver := installedByKubectl(live)
	switch {
	case isImmutable(err):
		return Finding{place.Ref, Immutable, describe(place.Ref, err)}, nil
	case isInvalid(err) && !takingOver:
		return Finding{place.Ref, Invalid, describe(place.Ref, err)}, nil
	case isInvalid(err), apierrors.IsForbidden(err) && !kube.IsDenied(err):
		// The fault may lie with kubectl's fields, which go first, or with a rule that the apply changes.
		return Finding{place.Ref, Unknown, describe(place.Ref, err)}, nil
	case err != nil:
		return unexamined(place.Ref, err)
	case takingOver:
		previewTakeOver(live, next, want)
	}
	if changes := diff(place.Ref, live, next); changes != "" {
		return Finding{place.Ref, Update, changes}, nil
	}
	return Finding{Ref: place.Ref, Change: Unchanged}, nil
}

// unexamined lets the plan go on past a broken webhook or aggregated API, which it may be about to repair.
func unexamined(ref Ref, err error) (Finding, error) {
	if isUnanswered(err) || apierrors.IsNotFound(err) {
		return Finding{ref, Unknown, describe(ref, err)}, nil
	}
	return Finding{}, objectError{ref, err}
}

func isUnanswered(err error) bool {
	return apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err)
}

func leftovers(ctx context.Context, served *catalog, records map[string]Record, wanted owners) (map[string][]Ref, error) {
	found := map[string][]Ref{}
	for addon, record := range records {
		remains := make([]bool, len(record.Objects))
		err := cmp.Or(each(record.Objects, func(i int, entry Entry) error {
			if wanted[entry.Ref] != "" {
				return nil
			}
			_, live, err := served.lookUp(ctx, entry.Ref)
			if err != nil && !isUnanswered(err) {
				return fmt.Errorf("%s: %w", entry.Ref, err)
			}
			// One that cannot be read is assumed to be there. Prune looks again before it deletes.
			remains[i] = err != nil || deletable(live, addon)
			return nil
		})...)
		if err != nil {
			return nil, err
		}
		for i, entry := range record.Objects {
			if remains[i] {
				found[addon] = append(found[addon], entry.Ref)
			}
		}
	}
	return found, nil
}
