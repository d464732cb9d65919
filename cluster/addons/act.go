package addons

import (
	"cmp"
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kedge/plan"
	"kedge/remote/kube"
)

var errTerminating = errors.New("waiting for it to be deleted")

// Apply is the action of bringing an addon's objects to their manifests.
type Apply struct {
	Addon Addon
	// Recreate has the objects that are deleted and made anew if a field of theirs cannot change.
	Recreate []Ref
}

// Do records the objects, then applies those that may differ, wave by wave.
func (a Apply) Do(ctx context.Context, env plan.Env) error {
	var first, rest []*unstructured.Unstructured
	hasCustom := slices.ContainsFunc(a.Addon.Objects, func(object *unstructured.Unstructured) bool { return declared(object).wave() == customResources })
	for _, object := range a.Addon.Objects {
		if hasCustom && declared(object).wave() != foundations {
			rest = append(rest, object)
		} else {
			first = append(first, object)
		}
	}
	return withAPI(ctx, env, func(client *kube.Client) error {
		located := make(chan *batch, 1)
		go func() { located <- locate(ctx, client, first, a.Recreate) }()
		r, err := openRecord(ctx, client, a.Addon.Name)
		if err != nil {
			return err
		}
		if err = (<-located).apply(ctx, env, r); err == nil && hasCustom {
			stale := func(err error) bool { return errors.As(err, new(plan.Problem)) }
			err = outlast(ctx, env, schemaPatience, stale, func() error { return locate(ctx, client, rest, a.Recreate).apply(ctx, env, r) })
		}
		if err == nil {
			r.Stage = a.Addon.stageOnceApplied()
		}
		// Saved after a failure too, so that the next attempt passes over what is done.
		return diagnosable(client, worst([]error{err, r.save(ctx)}))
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

// recorded is an addon's record while an action works on it.
type recorded struct {
	Record
	addon  string
	client *kube.Client
	saved  string // the hash of what the cluster has
}

func openRecord(ctx context.Context, client *kube.Client, addon string) (*recorded, error) {
	record, err := readRecord(ctx, client, addon)
	return &recorded{record, addon, client, hash(record)}, err
}

func withRecord(ctx context.Context, env plan.Env, addon string, work func(*recorded) error) error {
	return withAPI(ctx, env, func(client *kube.Client) error {
		r, err := openRecord(ctx, client, addon)
		if err != nil {
			return err
		}
		return work(r)
	})
}

func withAPI(ctx context.Context, env plan.Env, work func(*kube.Client) error) error {
	return outlastForbidden(ctx, env, func() error {
		client, err := env.API(ctx)
		if err != nil {
			return err
		}
		return work(client)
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

// converge applies the object unless its entry proves that needless, and updates the entry.
func (t target) converge(ctx context.Context, want *unstructured.Unstructured, live *metav1.PartialObjectMetadata, entry *Entry) error {
	switch {
	case entry.holds(want, live):
		return nil
	case live != nil && live.DeletionTimestamp != nil:
		return plan.Passing(errTerminating)
	case live != nil && predecessor(live, want) != "":
		if err := t.takeOver(ctx, live, managersOf[predecessor(live, want)]); err != nil {
			return err
		}
	}
	applied, err := t.apply(ctx, want)
	if err != nil {
		return err
	}
	*entry = Entry{Ref: t.Ref, Resource: t.resource.Resource, Digest: digestOf(want), Stamp: stampOf(applied)}
	return nil
}

// makeWay deletes an object, once the API has found no fault with the one that the next attempt makes in its place.
func (t target) makeWay(ctx context.Context, want *unstructured.Unstructured, live *metav1.PartialObjectMetadata) error {
	if _, err := t.api().Create(ctx, t.placed(want), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return cmp.Or(t.delete(ctx, live), plan.Passing(errTerminating))
}
