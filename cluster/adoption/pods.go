package adoption

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"kedge/agent/kubeadm"
	"kedge/cluster/controlplane"
	"kedge/spec"
)

// lists are where a component's section has each kind of edit.
func lists() map[string]string {
	return map[string]string{"flag": "extraArgs", "volume": "extraVolumes", "env": "extraEnvs"}
}

// carrier is how a cluster file says one edit: as items of a list, or as a patch. Neither means that it cannot.
type carrier struct {
	Items []any
	Patch spec.Object
}

// controlPlane drafts kubeadm.cluster and the patches: what is stored, with the edits that all control planes have.
func (d *drafter) controlPlane(chosen spec.Object) {
	cluster := taken("v1beta4.ClusterConfiguration", chosen)
	// These never change, so the file would only be a place to get them wrong.
	for _, fixed := range []string{"encryptionAlgorithm", "caCertificateValidityPeriod", "etcd.local.dataDir"} {
		unstructured.RemoveNestedField(cluster, strings.Split(fixed, ".")...)
	}
	for _, component := range kubeadm.Components() {
		d.component(cluster, component)
	}
	d.Cluster.Kubeadm.Cluster = withoutEmpty(cluster)
	for name, text := range common(d.servers, func(h Host) map[string]string { return h.Kubeadm.Patches }, nil) {
		if !kubeadm.IsOwnPatch(name) {
			d.patch(name, []byte(text))
		}
	}
}

func (d *drafter) patch(name string, text []byte) {
	d.Cluster.Kubeadm.Patches = path.Dir(d.keep("patches/"+name, text))
}

func (d *drafter) component(cluster spec.Object, component string) {
	// put replaces the items of that name in one of the component's lists.
	put := func(kind, name string, items []any) {
		at := append(strings.Split(kubeadm.Section(component), "."), lists()[kind])
		have, _, _ := unstructured.NestedSlice(cluster, at...)
		have = slices.DeleteFunc(have, func(item any) bool { return item.(spec.Object)["name"] == name })
		_ = unstructured.SetNestedSlice(cluster, append(have, items...), at...) // every value is JSON's
	}
	edits := map[string]controlplane.Edit{}
	carriers := func(h Host) map[string]carrier {
		all := map[string]carrier{}
		for _, edit := range h.Manifests.Edits() {
			if key := describe(edit); edit.Component == component {
				edits[key], all[key] = edit, carry(h.Manifests, edit)
			}
		}
		return all
	}
	leave := func(key, why string) {
		if edit := edits[key]; lists()[edit.Kind] != "" {
			put(edit.Kind, edit.Name, nil) // or the file would undo the edit
		}
		d.remark("Not carried: %s of %s, %s. kedge refuses to erase it without --allow erase-edits.", key, component, why)
	}
	shared := common(d.servers, carriers, func(key string, on []string) {
		leave(key, "edited on "+list(on)+" and not alike on all control planes")
	})

	var patches []string
	for _, key := range slices.Sorted(maps.Keys(shared)) {
		switch edit, how := edits[key], shared[key]; {
		case edit.Kind == "env" && slices.ContainsFunc(how.Items, IsSecret):
			leave(key, "which may be a secret; put it in extraEnvs yourself")
		case how.Items != nil:
			put(edit.Kind, edit.Name, how.Items)
			if own := d.servers[0]; strings.Contains(fmt.Sprint(how.Items), own.Kubeadm.Endpoint.Addr().String()) {
				d.remark("Carried with the address of %s in it: %s of %s. Change it before you add a control plane.", own.Name, key, component)
			}
		case how.Patch != nil:
			text, _ := yaml.Marshal(how.Patch) // it came from JSON
			patches = append(patches, string(text))
		default:
			leave(key, "changed in a way that no setting makes")
		}
	}
	if len(patches) > 0 {
		d.patch(component+"zz-adopted+strategic.yaml", []byte(strings.Join(patches, "---\n")))
	}
	variables, _, _ := unstructured.NestedSlice(cluster, append(strings.Split(kubeadm.Section(component), "."), lists()["env"])...)
	for _, variable := range variables {
		if name, _ := variable.(spec.Object)["name"].(string); IsSecret(variable) {
			put("env", name, nil)
			d.remark("The variable %s of %s may be a secret, and stays in the ConfigMap kubeadm-config alone.", name, component)
		}
	}
	d.inputs(component)
}

