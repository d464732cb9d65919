package inventory

import (
	"cmp"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"kedge/spec"
)

// Of two spellings, Ansible's ssh plugin takes the one that stands first here.
var addressVariables = []string{"ansible_ssh_host", "ansible_host"}

const templateNote = "Not carried over, as only Ansible can work out their values"

// text gives the first of the variables that is set for a host, or "".
func (a *ansible) text(h *host, names ...string) string {
	name, v := a.lookup(h, names...)
	if v == nil {
		return ""
	}
	text, ok := a.render(h, v)
	if !ok {
		a.notes.add(templateNote, name)
		return ""
	}
	return strings.TrimSpace(text)
}

// needed is text for the variables without which kedge would reach another machine, or another sshd.
func (a *ansible) needed(h *host, names ...string) (text string, at place, err error) {
	name, v := a.lookup(h, names...)
	if v == nil {
		return "", h.at, nil
	}
	text, ok := a.render(h, v)
	if !ok {
		return "", v.at, v.at.refuse(name+" of "+h.name+" is encrypted, is not text, or is a template that only Ansible can fill in", "write the value itself there")
	}
	return strings.TrimSpace(text), v.at, nil
}

func (a *ansible) describeNodes(nodes []*machine) error {
	for _, m := range nodes {
		h := a.hosts[m.name]
		if err := cmp.Or(a.describeLogin(h), a.describeNode(h)); err != nil {
			return err
		}
		a.noteLogin(h)
	}
	if err := a.useBastion(nodes); err != nil {
		return err
	}
	a.describeCluster(a.hosts[nodes[0].name])
	a.noteEtcd(nodes)
	a.noteUnused(nodes)
	return nil
}

func (a *ansible) describeLogin(h *host) error {
	address, at, err := a.needed(h, addressVariables...)
	if err != nil {
		return err
	}
	h.login = parseLogin(cmp.Or(address, h.name))
	if err := h.check(at, h.name); err != nil {
		return err
	}
	digits, at, err := a.needed(h, "ansible_ssh_port", "ansible_port")
	if err != nil {
		return err
	}
	if digits != "" {
		port, ok := parsePort(digits)
		if !ok {
			return at.refuse("the port of "+h.name+" is not a number from 1 to 65535", "mend it")
		}
		h.port = port
	}
	h.user = cmp.Or(a.text(h, "ansible_ssh_user", "ansible_user"), h.user)
	h.key = a.text(h, "ansible_ssh_private_key_file", "ansible_private_key_file")

	var words []string
	for _, name := range []string{"ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"} {
		more, closed := splitWords(a.text(h, name), false)
		if !closed {
			return h.get(name).at.refuse("a quote in "+name+" is not closed", "close it")
		}
		words = append(words, more...)
	}
	a.useArguments(h, parseSSHArguments(words))
	h.key = a.keyPath(h.key, h.name)
	return a.spend(len(words)+len(h.jumps), h.at)
}

var needlessOption = regexp.MustCompile(`^(user|port|identityfile|proxyjump|proxycommand|config|stricthostkeychecking|control.*|serveralive.*|loglevel)$`)

func (a *ansible) useArguments(h *host, args sshArguments) {
	h.login = args.under(h.login)
	jumps, ok := args.jumps()
	if !ok {
		a.notes.add(proxyCommandNote, h.name)
	}
	for i := range jumps {
		jumps[i].key = a.keyPath(jumps[i].key, h.name+"'s bastion")
	}
	h.jumps = jumps
	if config := args.options["config"]; config != "" && config != "/dev/null" && config != "none" {
		if a.sshConfig = cmp.Or(a.sshConfig, config); a.sshConfig != config {
			a.notes.add("A cluster file names one ssh_config, so these were not carried over", config)
		}
	}
	checking := cmp.Or(args.options["stricthostkeychecking"], a.text(h, "ansible_ssh_host_key_checking", "ansible_host_key_checking"))
	if slices.Contains([]string{"no", "off", "false", "accept-new"}, strings.ToLower(checking)) {
		a.notes.add("kedge always checks host keys. To trust each host's key when it is first seen, set ssh.hostKeyPolicy: accept-new")
	}
	for _, keyword := range slices.Sorted(maps.Keys(args.options)) {
		if !needlessOption.MatchString(keyword) {
			a.notes.add("Options of ssh that were not carried over", keyword)
		}
	}
}

