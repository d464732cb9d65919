package nodes

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"kedge/plan"
	"kedge/remote/kube"
	"kedge/spec"
)

// marks is the action of setting a node's labels, taints and annotations.
type marks struct {
	Name   string
	Labels map[string]string
	Taints []spec.Taint

	Annotations map[string]string
}

func (m marks) Do(ctx context.Context, env plan.Env) error {
	owned, err := json.Marshal(m.owned())
	if err != nil {
		return err
	}
	return update(ctx, env, m.Name, func(node *corev1.Node) {
		before := summarize(node).Owned
		for _, key := range before.Labels {
			delete(node.Labels, key)
		}
		maps.Copy(node.Labels, m.Labels)
		replaced := slices.Concat(before.Taints, m.owned().Taints)
		node.Spec.Taints = append(slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
			return slices.Contains(replaced, taintKey(taint.Key, string(taint.Effect)))
		}), Taints(m.Taints)...)
		for _, key := range before.Annotations {
			delete(node.Annotations, key)
		}
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, ownedAnnotation, string(owned))
		maps.Copy(node.Annotations, m.Annotations)
	})
}

// Taints are the cluster file's in the API's type.
func Taints(taints []spec.Taint) (converted []corev1.Taint) {
	for _, taint := range taints {
		converted = append(converted, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: corev1.TaintEffect(taint.Effect)})
	}
	return converted
}

// Uncordon is the action of lifting kedge's cordon from the named node. The user's own stays.
type Uncordon string

// Do changes nothing on a node that kedge did not cordon.
func (u Uncordon) Do(ctx context.Context, env plan.Env) error {
	return update(ctx, env, string(u), func(node *corev1.Node) {
		if _, ours := node.Annotations[cordonAnnotation]; ours {
			delete(node.Annotations, cordonAnnotation)
			node.Spec.Unschedulable = false
		}
	})
}

func cordon(ctx context.Context, env plan.Env, name string) error {
	return update(ctx, env, name, func(node *corev1.Node) {
		if !node.Spec.Unschedulable {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, cordonAnnotation, "")
			node.Spec.Unschedulable = true
		}
	})
}

// update patches a Node on condition that nobody else has changed it. A conflict is a passing error.
func update(ctx context.Context, env plan.Env, name string, change func(*corev1.Node)) error {
	api, err := env.API(ctx)
	if err != nil {
		return err
	}
	before, err := api.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	after := before.DeepCopy()
	if change(after); reflect.DeepEqual(before, after) {
		return nil
	}
	before.ResourceVersion = "" // so that the patch carries it
	from, err := json.Marshal(before)
	if err != nil {
		return err
	}
	to, err := json.Marshal(after)
	if err != nil {
		return err
	}
	patch, err := strategicpatch.CreateTwoWayMergePatch(from, to, after)
	if err != nil {
		return err
	}
	_, err = api.CoreV1().Nodes().Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: kube.FieldManager})
	return err
}
