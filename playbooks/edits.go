package playbooks

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"kedge/agent/kubeadm"
	"kedge/agent/kubelet"
	"kedge/cluster/controlplane"
	"kedge/cluster/settings"
	"kedge/spec"
)

// checkEdits refuses to erase what was changed by hand in files that kubeadm rewrites, unless the cluster file now says it.
func (c *comparison) checkEdits() {
	for _, n := range distinct(c.restarted) {
		for _, edit := range c.health().Edits[n.name] {
			if what, keep := c.describeEdit(edit); !c.keeps(n, edit) {
				c.refuseUnless("erase-edits", n.name, n.name, "To keep it, put it in "+keep+".",
					"%s has %s by hand, which kubeadm would erase", kubeadm.ManifestPath(edit.Component), what)
			}
		}
		if keys := c.kubeletEdits(n); len(keys) > 0 {
			c.refuseUnless("erase-edits", n.name, n.name, "To keep it, put it under `kubelet` in the node's group.",
				"%s has %s changed by hand, which kubeadm would erase", kubelet.ConfigFile, strings.Join(keys, ", "))
		}
	}
}

func (c *comparison) describeEdit(edit controlplane.Edit) (what, keep string) {
	section := "kubeadm.cluster." + map[string]string{
		kubeadm.Etcd: "etcd.local", kubeadm.APIServer: "apiServer", kubeadm.ControllerManager: "controllerManager", kubeadm.Scheduler: "scheduler",
	}[edit.Component]
	switch {
	case edit.Kind == "flag":
		return "the flag --" + edit.Name + " set", section + ".extraArgs"
	case edit.Kind == "env":
		return "the variable " + edit.Name + " set", section + ".extraEnvs"
	case edit.Kind == "volume" && edit.Component != kubeadm.Etcd:
		return "the volume " + edit.Name + " added", section + ".extraVolumes"
	}
	return "its " + edit.Name + " changed", "a patch under kubeadm.patches"
}

// keeps reports whether the cluster file speaks of the edited thing, and so decides it.
func (c *comparison) keeps(n *node, edit controlplane.Edit) bool {
	for name, patch := range c.patches(n) {
		if strings.HasPrefix(name, edit.Component) && (edit.Kind == "field" || strings.Contains(patch, edit.Name)) {
			return true
		}
	}
	component := components(settings.Wanted(c.want))[edit.Component]
	switch edit.Kind {
	case "flag":
		return slices.ContainsFunc(component.ExtraArgs, func(arg v1beta4.Arg) bool { return arg.Name == edit.Name })
	case "volume":
		return slices.ContainsFunc(component.ExtraVolumes, func(volume v1beta4.HostPathMount) bool { return volume.Name == edit.Name })
	case "env":
		return slices.ContainsFunc(component.ExtraEnvs, func(variable v1beta4.EnvVar) bool { return variable.Name == edit.Name })
	}
	return false
}

// kubeletEdits names the keys in which a node's configuration departs from the stored one for no reason that kubeadm knows.
func (c *comparison) kubeletEdits(n *node) []string {
	if n.Markers[kubelet.ConfigMarker] || n.Markers[kubelet.TurnMarker] || !n.rewritten {
		return nil
	}
	own := maps.Clone(n.Kubelet.Config)
	// kubeadm sets these for each node.
	delete(own, "containerRuntimeEndpoint")
	if own["resolvConf"] == "/run/systemd/resolve/resolv.conf" {
		delete(own, "resolvConf")
	}
	return slices.DeleteFunc(settings.KubeletDiffers(c.api.Settings.Stored.Kubelet, own), func(key string) bool {
		decided := func(config spec.Object) bool { _, set := config[key]; return set }
		return decided(c.want.Kubelet) || mentions(c.patches(n), key) || mentions(n.Kubeadm.Patches, key)
	})
}

// components has what a configuration adds to each static pod.
func components(documents settings.Documents) map[string]v1beta4.ControlPlaneComponent {
	cluster := documents.Kubeadm()
	all := map[string]v1beta4.ControlPlaneComponent{
		kubeadm.Etcd:              {},
		kubeadm.APIServer:         cluster.APIServer.ControlPlaneComponent,
		kubeadm.ControllerManager: cluster.ControllerManager,
		kubeadm.Scheduler:         cluster.Scheduler,
	}
	if etcd := cluster.Etcd.Local; etcd != nil {
		all[kubeadm.Etcd] = v1beta4.ControlPlaneComponent{ExtraArgs: etcd.ExtraArgs, ExtraEnvs: etcd.ExtraEnvs}
	}
	return all
}
