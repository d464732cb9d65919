package playbooks

import (
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"kedge/agent/kubeadm"
	"kedge/agent/system"
	"kedge/cluster/access"
	"kedge/cluster/controlplane"
	"kedge/cluster/nodes"
	"kedge/cluster/settings"
	"kedge/plan"
	"kedge/spec"
)

// A file of os.files that a static pod reads changes only inside that node's turn, where a bad one is put back.

func within(file, folder string) bool {
	return strings.HasPrefix(file+"/", strings.TrimSuffix(folder, "/")+"/")
}

// argument is the value that a component's extraArgs give a flag.
func argument(component v1beta4.ControlPlaneComponent, name string) (value string) {
	for _, arg := range component.ExtraArgs {
		if arg.Name == name {
			value = arg.Value
		}
	}
	return value
}

// OnHost is where the host has a path of a component's. Outside extraVolumes, kubeadm mounts each folder at its own path.
func OnHost(component v1beta4.ControlPlaneComponent, inside string) string {
	found, deepest := inside, -1
	for _, volume := range component.ExtraVolumes {
		if within(inside, volume.MountPath) && len(volume.MountPath) > deepest {
			found, deepest = path.Join(volume.HostPath, strings.TrimPrefix(inside, path.Clean(volume.MountPath))), len(volume.MountPath)
		}
	}
	return found
}

// named has the host's files that some settings give a component to read.
func named(documents settings.Documents, component string) (paths []string) {
	extra := components(documents)[component]
	for _, arg := range extra.ExtraArgs {
		if kubeadm.NamesInput(arg.Name) && path.IsAbs(arg.Value) {
			paths = append(paths, OnHost(extra, arg.Value))
		}
	}
	if etcd := documents.Kubeadm().Etcd.External; etcd != nil && component == kubeadm.APIServer {
		paths = append(paths, etcd.CAFile, etcd.CertFile, etcd.KeyFile)
	}
	return slices.DeleteFunc(paths, func(file string) bool { return file == "" })
}

// inputs are the files that a new control plane needs beside kubeadm's own.
func (c *comparison) inputs() (paths []string) {
	for _, component := range kubeadm.Components() {
		paths = append(paths, named(c.final, component)...)
	}
	// kubeadm makes each host its own kubeconfigs and leaf certificates, but would keep another's.
	own := func(file string) bool {
		return path.Dir(file) == kubeadm.Dir && path.Ext(file) == ".conf" ||
			!c.externalEtcd && within(file, kubeadm.PKIDir+"/etcd") || strings.HasPrefix(file, kubeadm.PKIDir+"/apiserver.")
	}
	return distinct(slices.DeleteFunc(paths, own))
}

func (c *comparison) joining(n *node) nodes.Join {
	return nodes.Join{Node: c.registration(n), From: c.first().name, ExternalEtcd: c.externalEtcd}
}

// joinAction gives a control plane its inputs first.
func (c *comparison) joinAction(n *node) plan.Action {
	if !n.IsControlPlane() || len(c.inputs()) == 0 {
		return c.joining(n)
	}
	return plan.Sequence{controlplane.CopyInputs{From: c.first().name, Paths: c.inputs()}, c.joining(n)}
}

// readers names the components that read a file of a node's, now or by the cluster file.
// One file may name another, so all that is in a component's own volumes counts.
func (c *comparison) readers(n *node, file string) []string {
	return slices.DeleteFunc(kubeadm.Components(), func(component string) bool {
		reads := slices.Contains(slices.Collect(maps.Values(n.Kubeadm.Pods[component].Inputs)), file) || mentions(c.patchesOf(n, component), file)
		for _, documents := range []settings.Documents{c.api.Settings.Stored, c.final} {
			reads = reads || slices.Contains(named(documents, component), file) ||
				slices.ContainsFunc(components(documents)[component].ExtraVolumes, func(volume v1beta4.HostPathMount) bool { return within(file, volume.HostPath) })
		}
		return !reads
	})
}

