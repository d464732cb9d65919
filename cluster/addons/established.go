package addons

import (
	"cmp"
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"kedge/plan"
	"kedge/remote/kube"
)

// establishingPatience is how long a check follows a CRD that does not change, before it says what it waits for.
const establishingPatience = time.Second

// established is the gate that the CRDs of these names are served.
type established []string

// Check reports the first that is not.
func (e established) Check(ctx context.Context, env plan.Env) error {
	client, err := env.API(ctx)
	if err != nil {
		return err
	}
	return cmp.Or(each(e, func(_ int, name string) error { return followCRD(ctx, client, name) })...)
}

// followCRD watches, since a new CRD is established within moments, and polling would double that time.
func followCRD(ctx context.Context, client *kube.Client, name string) error {
	crds := client.Dynamic.Resource(schema.GroupVersionResource{Group: crdKind.Group, Version: "v1", Resource: "customresourcedefinitions"})
	changes, err := crds.Watch(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String(), ResourceVersion: "0"})
	if err != nil {
		return err
	}
	defer changes.Stop()
	var quiet <-chan time.Time // runs only once the CRD has arrived, which on a slow link takes a while
	for why := ""; ; {
		var change watch.Event
		select {
		case change = <-changes.ResultChan():
		case <-quiet:
		}
		crd, seen := change.Object.(*unstructured.Unstructured)
		if !seen || change.Type != watch.Added && change.Type != watch.Modified {
			return fmt.Errorf("waiting for CustomResourceDefinition %s to be established%s", name, why)
		}
		for _, condition := range mapsAt(crd.Object, "status", "conditions") {
			switch {
			case condition["type"] == "Established" && condition["status"] == "True":
				return nil
			case condition["type"] == "NamesAccepted" && condition["status"] == "False":
				why = fmt.Sprint(": ", condition["message"])
			}
		}
		quiet = time.After(establishingPatience)
	}
}
