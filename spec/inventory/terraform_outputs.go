package inventory

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// terraform gathers machines from outputs of no fixed form. The words on the way to a value say what it is and whose:
// worker_public_ips[0] and workers[0].private_ip are two fields of one record.
type terraform struct {
	*budget
	source
	at          place
	isSensitive bool // the output at hand, of which only IP addresses are read
	records     map[string]*record
	order       []*record
	// logins are those of outputs such as "ssh -i key ann@203.0.113.1", by address.
	logins map[string]login
}

type record struct {
	fields  map[field]string
	name    string
	groups  []string
	outputs []string
}

func (t *terraform) walk(path []string, content any) error {
	err := t.spend(1+len(strings.Join(path, " "))/16, t.at) // each value has its whole path read
	switch content := content.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(content)) {
			if err == nil {
				err = t.walk(append(path, key), content[key])
			}
		}
	case []any:
		for i, item := range content {
			if err == nil {
				err = t.walk(append(path, "#"+strconv.Itoa(i)), item)
			}
		}
	default:
		text := textOf(content)
		if args, ok := parseSSHCommand(text); ok && !t.isSensitive {
			to := args.under(parseLogin(args.operands[0]))
			t.logins[to.address] = to
		} else if joined := strings.FieldsFunc(text, isSeparator); len(joined) > 1 && !slices.ContainsFunc(joined, func(item string) bool { return !isIP(item) }) {
			for i, item := range joined {
				t.add(append(path, "#"+strconv.Itoa(i)), item)
			}
		} else if text != "" {
			t.add(path, text)
		}
	}
	if len(t.order) > 10*maxHosts {
		return tooManyHosts(t.at)
	}
	return err
}

// add puts a value into the record of the machine that its path is about.
func (t *terraform) add(path []string, text string) {
	var id, keys []string
	what, last := noField, ""
	for _, step := range path {
		if strings.HasPrefix(step, "#") {
			if last = ""; step != "#0" { // so that master_ip is master_ips[0]
				id = append(id, step)
			}
			continue
		}
		isAboutMachine := false
		for _, word := range wordsOf(step[:min(len(step), 253)]) {
			if field := fieldOfWord(word); field != noField {
				what = max(what, field)
			} else if word == "path" || word == "file" || fillerWord.MatchString(word) {
				continue
			} else if isAboutMachine = true; roleOfWord(word) != nodeRole || len(id) == 0 {
				id = append(id, strings.TrimSuffix(word, "s"))
			}
		}
		if isAboutMachine || len(keys) == 0 {
			keys, last = append(keys, step), step
		}
	}
	if what, text = t.judge(what, path, text); what == noField {
		return
	}
	key := strings.Join(id, " ")
	r := t.records[key]
	if r == nil {
		r = &record{fields: map[field]string{}}
		t.records[key], t.order = r, append(t.order, r)
	}
	if len(keys) > 1 && last != "" { // a key of a map of machines
		r.name, keys = last, keys[:len(keys)-1]
	}
	r.fields[what], r.groups, r.outputs = cmp.Or(r.fields[what], text), append(r.groups, keys...), append(r.outputs, path[0])
}

// judge returns noField for a value that is not what its name suggests, so that no stray text is carried over.
func (t *terraform) judge(what field, path []string, text string) (field, string) {
	if address, ok := parseAddress(text); ok && what <= ipv6Field {
		if !address.IsGlobalUnicast() { // a guest's agent reports all of its interfaces
			return noField, ""
		}
		if what <= dnsField {
			what = addressField
		}
		if address.Is6() {
			what = ipv6Field
		}
		return what, address.String()
	}
	words := wordsOf(strings.Join(path, " "))
	has := func(wanted ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(wanted, word) })
	}
	_, isPort := parsePort(text)
	switch isName := hostName.MatchString(text); {
	case t.isSensitive:
	case what == nameField && isName, what == roleField && isName, what == userField && userName.MatchString(text), what == portField && isPort && has("ssh"),
		what == keyField && has("path", "file") && !has("public", "pub"):
		return what, text
	case what == endpointField && has("endpoint", "url", "ip", "address") && has("api", "apiserver", "control", "controlplane", "kube", "kubernetes", "cluster", "master"):
		return what, endpointOf(text)
	case what <= publicField && what != privateField && isName && strings.Contains(text, ".") && has("dns", "fqdn", "fqdns", "host", "address", "addresses"):
		return dnsField, text
	}
	return noField, ""
}

