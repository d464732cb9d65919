package addons

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kedge/plan"
)

// DryRun has a throwaway cluster's API judge addons without running them. It does make their
// namespaces and CRDs, since the API validates no object that lacks those.
// unjudged names the objects on which the API gave no verdict.
func DryRun(ctx context.Context, env plan.Env, addons []Addon) (rejections []plan.Problem, unjudged []string, err error) {
	client, err := env.API(ctx)
	if err != nil {
		return nil, nil, err
	}
	facts, err := observeReleases(ctx, newCatalog(client, nil), addons, nil)
	if err != nil {
		return nil, nil, err
	}
	addons = facts.Rendered(addons)
	if err := layFoundations(ctx, env, addons); err != nil {
		return nil, nil, err
	}
	served := newCatalog(client, nil)
	for _, addon := range addons {
		rejections = append(rejections, comparison{facts: facts}.releaseRefusals(addon)...)
		findings := make([]Finding, len(addon.Objects))
		err := cmp.Or(each(addon.Objects, func(i int, object *unstructured.Unstructured) (err error) {
			findings[i], err = judge(ctx, served, addon, object)
			return err
		})...)
		if err != nil {
			return nil, nil, err
		}
		for _, finding := range findings {
			switch where := fmt.Sprintf("addon %s, %s", addon.Name, finding.Ref); finding.Change {
			case Invalid:
				rejections = append(rejections, plan.Problem{Name: "addon-invalid", Where: where, Cause: finding.Detail, Remedy: "Correct the manifest, or move to a release of it that fits this Kubernetes."})
			case Unknown:
				unjudged = append(unjudged, where)
			}
		}
	}
	return rejections, unjudged, nil
}

func judge(ctx context.Context, served *catalog, addon Addon, object *unstructured.Unstructured) (Finding, error) {
	ref := declared(object)
	place, err := served.locate(ctx, object)
	if err != nil {
		finding, err := unlocated(ref, err)
		if finding.Change == Create { // its CRD comes from elsewhere
			finding.Change = Unknown
		}
		return finding, err
	}
	if addon.OnlyPatches {
		if live, err := place.metadata(ctx); live == nil {
			return Finding{Ref: ref, Change: Unknown}, err
		}
		return examinePatch(ctx, served, object)
	}
	if _, err := place.dryRun(ctx, object); err != nil {
		return rejected(place.Ref, err, false)
	}
	return Finding{Ref: place.Ref, Change: Create}, nil
}

// layFoundations passes over an invalid one, which is reported when it is judged.
func layFoundations(ctx context.Context, env plan.Env, addons []Addon) error {
	client, err := env.API(ctx)
	if err != nil {
		return err
	}
	foundation := map[Ref]*unstructured.Unstructured{}
	for _, addon := range addons {
		for _, object := range addon.Objects {
			if declared(object).is(crdKind) && !addon.OnlyPatches {
				foundation[declared(object)] = object
			}
			namespace := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": namespaceKind.Kind}}
			namespace.SetName(namespaceOf(object))
			foundation[declared(namespace)] = namespace
		}
	}
	served, objects := newCatalog(client, nil), slices.Collect(maps.Values(foundation))
	errs := each(objects, func(_ int, object *unstructured.Unstructured) error {
		place, err := served.locate(ctx, object)
		if err != nil {
			return err
		}
		if live, err := place.metadata(ctx); live != nil || err != nil {
			return err
		}
		_, err = place.apply(ctx, object)
		return err
	})
	var crds established
	for i, err := range errs {
		if ref := declared(objects[i]); err == nil && ref.is(crdKind) {
			crds = append(crds, ref.Name)
		} else if err != nil && !isInvalid(err) && !errors.Is(err, errNotServed) {
			return objectError{ref, err}
		}
	}
	return plan.Await{Gate: crds}.Do(ctx, env)
}
