package addons

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kedge/plan"
	"kedge/spec"
)

// Load fetches and parses every source. The addons are in the file's order, with any joinToken last, and are whole only if there is no problem.
func Load(ctx context.Context, want spec.Cluster) ([]Addon, []plan.Problem) {
	return (&loader{want: want, web: http.DefaultTransport}).load(ctx)
}

type loader struct {
	want spec.Cluster
	web  http.RoundTripper
	// kustomizing lets one build run at a time, as kustomize keeps its schema in a global.
	kustomizing sync.Mutex
}

func (l *loader) load(ctx context.Context) ([]Addon, []plan.Problem) {
	addons := make([]Addon, len(l.want.Addons))
	problems := make([][]plan.Problem, len(addons))
	var group sync.WaitGroup
	for i, want := range l.want.Addons {
		addons[i] = Addon{Name: want.Name, Wait: want.Wait == nil || *want.Wait, Before: want.When == "before"}
		group.Go(func() { problems[i] = l.fill(ctx, &addons[i], want, fmt.Sprintf("addons[%d]", i)) })
	}
	group.Wait()

	// Manifests often repeat one Namespace word for word. It belongs to the first that is applied.
	seen := map[string]bool{}
	repeats := func(object *unstructured.Unstructured) bool {
		sum := hash(object.Object)
		repeated := seen[sum]
		seen[sum] = true
		return repeated
	}
	var defined []string
	for _, before := range []bool{true, false} {
		for i := range addons {
			switch addon := &addons[i]; {
			case addon.Before != before:
				continue
			case addon.Chart != nil:
				addon.Chart.crds = slices.DeleteFunc(addon.Chart.crds, repeats)
				addon.Chart.coming = slices.Concat(defined, apisDefinedBy(addon.Chart.crds))
				addon.renderOffline()
			case addon.OnlyPatches:
				addon.Digest = digestOfAll(addon.Objects)
			default:
				addon.own(slices.DeleteFunc(addon.Objects, repeats))
			}
			defined = append(defined, apisDefinedBy(addons[i].Objects)...)
		}
	}
	return append(addons, joinToken(l.want)...), slices.Concat(problems...)
}

// fill gives the addon its objects or its chart.
func (l *loader) fill(ctx context.Context, addon *Addon, want spec.Addon, field string) (problems []plan.Problem) {
	switch {
	case want.Name == FlannelName:
		return []plan.Problem{{
			Name: "addon-name", Where: field + ".name",
			Cause: FlannelName + " is the name of kedge's own network addon", Remedy: "Choose another name.",
		}}
	case want.Chart != "":
		addon.Chart, problems = l.chart(ctx, want, field)
	case len(want.Secrets) > 0:
		addon.Objects = secretObjects(want.Secrets)
	case want.OnlyPatches():
		addon.OnlyPatches = true
		addon.Objects, problems = livePatches(want.Patches, field)
	default:
		addon.Objects, problems = l.manifests(ctx, want, field)
	}
	return problems
}

func (l *loader) manifests(ctx context.Context, want spec.Addon, field string) ([]*unstructured.Unstructured, []plan.Problem) {
	sources, where := []source{{text: []byte(want.Content)}}, field+".content"
	if want.Manifest != "" {
		var err error
		where = field + ".manifest"
		if sources, err = l.read(ctx, want.Manifest); err != nil {
			return nil, unreadable(where, err, "Name a manifest, a folder, a kustomization or an HTTPS URL that this machine can read.")
		}
	}
	if err := verify(sources, want.SHA256); err != nil {
		return nil, mismatched(field, err)
	}

	var objects []*unstructured.Unstructured
	var problems []plan.Problem
	editor := newEditor(want)
	for _, source := range sources {
		parsed, errs := parse(editor.replace(source.utf8()))
		objects = append(objects, parsed...)
		for _, err := range errs {
			if source.name != "" {
				err = fmt.Errorf("%s, %w", source.name, err)
			}
			problems = append(problems, plan.Problem{Name: "addon-manifest", Where: where, Cause: err.Error(), Remedy: "Correct the manifest."})
		}
	}
	if len(problems) > 0 {
		return nil, problems
	}
	objects, err := editor.patch(objects)
	if err == nil {
		err = editor.unused()
	}
	switch {
	case err != nil:
		return nil, unfitting(field, err)
	case len(objects) == 0: // an empty download must not read as a wish to delete everything
		return nil, []plan.Problem{{
			Name: "addon-empty", Where: where, Cause: "the source has no objects",
			Remedy: "Correct the source, or remove the addon to delete its objects.",
		}}
	}
	return objects, nil
}

func unreadable(where string, err error, remedy string) []plan.Problem {
	return []plan.Problem{{Name: "addon-source", Where: where, Cause: err.Error(), Remedy: remedy}}
}

func mismatched(field string, err error) []plan.Problem {
	return []plan.Problem{{
		Name: "addon-checksum", Where: field + ".sha256", Cause: err.Error(),
		Remedy: "Check that the source is the one that you mean, then correct sha256.",
	}}
}

func unfitting(field string, err error) []plan.Problem {
	return []plan.Problem{{Name: "addon-patch", Where: field, Cause: err.Error(), Remedy: "Make it fit this version of the source, or remove it."}}
}