// addMachines makes one machine of the records that share an address, and returns the outputs that had a part in it.
func (t *terraform) addMachines() (used map[string]bool) {
	used = map[string]bool{}
	var records []*record
	byAddress, common := map[string]*record{}, map[field]string{}
	for _, r := range t.order {
		addresses := slices.DeleteFunc([]string{r.fields[publicField], r.fields[addressField], r.fields[privateField], r.fields[dnsField], r.fields[ipv6Field]}, func(text string) bool { return text == "" })
		isCommon := r == t.records[""] || r == t.records["node"] || r == t.records["admin"]
		for _, what := range []field{userField, portField, keyField, endpointField} {
			if r.fields[what] != "" && (isCommon || what == endpointField) {
				common[what] = cmp.Or(common[what], r.fields[what])
				maps.Copy(used, setOf(r.outputs))
			}
		}
		if len(addresses) == 0 {
			continue
		}
		maps.Copy(used, setOf(r.outputs))
		// Machines may share a public address, so the most private one tells them apart.
		if first := byAddress[cmp.Or(r.fields[privateField], addresses[0])]; first != nil && first.fields[portField] == r.fields[portField] {
			maps.Insert(r.fields, maps.All(first.fields))
			first.fields, first.name, first.groups = r.fields, cmp.Or(first.name, r.name), append(first.groups, r.groups...)
			r = first
		} else {
			records = append(records, r)
		}
		for _, address := range addresses {
			byAddress[address] = r
		}
	}

	t.settings.Endpoint = common[endpointField]
	t.noteUnpaired(records)
	for _, r := range records {
		t.machines = append(t.machines, t.machineOf(r, common))
	}
	bastions := t.where(func(m *machine) bool { return meaningOf(m.name+" "+strings.Join(m.groups, " ")).role == bastionRole })
	for _, m := range t.machines {
		if address, _ := netip.ParseAddr(m.address); len(bastions) > 0 && m != bastions[0] && address.IsPrivate() {
			m.jumps = []login{bastions[0].login}
		}
		if m.user == "" {
			t.notes.add("Where no output names the SSH user, your ssh_config decides. Set ssh.user if it does not")
		}
	}
	return used
}

func (t *terraform) noteUnpaired(records []*record) {
	outside := map[role]bool{}
	roleOf := func(r *record) role { return meaningOf(r.outputs[0]).role }
	for _, r := range records {
		outside[roleOf(r)] = outside[roleOf(r)] || r.fields[privateField] == ""
	}
	for _, r := range records {
		if outside[roleOf(r)] && r.fields[privateField] != "" && r.fields[publicField]+r.fields[addressField]+r.fields[dnsField] == "" {
			t.notes.add("Check that these private addresses are not those of machines that the file has already", r.fields[privateField])
		}
	}
}

func (t *terraform) machineOf(r *record, common map[field]string) *machine {
	get := func(what field) string { return cmp.Or(r.fields[what], common[what]) }
	m := &machine{at: t.at, name: cmp.Or(r.fields[nameField], r.name), nodeName: r.fields[nameField], groups: r.groups}
	m.address = cmp.Or(r.fields[publicField], r.fields[addressField], r.fields[dnsField], r.fields[privateField], r.fields[ipv6Field])
	said := t.logins[m.address]
	port, _ := strconv.Atoi(get(portField)) // 0 if there is none
	m.user, m.port, m.key = cmp.Or(get(userField), said.user), cmp.Or(port, said.port), t.keyPath(cmp.Or(get(keyField), said.key), m.String())
	if role := r.fields[roleField]; meaningOf(role).role != noRole {
		m.groups = append(m.groups, role)
	}
	inner := r.fields[privateField]
	if plain, _ := netip.ParseAddr(r.fields[addressField]); inner == "" && plain.IsPrivate() {
		inner = plain.String()
	}
	if address, ok := parseAddress(inner); ok && inner != m.address {
		m.addresses = []netip.Addr{address}
	}
	return m
}
