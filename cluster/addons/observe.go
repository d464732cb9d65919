package addons

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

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
	// Definitions has, while a CRD is left over, that of each wanted custom kind. It is "" for a kind that is not served.
	Definitions map[string]string `json:"definitions,omitempty"`
	// Releases has those of the charts, by addon.
	Releases map[string]Release `json:"releases,omitempty"`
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
// Taken is an object of a Helm release that is no addon's.
const (
	Unchanged Change = "unchanged"
	Create    Change = "create"
	Update    Change = "update"
	Immutable Change = "immutable"
	Invalid   Change = "invalid"
	Unknown   Change = "unknown"
	Taken     Change = "taken"
)

// Observe compares the addons with the cluster, and changes nothing. An object
// that nobody has touched since kedge applied it costs one small request.
func Observe(ctx context.Context, client *kube.Client, addons []Addon, records map[string]Record) (Facts, error) {
	served := newCatalog(client, records)
	facts, err := observeReleases(ctx, served, addons, records)
	if err != nil {
		return Facts{}, err
	}
	type wanted struct {
		addon  Addon
		object *unstructured.Unstructured
	}
	var all []wanted
	addons = facts.Rendered(addons)
	for _, addon := range addons {
		facts.Findings[addon.Name] = map[string]Finding{}
		for _, object := range addon.Objects {
			all = append(all, wanted{addon, object})
		}
	}
	findings := make([]Finding, len(all))
	err = cmp.Or(each(all, func(i int, want wanted) (err error) {
		if want.addon.OnlyPatches {
			findings[i], err = examinePatch(ctx, served, want.object)
		} else {
			findings[i], err = examine(ctx, served, want.object, records[want.addon.Name], facts.Releases[want.addon.Name].Current)
		}
		return err
	})...)
	if err != nil {
		return Facts{}, err
	}
	for i, want := range all {
		facts.Findings[want.addon.Name][declared(want.object).key()] = findings[i]
	}
	served = newCatalog(client, nil)
	if facts.Leftovers, err = leftovers(ctx, served, facts.Records, ownersOf(addons, facts)); err != nil {
		return Facts{}, err
	}
	if slices.ContainsFunc(slices.Concat(slices.Collect(maps.Values(facts.Leftovers))...), func(ref Ref) bool { return ref.is(crdKind) }) {
		facts.Definitions = definitions(ctx, served, findings)
	}
	return facts, nil
}

// definitions leaves out a kind that it cannot ask about, which spares every CRD of that group.
func definitions(ctx context.Context, served *catalog, findings []Finding) map[string]string {
	found := map[string]string{}
	for _, finding := range findings {
		kind := finding.Ref.groupKind().String()
		if _, asked := found[kind]; asked || finding.Ref.wave() != customResources {
			continue
		}
		switch place, err := served.find(ctx, finding.Ref); {
		case err == nil:
			found[kind] = place.resource.GroupResource().String()
		case errors.Is(err, errNotServed):
			found[kind] = ""
		}
	}
	return found
}

// observeReleases starts the facts. What an addon inherits counts as recorded, so that it can be pruned.
func observeReleases(ctx context.Context, served *catalog, addons []Addon, records map[string]Record) (Facts, error) {
	facts := Facts{Records: map[string]Record{}, Findings: map[string]map[string]Finding{}, Releases: map[string]Release{}}
	maps.Copy(facts.Records, records)
	charts := slices.DeleteFunc(slices.Clone(addons), func(addon Addon) bool { return addon.Chart == nil })
	releases := make([]Release, len(charts))
	err := cmp.Or(each(charts, func(i int, addon Addon) (err error) {
		if releases[i], err = observeRelease(ctx, served, addon, records[addon.Name]); err != nil {
			return fmt.Errorf("the release of addon %s: %w", addon.Name, err)
		}
		return nil
	})...)
	for i, addon := range charts {
		if facts.Releases[addon.Name] = releases[i]; len(releases[i].Inherited) > 0 {
			facts.Records[addon.Name] = records[addon.Name].with(releases[i].Inherited)
		}
	}
	return facts, err
}

