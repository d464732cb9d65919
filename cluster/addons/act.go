package addons

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kedge/plan"
	"kedge/remote/kube"
)

var errTerminating = errors.New("waiting for it to be deleted")

// Apply is the action of bringing an addon's objects to their manifests.
type Apply struct{ Addon Addon }

// Do records the objects, then applies those that may differ, wave by wave.
func (a Apply) Do(ctx context.Context, env plan.Env) error {
	return withRecord(ctx, env, a.Addon.Name, func(r *recorded) error {
		var first, rest []*unstructured.Unstructured
		var crds established
		hasCustom := false
		for _, object := range a.Addon.Objects {
			ref := declared(object)
			hasCustom = hasCustom || ref.wave() == customResources
			if ref.is(crdKind) {
				crds = append(crds, ref.Name)
			}
			if ref.wave() == foundations {
				first = append(first, object)
			} else {
				rest = append(rest, object)
			}
		}
		err := r.apply(ctx, first)
		if err == nil {
			err = plan.Await{Gate: crds}.Do(ctx, env)
		}
		if err == nil {
			stale := func(err error) bool { return hasCustom && errors.As(err, new(plan.Problem)) }
			err = outlast(ctx, env, schemaPatience, stale, func() error { return r.apply(ctx, rest) })
		}
		if err == nil {
			r.Stage = Done
			if a.Addon.waits() {
				r.Stage = Waiting
			}
		}
		// Saved after a failure too, so that the next attempt passes over what is done.
		return worst([]error{err, r.save(ctx)})
	})
}

// Finish is the action of recording that the addon of this name has rolled out.
type Finish string

// Do leaves a record alone unless it is waiting.
func (f Finish) Do(ctx context.Context, env plan.Env) error {
	return withRecord(ctx, env, string(f), func(r *recorded) error {
		if r.Stage == Waiting {
			r.Stage = Done
		}
		return r.save(ctx)
	})
}

// Prune is the action of taking objects out of an addon.
type Prune struct {
	Addon string
	// Delete goes from the cluster and the record, and Forget only from the record.
	Delete, Forget []Ref
	// Whole deletes the record too.
	Whole bool
}

// Do deletes in the reverse order of Apply, and only what is still this addon's.
func (p Prune) Do(ctx context.Context, env plan.Env) error {
	return withRecord(ctx, env, p.Addon, func(r *recorded) error {
		served := newCatalog(r.client, nil)
		for current := hooks; current >= foundations; current-- {
			err := worst(each(p.Delete, func(_ int, ref Ref) error {
				if ref.wave() != current {
					return nil
				}
				return classify(ref, p.delete(ctx, served, ref))
			}))
			if err != nil {
				return err
			}
		}
		if p.Whole {
			return deleteRecord(ctx, r.client, p.Addon)
		}
		r.Objects = slices.DeleteFunc(r.Objects, func(entry Entry) bool {
			return slices.Contains(p.Delete, entry.Ref) || slices.Contains(p.Forget, entry.Ref)
		})
		return r.save(ctx)
	})
}

func (p Prune) delete(ctx context.Context, served *catalog, ref Ref) error {
	place, live, err := served.lookUp(ctx, ref)
	if err != nil || !deletable(live, p.Addon) {
		return err
	}
	if live.DeletionTimestamp == nil {
		err := place.api().Delete(ctx, ref.Name, metav1.DeleteOptions{
			Preconditions:     metav1.NewUIDPreconditions(string(live.UID)),
			PropagationPolicy: new(metav1.DeletePropagationBackground), // a Job's default leaves its pods
		})
		if kube.IgnoreMissing(err) != nil {
			return err
		}
	}
	// The operator that must finalize it may be the next to go.
	if ref.wave() == customResources && len(live.Finalizers) > 0 {
		return plan.Passing(fmt.Errorf("%w: it has the finalizers %s", errTerminating, strings.Join(live.Finalizers, ", ")))
	}
	return nil
}

// recorded is an addon's record while an action works on it.
type recorded struct {
	Record
	addon  string
	client *kube.Client
	saved  string // the hash of what the cluster has
}

func withRecord(ctx context.Context, env plan.Env, addon string, work func(*recorded) error) error {
	return outlastForbidden(ctx, env, func() error {
		client, err := env.API(ctx)
		if err != nil {
			return err
		}
		record, err := readRecord(ctx, client, addon)
		if err != nil {
			return err
		}
		return work(&recorded{record, addon, client, hash(record)})
	})
}

// save writes the record if it has changed.
func (r *recorded) save(ctx context.Context) error {
	sum := hash(r.Record)
	if sum == r.saved {
		return nil
	}
	if err := writeRecord(ctx, r.client, r.addon, r.Record); err != nil {
		return err
	}
	r.saved = sum
	return nil
}

// apply goes on past an object that must wait, since a later one may be what it waits for.
func (r *recorded) apply(ctx context.Context, objects []*unstructured.Unstructured) error {
	served := newCatalog(r.client, nil)
	places := make([]target, len(objects))
	errs := each(objects, func(i int, object *unstructured.Unstructured) (err error) {
		places[i], err = served.locate(ctx, object)
		return classify(declared(object), err)
	})

	// The record comes first, so that a run that is killed leaves nothing unlisted.
	r.Stage = Applying
	for i, place := range places {
		if errs[i] == nil && r.index(place.Ref) < 0 {
			r.Objects = append(r.Objects, Entry{Ref: place.Ref, Resource: place.resource.Resource})
		}
	}
	if err := r.save(ctx); err != nil {
		return err
	}

	entries := make([]*Entry, len(objects))
	for i, place := range places {
		if errs[i] == nil {
			entries[i] = &r.Objects[r.index(place.Ref)]
		}
	}
	for current := foundations; current <= hooks; current++ {
		if err := worst(errs); err != nil && !plan.IsPassing(err) {
			return err
		}
		errs = append(errs, each(places, func(i int, place target) error {
			if entries[i] == nil || place.wave() != current {
				return nil
			}
			return classify(place.Ref, place.converge(ctx, objects[i], entries[i]))
		})...)
	}
	return worst(errs)
}

// converge applies the object unless its entry proves that needless, and updates the entry.
func (t target) converge(ctx context.Context, want *unstructured.Unstructured, entry *Entry) error {
	live, err := t.metadata(ctx)
	switch {
	case err != nil:
		return err
	case entry.holds(want, live):
		return nil
	case live != nil && live.DeletionTimestamp != nil:
		return plan.Passing(errTerminating)
	case live != nil && installedByKubectl(live):
		if err := t.takeOver(ctx, live); err != nil {
			return err
		}
	}
	applied, err := t.apply(ctx, want)
	if err != nil {
		return err
	}
	entry.Resource, entry.Digest, entry.Stamp = t.resource.Resource, digestOf(want), stampOf(applied)
	return nil
}