func describe(edit controlplane.Edit) string {
	return map[string]string{"flag": "the flag --", "volume": "the volume ", "env": "the variable ", "field": "the "}[edit.Kind] + edit.Name
}

func carry(manifests controlplane.Manifests, edit controlplane.Edit) (how carrier) {
	running := manifests.Running[edit.Component]
	switch edit.Kind {
	case "flag":
		// A value that is a word of its own shows as a change of the command, and would be lost.
		if slices.Contains(manifests.Edits(), controlplane.Edit{Component: edit.Component, Kind: "field", Name: "command"}) && slices.Contains(running.Flags(), "--"+edit.Name) {
			return how
		}
		for _, flag := range running.Flags() {
			if name, value, _ := controlplane.SplitFlag(flag); name == edit.Name {
				how.Items = append(how.Items, spec.Object{"name": name, "value": value})
			}
		}
		return how
	case "env":
		for _, variable := range running.Container().Env {
			if variable.Name == edit.Name {
				how.Items = append(how.Items, plain(variable))
			}
		}
		return how
	case "volume":
		i := slices.IndexFunc(running.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == edit.Name })
		if item := extraVolume(running.Spec.Volumes[i], running.Mounts(edit.Name)); item != nil && edit.Component != kubeadm.Etcd {
			return carrier{Items: []any{item}}
		}
	}
	return carrier{Patch: manifests.Patch(edit)}
}

// extraVolume is nil for a volume that extraVolumes cannot describe.
func extraVolume(volume corev1.Volume, mounts []corev1.VolumeMount) spec.Object {
	if volume.HostPath == nil || len(mounts) != 1 {
		return nil
	}
	mount := mounts[0]
	if !reflect.DeepEqual(mount, corev1.VolumeMount{Name: mount.Name, MountPath: mount.MountPath, ReadOnly: mount.ReadOnly}) {
		return nil
	}
	item := spec.Object{"name": volume.Name, "hostPath": volume.HostPath.Path, "mountPath": mount.MountPath}
	if mount.ReadOnly {
		item["readOnly"] = true
	}
	if kind := *cmp.Or(volume.HostPath.Type, new(corev1.HostPathUnset)); kind != "" {
		item["pathType"] = string(kind)
	}
	return item
}

var (
	secretName  = regexp.MustCompile(`(?i)pass|secret|token|key|credential`)
	secretValue = regexp.MustCompile(`:[^/\s]*@`)
)

// IsSecret reports whether an environment variable, as a mapping of name and value, may hold a secret.
func IsSecret(variable any) bool {
	name, _ := variable.(spec.Object)["name"].(string)
	value, _ := variable.(spec.Object)["value"].(string)
	return secretName.MatchString(name) || secretValue.MatchString(value)
}

// inputs lists the files that a component reads and that stay the hosts' own.
func (d *drafter) inputs(component string) {
	for _, host := range d.servers {
		inputs := host.Kubeadm.Pods[component].Inputs
		for _, flag := range slices.Sorted(maps.Keys(inputs)) {
			if _, read := host.Files[inputs[flag]]; !read {
				d.remark("%s (--%s) may hold a secret, and stays on the control planes. To change it with kedge, put it under `controlPlane.os.files`.", inputs[flag], flag)
			}
		}
	}
}

func plain(value any) (object spec.Object) {
	data, _ := json.Marshal(value) // API types always encode
	_ = json.Unmarshal(data, &object)
	return object
}

func withoutEmpty(object spec.Object) spec.Object {
	maps.DeleteFunc(object, func(_ string, value any) bool {
		inner, isObject := value.(spec.Object)
		items, isList := value.([]any)
		return isObject && len(withoutEmpty(inner)) == 0 || isList && len(items) == 0
	})
	return object
}
