package certs

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	tokenapi "k8s.io/cluster-bootstrap/token/api"

	"kedge/agent/kubeadm"
	"kedge/pki"
	"kedge/plan"
	"kedge/remote/kube"
)

// rootCA is the ConfigMap, in every namespace, from which pods get the cluster's CA.
const rootCA = "kube-root-ca.crt"

// Publish is the action of having the API hand out the next CA, and noting from when new pods have it.
type Publish struct {
	Servers []string
	Pass    Pass
}

// Do waits for the controller manager, which publishes what it read as it started.
func (p Publish) Do(ctx context.Context, env plan.Env) error {
	open, err := readRecord(ctx, env, p.Servers)
	if err != nil {
		return err
	}
	api, err := env.API(ctx)
	if err != nil {
		return err
	}
	cluster := open.Authorities[kubeadm.CACert]
	if err := setClusterInfo(ctx, api, cluster.bundle(p.Pass)); err != nil {
		return err
	}
	if open.Published, err = publishedAt(ctx, api, cluster.Cert); err != nil {
		return plan.Passing(err)
	}
	return open.write(ctx, env, p.Servers)
}

// publishedAt is the time, by the API's clock, at which the last namespace was given the CA.
func publishedAt(ctx context.Context, api *kube.Client, ca []byte) (last time.Time, err error) {
	list, err := api.CoreV1().ConfigMaps(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + rootCA})
	if err != nil {
		return last, err
	}
	for _, item := range list.Items {
		if !strings.Contains(item.Data["ca.crt"], string(ca)) {
			return last, fmt.Errorf("waiting for the new CA to reach the namespace %s", item.Namespace)
		}
		for _, change := range item.ManagedFields {
			if change.Time != nil && change.Time.After(last) {
				last = change.Time.Time
			}
		}
	}
	if last.IsZero() {
		return last, fmt.Errorf("waiting for the controller manager to publish %s", rootCA)
	}
	return last, nil
}

// setClusterInfo changes the CA that `kubeadm join` discovers.
func setClusterInfo(ctx context.Context, api *kube.Client, bundle []byte) error {
	return editConfigMap(ctx, api, metav1.NamespacePublic, tokenapi.ConfigMapClusterInfo, func(data map[string]string) error {
		kubeconfig, err := pki.WithCA([]byte(data[tokenapi.KubeConfigKey]), bundle)
		data[tokenapi.KubeConfigKey] = string(kubeconfig)
		return err
	})
}

func editConfigMap(ctx context.Context, api *kube.Client, namespace, name string, edit func(map[string]string) error) error {
	configMap, err := api.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil || configMap.Data == nil {
		return kube.IgnoreMissing(err)
	}
	if err := edit(configMap.Data); err != nil {
		return err
	}
	_, err = api.CoreV1().ConfigMaps(namespace).Update(ctx, configMap, metav1.UpdateOptions{})
	return err
}

// Retract is the action of taking the old authorities out of the API, once none of these control planes has them.
type Retract []string

// Do also edits the list by which the scheduler and aggregated servers judge clients: API servers only ever add to it.
func (r Retract) Do(ctx context.Context, env plan.Env) error {
	open, err := readRecord(ctx, env, r)
	if err != nil {
		return err
	}
	api, err := env.API(ctx)
	if err != nil {
		return err
	}
	if err := setClusterInfo(ctx, api, open.Authorities[kubeadm.CACert].Cert); err != nil {
		return err
	}
	return editConfigMap(ctx, api, metav1.NamespaceSystem, "extension-apiserver-authentication", func(data map[string]string) error {
		for key, authority := range map[string]string{"client-ca-file": kubeadm.CACert, "requestheader-client-ca-file": frontProxyCA} {
			retired, current := pki.Parse(open.Authorities[authority].Old), pki.Parse(open.Authorities[authority].Cert)
			data[key] = string(pki.Encode(slices.DeleteFunc(pki.Parse([]byte(data[key])), func(listed *x509.Certificate) bool {
				// An authority that was once signed anew is listed twice, and either certificate vouches for its key.
				return !slices.ContainsFunc(current, listed.Equal) && slices.ContainsFunc(retired, func(old *x509.Certificate) bool {
					return bytes.Equal(old.RawSubjectPublicKeyInfo, listed.RawSubjectPublicKeyInfo)
				})
			})...))
		}
		return nil
	})
}

func mountsRootCA(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.ConfigMap != nil && volume.ConfigMap.Name == rootCA ||
			volume.Projected != nil && slices.ContainsFunc(volume.Projected.Sources, func(source corev1.VolumeProjection) bool {
				return source.ConfigMap != nil && source.ConfigMap.Name == rootCA
			})
	})
}
