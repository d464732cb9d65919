package inventory

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"kedge/spec"
)

// findKubespray gives the roles to Kubespray's groups, by their present and former names, if the inventory has them.
func (a *ansible) findKubespray() {
	present := func(names ...string) []string {
		return slices.DeleteFunc(names, func(name string) bool { return a.groups[name] == nil })
	}
	a.controlPlanes = present("kube_control_plane", "kube-control-plane", "kube_master", "kube-master")
	a.workers = present("kube_node", "kube-node")
}

// describeCluster reads Kubespray's variables, and other playbooks' usual names for the same, as a control plane sees them.
func (a *ansible) describeCluster(h *host) {
	c := &a.settings
	if version := a.text(h, "kube_version", "kubernetes_version", "k8s_version"); version != "" {
		if c.Kubernetes = spec.VersionOf(version); c.Kubernetes.Major != 1 {
			c.Kubernetes = spec.Version{}
		} else if !strings.Contains(version, c.Kubernetes.String()) {
			a.notes.add("The inventory names no patch release, so the file asks for " + c.Kubernetes.String())
		}
	}
	// Kubespray's cluster_name is the DNS domain, and other playbooks' dns_domain may be the hosts'.
	if c.Name = a.text(h, "kubernetes_cluster_name", "cluster_name"); strings.Contains(c.Name, ".") {
		c.Name = ""
	}
	if len(a.workers) > 0 {
		c.Network.Domain = a.text(h, "dns_domain", "cluster_name")
		if !strings.Contains(c.Network.Domain, ".") || c.Network.Domain == "cluster.local" {
			c.Network.Domain = ""
		}
	}
	c.Network.Pods = a.ranges(h, "kube_pods_subnet", "kube_pod_subnet", "kubernetes_pod_cidr", "pod_network_cidr", "pod_cidr", "pod_subnet")
	c.Network.Services = a.ranges(h, "kube_service_addresses", "kube_service_subnet", "kubernetes_svc_cidr", "service_cidr", "service_subnet")
	if isOn := func(name string) bool {
		return slices.Contains([]string{"true", "yes"}, strings.ToLower(a.text(h, name)))
	}; isOn("enable_dual_stack_networks") || isOn("ipv6_stack") {
		a.notes.add("The IPv6 ranges were not carried over. Add them under network")
	}
	switch plugin := strings.ToLower(a.text(h, "kube_network_plugin", "network_plugin", "cni_plugin")); plugin {
	case "":
	case "flannel":
		c.Network.Plugin = plugin
	default:
		c.Network.Plugin = "none"
		a.notes.add("The network plugin is " + asLabel(plugin) + ", which is not built in. Add it under addons, or set network.plugin: flannel")
	}

	c.Endpoint = a.text(h, "control_plane_endpoint", "kubernetes_control_plane_address")
	if _, balancer := a.lookup(h, "loadbalancer_apiserver"); balancer != nil && c.Endpoint == "" {
		address, _ := a.render(h, balancer.child("address"))
		port, _ := a.render(h, balancer.child("port"))
		if address = cmp.Or(address, a.text(h, "apiserver_loadbalancer_domain_name")); address != "" {
			c.Endpoint = net.JoinHostPort(address, cmp.Or(port, "6443"))
		}
	}
	c.Endpoint = endpointOf(c.Endpoint)
	names := []string{a.text(h, "apiserver_loadbalancer_domain_name")}
	for _, entry := range a.collection(h, "supplementary_addresses_in_ssl_keys", sequence) {
		name, _ := a.render(h, entry)
		names = append(names, name)
	}
	a.addCertificateNames(names)
}

func (a *ansible) ranges(h *host, names ...string) (ranges []netip.Prefix) {
	for text := range strings.FieldsFuncSeq(a.text(h, names...), isSeparator) {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			name, _ := a.lookup(h, names...)
			a.notes.add("Not carried over, as they are not ranges of addresses", name)
			return nil
		}
		ranges = append(ranges, prefix)
	}
	return ranges
}

func isSeparator(r rune) bool { return r == ',' || r == ' ' || r == '\n' }

// endpointOf takes a URL too, and leaves out any login in it.
func endpointOf(text string) string {
	return strings.TrimSuffix(strings.TrimPrefix(text[strings.LastIndex(text, "@")+1:], "https://"), "/")
}

func (s *source) addCertificateNames(names []string) {
	if names = slices.DeleteFunc(names, func(name string) bool { return name == "" }); len(names) > 0 {
		s.settings.Kubeadm.Cluster = spec.Object{"apiServer": spec.Object{"certSANs": names}}
	}
}

func (a *ansible) noteEtcd(nodes []*machine) {
	members := a.members([]string{"etcd"})
	controlPlanes := slices.DeleteFunc(slices.Clone(nodes), func(m *machine) bool { return !m.isControlPlane })
	if len(members) > 0 && !maps.Equal(setOf(members), setOf(controlPlanes)) {
		a.notes.add("kedge runs etcd on the control planes, unless kubeadm.cluster.etcd.external names others. The group etcd has", namesOf(members)...)
	}
}

// needlessVariable is for Ansible's own workings, or for what kedge does anyway.
var needlessVariable = regexp.MustCompile(`^(ansible_(python_interpreter|become|become_user|sudo|group_priority|(ssh_)?pipelining)|etcd_member_name)$`)

// noteUnused names variables and never shows their values.
func (a *ansible) noteUnused(nodes []*machine) {
	unused, seen := map[string]bool{}, map[uintptr]bool{}
	for _, m := range nodes {
		for _, layer := range a.hosts[m.name].vars {
			if id := reflect.ValueOf(layer).Pointer(); !seen[id] { // hosts share layers
				seen[id] = true
				for name := range layer {
					if !a.used[name] && !needlessVariable.MatchString(name) {
						unused[name] = true
					}
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		if a.used[strings.ToLower(name)] {
			a.notes.add("Passed over, as Ansible reads these only in lower case", name)
		} else {
			a.notes.add("Variables that were not carried over", name)
		}
	}
}
