package inventory

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"kedge/spec"
)

// fromKubeOne reads the outputs that KubeOne's Terraform examples define.
func fromKubeOne(at place, outputs map[string]any) (*source, error) {
	const controlPlane = "control_plane"
	s := &source{kind: "Terraform output", controlPlanes: []string{controlPlane}}
	hosts := objectOf(objectOf(outputs["kubeone_hosts"])[controlPlane])
	if err := s.addKubeOneHosts(at, controlPlane, hosts); err != nil {
		return nil, err
	}
	if len(s.machines) == 0 {
		return nil, at.refuse("kubeone_hosts.control_plane has no public_address or private_address", "run `terraform apply`, and save the output again")
	}
	workers := objectOf(outputs["kubeone_static_workers"])
	for _, name := range slices.Sorted(maps.Keys(workers)) {
		if err := s.addKubeOneHosts(at, name, objectOf(workers[name])); err != nil {
			return nil, err
		}
		s.workers = append(s.workers, name)
	}

	api := objectOf(outputs["kubeone_api"])
	s.settings.Name, s.settings.Endpoint = textOf(hosts["cluster_name"]), endpointOf(textOf(api["endpoint"]))
	s.addCertificateNames(textsOf(api["apiserver_alternative_names"]))
	if hosts["untaint"] == true {
		s.settings.ControlPlane.Taints = []spec.Taint{}
	}
	if pools := objectOf(outputs["kubeone_workers"]); len(pools) > 0 {
		s.notes.add("Left out, as kubeone_workers are pools of machines with no addresses; see `kedge join-script`", slices.Sorted(maps.Keys(pools))...)
	}
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		if !slices.Contains([]string{"kubeone_api", "kubeone_hosts", "kubeone_static_workers", "kubeone_workers"}, name) {
			s.notes.add(unusedOutputsNote, name)
		}
	}
	return s, nil
}

// addKubeOneHosts reads a group, whose hosts are parallel lists.
func (s *source) addKubeOneHosts(at place, group string, hosts map[string]any) error {
	used := map[string]bool{"cluster_name": true, "untaint": true, "operating_system": true}
	field := func(key string) any {
		used[key] = true
		return hosts[key]
	}
	count := max(len(textsOf(hosts["public_address"])), len(textsOf(hosts["private_address"])))
	columns := map[string][]string{}
	for _, key := range []string{"public_address", "private_address", "hostnames", "ssh_hosts_keys"} {
		switch columns[key] = textsOf(field(key)); len(columns[key]) {
		case 0:
			columns[key] = make([]string, count)
		case count:
		default:
			return at.refuse(fmt.Sprintf("%s has %d hosts, and %d entries in %s", group, count, len(columns[key]), key), "give the list an entry for each host")
		}
	}
	shared := login{user: textOf(field("ssh_user")), key: s.keyPath(textOf(field("ssh_private_key_file")), group)}
	bastion := login{address: textOf(field("bastion")), user: textOf(field("bastion_user")), key: shared.key, hostKey: textOf(field("bastion_host_key"))}
	for key, port := range map[string]*int{"ssh_port": &shared.port, "bastion_port": &bastion.port} {
		if text := textOf(field(key)); text != "" && text != "0" {
			var ok bool
			if *port, ok = parsePort(text); !ok {
				return at.refuse(key+" of "+group+" is not a number from 1 to 65535", "mend the output")
			}
		}
	}
	labels := map[string]string{}
	for key, content := range objectOf(field("labels")) {
		labels[key] = textOf(content)
	}
	if socket := textOf(hosts["ssh_agent_socket"]); socket == "env:SSH_AUTH_SOCK" {
		used["ssh_agent_socket"] = true // as kedge does anyway
	}

	for i := range count {
		name, private := columns["hostnames"][i], columns["private_address"][i]
		m := &machine{name: name, nodeName: name, at: at, groups: []string{group}, login: shared, labels: labels}
		if m.address, m.hostKey = columns["public_address"][i], strings.TrimSpace(columns["ssh_hosts_keys"][i]); m.address == "" {
			m.address = private
		} else if address, ok := parseAddress(private); ok {
			m.addresses = []netip.Addr{address}
		}
		if bastion.address != "" {
			m.jumps = []login{bastion}
		}
		s.machines = append(s.machines, m)
	}
	for _, key := range slices.Sorted(maps.Keys(hosts)) {
		if content := hosts[key]; count > 0 && !used[key] && content != nil && content != "" {
			s.notes.add("Fields that were not carried over", key)
		}
	}
	return nil
}
