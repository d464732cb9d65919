package addons

import (
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kedge/plan"
	"kedge/remote/kube"
)

// batch is one attempt to apply some objects, in as few round trips as their order allows.
type batch struct {
	items []*item
	// recreate is as in Apply.
	recreate []Ref
}

// item is one object in a batch. After an error, nothing more is done with it.
type item struct {
	target
	want *unstructured.Unstructured
	live *metav1.PartialObjectMetadata
	err  error
}

// locate starts a batch by finding where its objects are served.
func locate(ctx context.Context, client *kube.Client, objects []*unstructured.Unstructured, recreate []Ref) *batch {
	b, served := &batch{make([]*item, len(objects)), recreate}, newCatalog(client, nil)
	each(objects, func(i int, object *unstructured.Unstructured) error {
		place, err := served.locate(ctx, object)
		b.items[i] = &item{target: place, want: object, err: classify(declared(object), err)}
		return nil
	})
	return b
}

// apply goes on past an object that must wait, since a later one may be what it waits for.
// It returns once the CRDs among them are established.
func (b *batch) apply(ctx context.Context, env plan.Env, r *recorded) error {
	if err := b.record(ctx, r); err != nil {
		return err
	}
	// A CRD takes the server longest, and nothing that supports a workload needs one.
	b.send(ctx, r, func(ref Ref) bool { return ref.is(namespaceKind) })
	b.send(ctx, r, func(ref Ref) bool { return ref.is(crdKind) || ref.wave() == support })

	awaiting, stop := context.WithCancel(ctx)
	defer stop()
	var unestablished error
	var await sync.WaitGroup
	if b.failure() == nil {
		await.Go(func() { unestablished = plan.Await{Gate: b.crds()}.Do(awaiting, env) })
	}
	for current := workloads; current <= hooks; current++ {
		b.send(ctx, r, func(ref Ref) bool { return ref.wave() == current })
	}
	if err := b.failure(); err != nil {
		stop()
		await.Wait()
		return err
	}
	await.Wait()
	return unestablished
}

// record lists the objects before any is written, so that a run that is killed leaves nothing unlisted. Meanwhile it looks at them.
func (b *batch) record(ctx context.Context, r *recorded) error {
	r.Stage = Applying
	for _, it := range b.items {
		if it.err == nil && r.index(it.Ref) < 0 {
			r.Objects = append(r.Objects, Entry{Ref: it.Ref, Resource: it.resource.Resource})
		}
	}
	saved := make(chan error)
	go func() { saved <- r.save(ctx) }()
	b.each(func(it *item) (err error) {
		it.live, err = it.metadata(ctx)
		return err
	})
	return <-saved
}

// send applies the chosen objects at once, unless one has already failed for good.
func (b *batch) send(ctx context.Context, r *recorded, chosen func(Ref) bool) {
	if err := b.failure(); err != nil && !plan.IsPassing(err) {
		return
	}
	b.each(func(it *item) error {
		if !chosen(it.Ref) {
			return nil
		}
		err := it.converge(ctx, it.want, it.live, &r.Objects[r.index(it.Ref)])
		if isImmutable(err) && it.live != nil && slices.Contains(b.recreate, it.Ref) {
			return it.makeWay(ctx, it.want, it.live)
		}
		return err
	})
}

func (b *batch) each(do func(*item) error) {
	each(b.items, func(_ int, it *item) error {
		if it.err == nil {
			it.err = classify(it.Ref, do(it))
		}
		return nil
	})
}

func (b *batch) failure() error {
	errs := make([]error, len(b.items))
	for i, it := range b.items {
		errs[i] = it.err
	}
	return worst(errs)
}

func (b *batch) crds() (names established) {
	for _, it := range b.items {
		if it.is(crdKind) {
			names = append(names, it.Name)
		}
	}
	return names
}
