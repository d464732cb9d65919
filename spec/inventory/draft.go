package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"kedge/spec"
)

func (s *source) draft(at place, opts Options) (Draft, error) {
	switch {
	case len(s.machines) == 0:
		return Draft{}, at.refuse("this "+s.kind+" has no hosts", "list the machines in it, or look for lines that are still commented out")
	case len(s.machines) > maxHosts:
		return Draft{}, tooManyHosts(at)
	}
	chosen, err := s.cast(at, opts)
	if err != nil {
		return Draft{}, err
	}
	workers := slices.DeleteFunc(slices.Clone(chosen.workers), func(m *machine) bool { return m.isControlPlane })
	nodes := slices.Concat(chosen.controlPlanes, workers)
	isNode := setOf(nodes)
	if others := s.where(func(m *machine) bool { return !isNode[m] }); len(others) > 0 {
		s.notes.add("Not taken for nodes; --worker can name them", namesOf(others)...)
	}
	if s.describe != nil {
		if err := s.describe(nodes); err != nil {
			return Draft{}, err
		}
	}
	if err := s.checkNodes(nodes); err != nil {
		return Draft{}, err
	}

	cluster := s.cluster(opts)
	access, err := s.access(nodes, at, opts)
	if err != nil {
		return Draft{}, err
	}
	cluster.SSH = access.ssh
	origins := map[string]*machine{}
	add := func(group *spec.Group, field string, m *machine) {
		origins[fmt.Sprintf("%s.hosts[%d]", field, len(group.Hosts))] = m
		group.Hosts = append(group.Hosts, spec.Host{SSH: access.destinations[m], Name: m.nodeName, Addresses: m.addresses, HostKey: m.hostKey, Labels: m.labels})
	}
	for _, m := range chosen.controlPlanes {
		add(&cluster.ControlPlane.Group, "controlPlane", m)
	}
	s.taintControlPlanes(&cluster.ControlPlane.Group, chosen)
	// Taints belong to groups, so workers that differ in them part ways.
	places, uses := map[string]int{}, map[string]int{}
	for _, m := range workers {
		name := chosen.groupOf(m)
		id := fmt.Sprint(name, m.taints)
		if _, exists := places[id]; !exists {
			if uses[name]++; uses[name] > 1 || name == strings.ToLower(spec.ControlPlaneGroup) {
				name = fmt.Sprintf("%s-%d", name, uses[name])
			}
			places[id] = len(cluster.Workers)
			cluster.Workers = append(cluster.Workers, spec.Workers{Name: name, Group: spec.Group{Taints: m.taints}})
		}
		add(&cluster.Workers[places[id]].Group, fmt.Sprintf("workers[%d]", places[id]), m)
	}

	if err := s.makeLoad(&cluster, origins, at); err != nil {
		return Draft{}, err
	}
	if len(chosen.controlPlanes) > 1 && cluster.Endpoint == "" {
		s.notes.add("With several control planes, set endpoint or virtualIP before the first apply")
	}
	return Draft{Cluster: cluster, Kind: s.kind, Notes: s.notes.lines(), Files: access.files}, nil
}

func tooManyHosts(at place) error {
	return at.refuse(fmt.Sprintf("the inventory has more than %d hosts", maxHosts), "check its ranges, and keep only this cluster's hosts in it")
}

func (s *source) cluster(opts Options) spec.Cluster {
	cluster := s.settings
	cluster.APIVersion = "kedge/v1"
	cluster.Name = cmp.Or(opts.Name, asLabel(cluster.Name), opts.Defaults.Name)
	if s.settings.Name != "" && opts.Name == "" && cluster.Name != s.settings.Name {
		s.notes.add("The cluster is called " + cluster.Name + ", as a name has only a to z, digits and hyphens; --name gives another")
	}
	if cluster.Kubernetes = cmp.Or(opts.Kubernetes, cluster.Kubernetes); cluster.Kubernetes.IsZero() {
		cluster.Kubernetes = opts.Defaults.Kubernetes
		s.notes.add("No Kubernetes version was found, so the file asks for " + cluster.Kubernetes.String() + ". If the cluster exists, use --from-cluster instead")
	}
	return cluster
}

