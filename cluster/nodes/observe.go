// Package nodes joins, labels, drains and gates nodes, and records which ones kedge manages.
package nodes

import (
	"context"
	"encoding/json"
	"net/netip"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	tokenapi "k8s.io/cluster-bootstrap/token/api"

	"kedge/remote/kube"
	"kedge/spec"
)

// kedge's annotations on a Node.
const (
	// cordonAnnotation tells kedge's cordon from the user's, which stays.
	cordonAnnotation = "kedge/cordoned"
	// ownedAnnotation lists the labels, taints and annotations that came from the cluster file.
	ownedAnnotation = "kedge/owned"
)

// ControlPlaneRole is the key of kubeadm's label and taint.
const ControlPlaneRole = "node-role.kubernetes.io/control-plane"

// AwaitsCloud is the key of the taint on a node that no cloud controller has initialised yet.
const AwaitsCloud = "node.cloudprovider.kubernetes.io/uninitialized"

// Facts is what the API knows of nodes.
type Facts struct {
	Nodes  map[string]Node `json:",omitempty"`
	Record Record          `json:",omitzero"`
	// Tokens names the Secrets of join tokens that a killed run left.
	Tokens []string `json:",omitempty"`
}

// Node is what planning needs of one.
type Node struct {
	Kubelet   spec.Version
	Runtime   string
	Addresses []netip.Addr
	Ready     bool
	// Unready is the Ready condition's message while that is not true, and Pressures the conditions such as DiskPressure that are.
	Unready   string   `json:",omitempty"`
	Pressures []string `json:",omitempty"`
	// Cordoned is by anyone, and Drained by kedge.
	Cordoned bool              `json:",omitempty"`
	Drained  bool              `json:",omitempty"`
	Labels   map[string]string `json:",omitempty"`
	Taints   []spec.Taint      `json:",omitempty"`
	Owned    Owned             `json:",omitzero"`
	// Annotations has only those that came from the cluster file.
	Annotations map[string]string `json:",omitempty"`
}

// Owned is the keys of labels and annotations, and the key:Effect of taints.
type Owned struct {
	Labels []string `json:"labels,omitempty"`
	Taints []string `json:"taints,omitempty"`

	Annotations []string `json:"annotations,omitempty"`
}

// Observe reads every Node, kedge's record and its tokens.
func Observe(ctx context.Context, api *kube.Client) (Facts, error) {
	facts := Facts{Nodes: map[string]Node{}}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		list, err := api.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for i := range list.Items {
			facts.Nodes[list.Items[i].Name] = summarize(&list.Items[i])
		}
		return nil
	})
	group.Go(func() (err error) {
		facts.Record, err = observeRecord(ctx, api)
		return err
	})
	group.Go(func() error {
		list, err := api.CoreV1().Secrets(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{FieldSelector: "type=" + string(tokenapi.SecretTypeBootstrapToken)})
		if err != nil {
			return err
		}
		for _, secret := range list.Items {
			if strings.HasPrefix(string(secret.Data[tokenapi.BootstrapTokenDescriptionKey]), tokenDescription) {
				facts.Tokens = append(facts.Tokens, secret.Name)
			}
		}
		return nil
	})
	err := group.Wait()
	return facts, err
}

func summarize(node *corev1.Node) Node {
	summary := Node{
		Kubelet:  spec.VersionOf(node.Status.NodeInfo.KubeletVersion),
		Runtime:  node.Status.NodeInfo.ContainerRuntimeVersion,
		Ready:    readiness(node).Status == corev1.ConditionTrue,
		Cordoned: node.Spec.Unschedulable,
		Labels:   node.Labels,
	}
	for _, condition := range node.Status.Conditions {
		if holds := condition.Status == corev1.ConditionTrue; condition.Type == corev1.NodeReady && !holds {
			summary.Unready = condition.Message
		} else if holds && strings.HasSuffix(string(condition.Type), "Pressure") {
			summary.Pressures = append(summary.Pressures, string(condition.Type))
		}
	}
	_, summary.Drained = node.Annotations[cordonAnnotation]
	_ = json.Unmarshal([]byte(node.Annotations[ownedAnnotation]), &summary.Owned) // without it, nothing is ours
	for _, key := range summary.Owned.Annotations {
		if value, set := node.Annotations[key]; set {
			summary.Annotations = labels.Merge(summary.Annotations, labels.Set{key: value})
		}
	}
	for _, taint := range node.Spec.Taints {
		summary.Taints = append(summary.Taints, spec.Taint{Key: taint.Key, Value: taint.Value, Effect: string(taint.Effect)})
	}
	for _, address := range node.Status.Addresses {
		if parsed, err := netip.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeInternalIP {
			summary.Addresses = append(summary.Addresses, parsed)
		}
	}
	return summary
}

func readiness(node *corev1.Node) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{}
}