// examine lets be what programs have changed in a release that is current. Charts are written for
// Helm, which would, and many leave a placeholder for a hook or a controller to fill in.
func examine(ctx context.Context, served *catalog, want *unstructured.Unstructured, record Record, current bool) (Finding, error) {
	place, err := served.locate(ctx, want)
	if err != nil {
		return unlocated(declared(want), err)
	}
	dryRun := sync.OnceValues(func() (*unstructured.Unstructured, error) { return place.dryRun(ctx, want) })
	if !current && record.entry(place.Ref).Digest != digestOf(want) { // it will be needed, so it need not wait for the metadata
		var ahead sync.WaitGroup
		defer ahead.Wait()
		ahead.Go(func() { _, _ = dryRun() })
	}
	live, err := place.metadata(ctx)
	switch {
	case err != nil:
		return unexamined(place.Ref, err)
	case record.entry(place.Ref).holds(want, live), current && live != nil && live.DeletionTimestamp == nil && !editedByHand(live):
		return Finding{Ref: place.Ref, Change: Unchanged}, nil
	case live == nil || live.DeletionTimestamp != nil:
		// Any other failure may be for want of something that the apply makes first.
		if _, err := dryRun(); isInvalid(err) && live == nil {
			return Finding{place.Ref, Invalid, describe(place.Ref, err)}, nil
		}
		return Finding{Ref: place.Ref, Change: Create}, nil
	case rivalRelease(live, want) != "":
		return Finding{place.Ref, Taken, "it belongs to the Helm release " + rivalRelease(live, want)}, nil
	}
	return tryUpdate(ctx, place, want, dryRun)
}

func tryUpdate(ctx context.Context, place target, want *unstructured.Unstructured, dryRun func() (*unstructured.Unstructured, error)) (Finding, error) {
	live, err := place.api().Get(ctx, place.Name, metav1.GetOptions{})
	if err != nil {
		return unexamined(place.Ref, err)
	}
	next, err := dryRun()
	from := predecessor(live, want)
	switch {
	case err != nil:
		return rejected(place.Ref, err, from != "")
	case from == "":
		return compared(place.Ref, "", live, next), nil
	}
	previewTakeOver(live, next, want)
	return compared(place.Ref, " (taken over from "+from+": what only its manifest had is removed)", live, next), nil
}

func compared(ref Ref, remark string, live, next *unstructured.Unstructured) Finding {
	if changes := diff(ref, remark, live, next); changes != "" {
		return Finding{ref, Update, changes}
	}
	return Finding{Ref: ref, Change: Unchanged}
}

// rejected is the finding of a dry run that failed.
func rejected(ref Ref, err error, takingOver bool) (Finding, error) {
	switch {
	case isImmutable(err):
		return Finding{ref, Immutable, describe(ref, err)}, nil
	case isInvalid(err) && !takingOver:
		return Finding{ref, Invalid, describe(ref, err)}, nil
	case isInvalid(err), apierrors.IsForbidden(err) && !kube.IsDenied(err):
		// The fault may lie with the predecessor's fields, which go first, or with a rule that the apply changes.
		return Finding{ref, Unknown, describe(ref, err)}, nil
	}
	return unexamined(ref, err)
}

// unlocated counts on a CRD to bring a kind that is not served, unless its group is one of Kubernetes' own.
func unlocated(ref Ref, err error) (Finding, error) {
	switch {
	case !errors.Is(err, errNotServed):
		return unexamined(ref, err)
	case ref.wave() == customResources:
		return Finding{Ref: ref, Change: Create}, nil
	}
	return Finding{ref, Invalid, err.Error()}, nil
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
			remains[i] = err != nil || entry.deletable(live, addon)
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
