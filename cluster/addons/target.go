package addons

import (
	"context"
	"encoding/json"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"kedge/remote/kube"
)

// requestsAtOnce hides the round trips of a large manifest without crowding the API server.
const requestsAtOnce = 64

// target is one object's place in the API.
type target struct {
	Ref
	client   *kube.Client
	resource schema.GroupVersionResource
}

func (t target) api() dynamic.ResourceInterface {
	return t.client.Dynamic.Resource(t.resource).Namespace(t.Namespace)
}

// metadata is nil for an object that does not exist.
func (t target) metadata(ctx context.Context) (*metav1.PartialObjectMetadata, error) {
	live, err := t.askMetadata(ctx, t.client.CoreV1().RESTClient().Get())
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, err
}

// askMetadata aims a request at the object, and has the answer leave out all but its metadata. It does
// without client-go's metadata client, which would open a connection of its own.
func (t target) askMetadata(ctx context.Context, request *rest.Request) (*metav1.PartialObjectMetadata, error) {
	result := request.AbsPath(pathOf(t.resource.GroupVersion())).
		NamespaceIfScoped(t.Namespace, t.Namespace != "").Resource(t.resource.Resource).Name(t.Name).
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json").
		Do(ctx)
	body, err := result.Raw()
	if err != nil {
		return nil, result.Error() // unlike Raw's, it has the server's own words
	}
	var live metav1.PartialObjectMetadata
	return &live, json.Unmarshal(body, &live)
}

func (t target) apply(ctx context.Context, want *unstructured.Unstructured) (*metav1.PartialObjectMetadata, error) {
	body, err := t.placed(want).MarshalJSON()
	if err != nil {
		return nil, err
	}
	options := applyOptions().ToPatchOptions()
	return t.askMetadata(ctx, t.client.CoreV1().RESTClient().Patch(types.ApplyPatchType).VersionedParams(&options, scheme.ParameterCodec).Body(body))
}

// dryRun gives the object as apply would leave it.
func (t target) dryRun(ctx context.Context, want *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return t.api().Apply(ctx, t.Name, t.placed(want), applyOptions(metav1.DryRunAll))
}

func applyOptions(dryRun ...string) metav1.ApplyOptions {
	return metav1.ApplyOptions{FieldManager: kube.FieldManager, Force: true, DryRun: dryRun}
}

// placed is a copy of the object with its true namespace.
func (t target) placed(want *unstructured.Unstructured) *unstructured.Unstructured {
	want = want.DeepCopy()
	want.SetNamespace(t.Namespace)
	return want
}

// delete removes that very object, and no other that has since taken its name.
func (t target) delete(ctx context.Context, live *metav1.PartialObjectMetadata) error {
	if live.DeletionTimestamp != nil {
		return nil
	}
	return kube.IgnoreMissing(t.api().Delete(ctx, t.Name, metav1.DeleteOptions{
		Preconditions:     metav1.NewUIDPreconditions(string(live.UID)),
		PropagationPolicy: new(metav1.DeletePropagationBackground), // a Job's default leaves its pods
	}))
}

// each calls do for every item, several at once, and gives the errors in the items' order.
func each[T any](items []T, do func(int, T) error) []error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(requestsAtOnce)
	for i, item := range items {
		group.Go(func() error {
			errs[i] = do(i, item)
			return nil
		})
	}
	_ = group.Wait()
	return errs
}