// hostFiles plans those of an existing node's files that need not wait.
func (c *comparison) hostFiles(n *node) []plan.Step {
	want, have := c.wantSystem(n).Without(n.System, func(file string) bool {
		if !n.IsControlPlane() || len(c.readers(n, file)) == 0 {
			return false
		}
		_, exists := n.System.Files[file]
		return exists || !n.hasFile(file) || file == c.keysFile()
	})
	for _, file := range n.OS.Files {
		if !slices.ContainsFunc(want.OS.Files, func(f spec.File) bool { return f.Path == file.Path }) && len(n.fileSteps(file.Path)) > 0 {
			n.rereads, n.outdated = append(n.rereads, file.Path), append(n.outdated, c.readers(n, file.Path)...)
		}
	}
	return system.Files(want, have, n.Markers)
}

func (n *node) hasFile(file string) bool {
	return slices.ContainsFunc(n.OS.Files, func(f spec.File) bool { return f.Path == file })
}

func (n *node) fileSteps(paths ...string) []plan.Step {
	return system.SomeFiles(n.OS.Files, n.System, func(file string) bool { return slices.Contains(paths, file) })
}

// writeInputs is a turn's part in writing the files that have waited for it.
func (t turn) writeInputs() (do plan.Sequence, diff string) {
	if len(t.inputs) == 0 {
		return nil, ""
	}
	do = plan.Sequence{plan.Mark(controlplane.ConfigMarker)}
	paths := t.inputs
	if t.widen != nil {
		do, paths = append(do, *t.widen), slices.DeleteFunc(slices.Clone(paths), func(file string) bool { return file == t.widen.File.Path })
	}
	for _, step := range t.fileSteps(paths...) {
		if do, diff = append(do, step.Do), diff+step.Diff; step.Marker != "" {
			do = append(do, plan.Unmark(step.Marker))
		}
	}
	return do, diff
}

// releaseInputs gives up the files that have left the cluster file, once no static pod reads them.
func releaseInputs(c *comparison) []plan.Stage {
	return []plan.Stage{c.each("Remove files", 0, where(c.serversInScope(), (*node).Joined), func(n *node) []plan.Step {
		var gone []string
		for file := range n.System.Owned {
			if !n.hasFile(file) && len(c.readers(n, file)) > 0 && !n.podsStale && len(n.outdated) == 0 {
				gone = append(gone, file)
			}
		}
		return n.fileSteps(gone...)
	})}
}

// checkInputs refuses settings with which a static pod could not start for want of a file.
func (c *comparison) checkInputs() {
	for _, n := range where(c.scope(), (*node).IsControlPlane) {
		for _, component := range kubeadm.Components() {
			for _, file := range named(c.final, component) {
				if _, owned := n.System.Owned[file]; owned && !n.hasFile(file) {
					c.refuse("file-in-use", "os.files", "Put it back, or take out the setting that names it too.", "%s is no longer in the cluster file, and %s reads it", file, component)
				}
			}
			extra := components(c.final)[component]
			for _, arg := range extra.ExtraArgs {
				if n.hasFile(arg.Value) && !mounted(component, extra, arg.Value) && !mentions(c.patchesOf(n, component), "mountPath") && !c.externalEtcd &&
					n.Kubeadm.Pods[component].Inputs[arg.Name] == "" {
					c.refuse("not-mounted", section(component)+".extraArgs", "Add a volume that holds it to "+section(component)+".extraVolumes.",
						"--%s names %s, which %s cannot see from inside its pod", arg.Name, arg.Value, component)
				}
			}
		}
	}
}

func mounted(component string, extra v1beta4.ControlPlaneComponent, file string) bool {
	folders := map[string][]string{kubeadm.Etcd: {kubeadm.PKIDir + "/etcd"}, kubeadm.Scheduler: {}}[component]
	if folders == nil {
		folders = []string{kubeadm.PKIDir, "/etc/ssl/certs", "/etc/pki", "/etc/ca-certificates", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates"}
	}
	for _, volume := range extra.ExtraVolumes {
		folders = append(folders, volume.MountPath)
	}
	return slices.ContainsFunc(folders, func(folder string) bool { return within(file, folder) })
}

// withStaticPods lets a static pod of the user's that acts as the admin, as kube-vip does, work before kubeadm init has ended.
func (n *node) withStaticPods(init plan.Action) plan.Action {
	if slices.ContainsFunc(n.OS.Files, func(f spec.File) bool {
		return path.Dir(f.Path) == kubeadm.ManifestDir && strings.Contains(f.Content, kubeadm.AdminConf)
	}) {
		return access.BoundDuring{Init: init}
	}
	return init
}
