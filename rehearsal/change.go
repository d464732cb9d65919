package rehearsal

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"kedge/agent/kubeadm"
	"kedge/cluster/adoption"
	"kedge/cluster/encryption"
	"kedge/cluster/settings"
	"kedge/controller"
	"kedge/playbooks"
	"kedge/spec"
)

// change is the real cluster as it is and as it is to be, in the file's own terms and with nothing yet left out.
type change struct {
	// before is nil where there is no cluster.
	before *spec.Cluster
	after  spec.Cluster
	// installed names the addons that the cluster has, and is nil where that is not known.
	installed map[string]bool
	notes     []string
}

// fromVersion takes the file's word for everything but the version. The file's own leaves only the creation to rehearse.
func fromVersion(want spec.Cluster, version spec.Version) change {
	if version == want.Kubernetes {
		return change{after: want}
	}
	before := want
	before.Kubernetes = version
	return change{before: &before, after: want, notes: []string{"The cluster was not read, so the twin starts with the file's settings at " + version.String() + "."}}
}

// observed sets a running cluster beside the file.
func observed(want spec.Cluster, actual controller.Portrait) change {
	if actual.API == nil {
		return change{after: want}
	}
	draft := adoption.Plan(actual.Survey, "")
	read := draft.Cluster
	// Hosts and the cluster keep what the file does not say, so the twin keeps it too.
	want.Workers = slices.Clone(want.Workers)
	want.Network.Pods, want.Network.Services, want.Network.Domain = read.Network.Pods, read.Network.Services, read.Network.Domain
	registries := maps.Collect(maps.All(read.Registries))
	maps.Copy(registries, want.Registries)
	want.Registries = registries

	before := want
	before.Kubernetes, before.Kubelet, before.Workers = read.Kubernetes, read.Kubelet, nil
	before.Kubeadm.Cluster, before.Kubeadm.KubeProxy, before.Kubeadm.PatchFiles = read.Kubeadm.Cluster, read.Kubeadm.KubeProxy, map[string][]byte{}
	before.KubeletArgs, before.OS.Files, before.OS.Sysctl = nil, nil, nil
	for name, text := range draft.Files {
		if path.Dir(name) == read.Kubeadm.Patches {
			before.Kubeadm.PatchFiles[path.Base(name)] = text
		}
	}
	if !strings.Contains(want.Repository.URL, "{minor}") && read.Repository.URL != "" {
		before.Repository = spec.Repository{URL: read.Repository.URL, KeyData: draft.Files[read.Repository.Key]}
	}
	if actual.API.Nodes.Record.By != "" { // what others have set is not read back
		before.Containerd.CRI = read.Containerd.CRI
	}
	lead := actual.Survey.Hosts[0]
	if !want.Containerd.Version.IsZero() {
		before.Containerd.Version = lead.Packages.Version(lead.Packages.Runtime())
	}

	c := change{before: &before, after: want, installed: map[string]bool{}}
	kept := settings.Wanted(before).Without(actual.API.Settings.Applied, settings.Wanted(want)).With(settings.Wanted(want))
	c.after.Kubeadm.Cluster, c.after.Kubelet, c.after.Kubeadm.KubeProxy = kept.Cluster, kept.Kubelet, kept.Proxy
	c.groups(actual, draft)
	for name := range actual.API.Addons.Records {
		c.installed[name] = true
	}
	for _, host := range actual.Hosts {
		if host.Failure != nil {
			c.notes = append(c.notes, "Not read: "+host.Failure.Error()+".")
		}
	}
	for _, remark := range draft.Remarks {
		if strings.HasPrefix(remark, "Not carried") {
			c.notes = append(c.notes, remark)
		}
	}
	if runtime := lead.Packages.Runtime(); runtime != cmp.Or(want.Containerd.Package, "containerd") {
		c.notes = append(c.notes, "The cluster's runtime is the package "+runtime+", which the file does not name, so the twin has the system's own containerd.")
	}
	return c
}