// checkNodes also spells the nodes' names as Kubernetes wants them.
func (s *source) checkNodes(nodes []*machine) error {
	taken := map[string]*machine{}
	for _, m := range nodes {
		err := m.check(m.at, m.String())
		if m.behind.address != "" {
			err = cmp.Or(err, m.behind.check(m.at, m.String()))
		}
		for _, jump := range m.jumps {
			err = cmp.Or(err, jump.check(m.at, m.String()+"'s bastion"))
		}
		if err != nil {
			return err
		}
		if name := strings.ToLower(m.nodeName); name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
			m.nodeName = asLabel(name)
			s.notes.add("Renamed, as a node's name has only letters, digits, hyphens and dots", m.String())
		} else {
			m.nodeName = name
		}

		claims := []string{"the SSH address " + login{address: strings.ToLower(m.address), port: cmp.Or(m.port, 22)}.destination()}
		if m.nodeName != "" {
			claims = append(claims, "the node name "+m.nodeName)
		}
		for _, address := range m.addresses {
			claims = append(claims, "the node address "+address.String())
		}
		for _, claim := range claims {
			if other := taken[claim]; other != nil {
				return m.at.refuse(fmt.Sprintf("%s and %s both have %s", other, m, claim), "give each its own, or list the machine under one name")
			}
			taken[claim] = m
		}
	}
	return nil
}

func (s *source) taintControlPlanes(group *spec.Group, chosen cast) {
	var working []string
	for _, m := range chosen.workers {
		if m.isControlPlane && s.sharesRoles {
			working = append(working, m.String())
		}
	}
	group.Taints = s.settings.ControlPlane.Taints
	switch {
	case len(working) == len(chosen.controlPlanes):
		group.Taints = []spec.Taint{}
		s.notes.add("The control planes are among the workers too, so `taints: []` lets pods run on them")
	case len(working) > 0:
		s.notes.add("Only some control planes are workers too, and kedge taints all or none. `taints: []` under controlPlane would let pods run on", working...)
	}
	for _, m := range chosen.controlPlanes {
		if len(m.taints) > 0 {
			s.notes.add("The taints of control planes were not carried over. Set controlPlane.taints, for", m.String())
		}
	}
}

// makeLoad has the cluster file's own reader judge the draft. A setting that it refuses is left out; a host is the inventory's fault.
func (s *source) makeLoad(cluster *spec.Cluster, origins map[string]*machine, at place) error {
	drops := map[string]func(){
		"endpoint": func() { cluster.Endpoint = "" },
		"network":  func() { cluster.Network = spec.Network{Plugin: cluster.Network.Plugin} },
		"kubeadm":  func() { cluster.Kubeadm = spec.Kubeadm{} },
	}
	for {
		text, err := spec.Format(*cluster, nil)
		if err != nil {
			return err
		}
		findings, ok := errors.AsType[spec.Errors](spec.Check(text))
		if !ok {
			return nil
		}
		fault := findings[0]
		key, _, _ := strings.Cut(fault.Field, ".")
		if strings.Contains(fault.Field, ".addresses") && len(cluster.Network.Pods)+len(cluster.Network.Services) > 0 {
			key = "network" // which the address may be inside
		}
		if drop := drops[key]; drop != nil {
			drop()
			delete(drops, key)
			s.notes.add("The settings for " + key + " were left out: " + fault.Cause)
			continue
		}
		for field, m := range origins {
			if strings.HasPrefix(fault.Field, field) {
				return m.at.refuse(m.String()+": "+fault.Cause, fault.Remedy)
			}
		}
		return at.refuse(fmt.Sprintf("the cluster file would have a fault in %s: %s", cmp.Or(fault.Field, "its size"), fault.Cause), fault.Remedy)
	}
}