func (a *ansible) describeNode(h *host) error {
	if h.nodeName = a.text(h, "kube_override_hostname"); h.nodeName == "" && parseLogin(h.name).address != h.address && !isIP(h.name) {
		h.nodeName = h.name
	}
	for _, names := range [][]string{{"ip", "node_ip", "private_ip", "internal_ip"}, {"ip6"}} {
		text := a.text(h, names...)
		if text == "" {
			continue
		}
		address, ok := parseAddress(text)
		if !ok {
			name, v := a.lookup(h, names...)
			return v.at.refuse(name+" of "+h.name+" is not an IP address", "put the node's address there, or remove the variable")
		}
		h.addresses = append(h.addresses, address)
	}
	if access, _ := parseAddress(a.text(h, "access_ip")); access.IsValid() && !slices.Contains(h.addresses, access) && access.String() != h.address {
		a.notes.add("A node has one address, so access_ip was not carried over, for", h.name)
	}

	for _, label := range a.collection(h, "node_labels", mapping) {
		if text, ok := a.render(h, label); !ok && label.kind != null || secretName.MatchString(label.key) {
			a.notes.add(templateNote, "node_labels")
		} else if h.labels == nil {
			h.labels = map[string]string{label.key: text}
		} else {
			h.labels[label.key] = text
		}
	}
	for _, entry := range a.collection(h, "node_taints", sequence) {
		text, _ := a.render(h, entry)
		pair, effect, found := strings.Cut(text, ":")
		if !found {
			return entry.at.refuse("a taint of "+h.name+" is not key=value:Effect", "write it so")
		}
		key, content, _ := strings.Cut(pair, "=")
		h.taints = append(h.taints, spec.Taint{Key: key, Value: content, Effect: effect})
	}
	return a.spend(len(h.labels)+len(h.taints), h.at)
}

// collection gives the entries of a variable that should be a list or a mapping.
func (a *ansible) collection(h *host, name string, want kind) []*value {
	_, v := a.lookup(h, name)
	if v == nil {
		return nil
	}
	if v.kind != want {
		a.notes.add(templateNote, name)
		return nil
	}
	return v.children
}

// parseAddress also takes an interface's address with the length of its prefix.
func parseAddress(text string) (netip.Addr, bool) {
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return prefix.Addr(), prefix != prefix.Masked() || prefix.IsSingleIP()
	}
	address, err := netip.ParseAddr(text)
	return address, err == nil
}

func (a *ansible) noteLogin(h *host) {
	isSet := func(names ...string) bool {
		_, v := a.lookup(h, names...)
		return v != nil
	}
	if isSet("ansible_password", "ansible_ssh_pass", "ansible_ssh_password") {
		a.notes.add("The login password was not copied. kedge asks for one on a terminal, and otherwise needs a key (ssh-copy-id), for", h.name)
	}
	if isSet("ansible_become_password", "ansible_become_pass", "ansible_sudo_pass", "ansible_sudo_password") {
		a.notes.add("The sudo password was not copied. kedge asks for it on a terminal, or set ssh.sudoPassword: {env: NAME}")
	}
	if isSet("ansible_private_key", "ansible_ssh_private_key") {
		a.notes.add("The private key was not copied. Put it in a file and set ssh.key, for", h.name)
	}
	if !slices.Contains([]string{"", "ssh", "smart", "paramiko", "paramiko_ssh"}, strings.TrimPrefix(a.text(h, "ansible_connection"), "ansible.builtin.")) {
		a.notes.add("kedge reaches hosts only over SSH, whatever ansible_connection says of", h.name)
	}
	if method := a.text(h, "ansible_become_method"); method != "" && !strings.HasSuffix(method, "sudo") {
		a.notes.add("kedge needs a root login or sudo, whatever ansible_become_method says of", h.name)
	}
	if h.user == "" {
		a.notes.add("Where no user is named, your ssh_config decides. ansible.cfg is not read")
	}
}

// useBastion follows Kubespray, which reaches all hosts through the one that is called bastion, or is in that group.
func (a *ansible) useBastion(nodes []*machine) error {
	bastions := a.where(func(m *machine) bool { return m.name == "bastion" || slices.Contains(m.groups, "bastion") })
	if len(bastions) == 0 || a.sshConfig != "" || slices.ContainsFunc(nodes, func(m *machine) bool { return len(m.jumps) > 0 }) {
		return nil
	}
	bastion := a.hosts[bastions[0].name]
	if err := a.describeLogin(bastion); err != nil {
		return err
	}
	for _, m := range nodes {
		if m.address != bastion.address || cmp.Or(m.port, 22) != cmp.Or(bastion.port, 22) {
			m.jumps = []login{bastion.login}
		}
	}
	a.notes.add("The hosts are reached through the bastion", bastion.destination())
	return nil
}