// groups gives each group that has a node the settings that the node has.
func (c *change) groups(actual controller.Portrait, draft adoption.Draft) {
	servers := &c.before.ControlPlane.Group
	*servers = c.running(&c.after.ControlPlane.Group, spec.ControlPlaneGroup, draft.Cluster.ControlPlane.Group, actual.Survey.Hosts[0], draft)
	if first := slices.IndexFunc(actual.Hosts, playbooks.Host.Serves); first >= 0 {
		unread := unreadInputs(actual.Survey.Hosts[0], actual.Hosts[first].Encryption)
		servers.OS.Files = append(servers.OS.Files, unread...)
		c.keepFiles(&c.after.ControlPlane.Group, spec.ControlPlaneGroup, unread)
	}
	for i := range c.after.Workers {
		wanted := &c.after.Workers[i]
		for _, read := range draft.Cluster.Workers {
			for _, host := range actual.Survey.Hosts {
				j := slices.IndexFunc(read.Hosts, func(h spec.Host) bool { return h.Name == host.Name })
				if j >= 0 && actual.Groups[host.Name] == wanted.Name {
					read.Hosts = read.Hosts[j : j+1]
					group := c.running(&wanted.Group, wanted.Name, read.Group, host, draft)
					c.before.Workers = append(c.before.Workers, spec.Workers{Name: wanted.Name, Group: group, MaxUnavailable: wanted.MaxUnavailable})
				}
			}
		}
	}
}

// running completes a group that was read off a host. What was set there by hand, and so outlasts an apply, goes into the wanted group too.
func (c *change) running(wanted *spec.Group, name string, read spec.Group, host adoption.Host, draft adoption.Draft) spec.Group {
	read.OS.Modules, read.OS.Packages, read.Drain = wanted.OS.Modules, wanted.OS.Packages, wanted.Drain
	read.OS.Files = slices.Clone(read.OS.Files)
	for i, file := range read.OS.Files {
		read.OS.Files[i].Content = string(draft.Files[file.Source])
	}
	c.keepFiles(wanted, name, slices.DeleteFunc(slices.Clone(read.OS.Files), func(file spec.File) bool {
		_, owned := host.System.Owned[file.Path]
		return owned
	}))
	node, _ := c.after.NodeOf(name)
	wanted.KubeletArgs = maps.Collect(maps.All(wanted.KubeletArgs))
	for flag, value := range read.KubeletArgs {
		if _, given := node.KubeletArgs[flag]; !given && host.Kubelet.Has(flag, value) {
			wanted.KubeletArgs[flag] = value
		}
	}
	return read
}

// keepFiles adds to a wanted group those of the files that it does not name.
func (c *change) keepFiles(wanted *spec.Group, name string, files []spec.File) {
	node, _ := c.after.NodeOf(name)
	for _, file := range files {
		if !slices.ContainsFunc(node.OS.Files, func(named spec.File) bool { return named.Path == file.Path }) {
			wanted.OS.Files = append(slices.Clone(wanted.OS.Files), file)
		}
	}
}

// unreadInputs are the control plane's files that may hold secrets, with as much content as their flags imply.
func unreadInputs(host adoption.Host, keys encryption.Config) (files []spec.File) {
	for _, component := range kubeadm.Components() {
		inputs := host.Kubeadm.Pods[component].Inputs
		for _, flag := range slices.Sorted(maps.Keys(inputs)) {
			file := spec.File{Path: inputs[flag], Mode: 0o600}
			if _, read := host.Files[file.Path]; read || isKubeadms(file.Path) || slices.ContainsFunc(files, func(f spec.File) bool { return f.Path == file.Path }) {
				continue
			}
			if flag == encryption.Flag {
				file.Content = string(keys.StandIn())
			} else if strings.HasSuffix(flag, "webhook-config-file") {
				file.Content = dummyKubeconfig
			}
			files = append(files, file)
		}
	}
	return files
}

// isKubeadms reports whether kubeadm makes the twin a file of its own at that path.
func isKubeadms(file string) bool {
	return slices.Contains(kubeadm.SharedPKI(), file) || strings.HasPrefix(file, kubeadm.PKIDir+"/apiserver")
}
