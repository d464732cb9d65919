package inventory

import (
	"regexp"
	"slices"
	"strings"
)

// role is what a name suggests that its machines are for. Of several, the greatest counts: master_nodes are control planes.
type role int

const (
	noRole role = iota
	nodeRole
	serverRole // k3s's and RKE2's word for a control plane, and anyone's for a machine
	workerRole
	controlPlaneRole
	otherRole
	bastionRole
)

var (
	distribution = regexp.MustCompile(`k[038]s|rke2|\brke\b`)
	camelCase    = regexp.MustCompile(`([a-z])([A-Z][a-z]|IP)`)
	wordPattern  = regexp.MustCompile(`ipv[46]|\pL+|\pN+`)

	roleWords = map[role]*regexp.Regexp{
		nodeRole:         regexp.MustCompile(`^(k|kube|kubernetes)?nodes?$`),
		serverRole:       regexp.MustCompile(`^servers?$`),
		workerRole:       regexp.MustCompile(`^((k|kube|kubernetes)?(worker|minion|agent|slave|compute)(node)?s?|w|wk|wn|wrk)$`),
		controlPlaneRole: regexp.MustCompile(`^((k|kube|kubernetes)?(master|control|controlplane|controller|manager)(node)?s?|cps?|ctrl|m)$`),
		otherRole:        regexp.MustCompile(`^(e?lbs?|[an]lb|(load)?balancers?|haproxy|vip|nfs|ansible|jenkins|gateway|router|del|delete|removed?|windows)$`),
		bastionRole:      regexp.MustCompile(`^(bastions?|jump(host|box)?s?)$`),
	}
	// ansibleController may as well be where Ansible runs.
	ansibleController = regexp.MustCompile(`(?i)^(control(ler)?|manager)s?([_-]?(node|host|machine)s?)?$`)
	// fillerWord says nothing about which machines are meant.
	fillerWord = regexp.MustCompile(`^(kube|kubernetes|kubeadm|cluster|planes?|hosts?|group|all|tag|role|vms?|instances?|machines?|ec|info|details|list|map)$`)
	// partWord tells some of a cluster's nodes from others, where another word could be another cluster's name.
	partWord = regexp.MustCompile(`^(\pN+|primary|secondary|first|main|init|initial|others?|additional|extra|backup|join|new|add|ha|etcd|static|pool|gpu|cpu|arm|amd|x|infra|storage|ingress|apps?|spot|general|linux)$`)
)

// wordsOf splits a name such as K8sMaster-1 into kube, master and 1.
func wordsOf(name string) []string {
	name = strings.ToLower(camelCase.ReplaceAllString(name, "$1 $2"))
	return wordPattern.FindAllString(distribution.ReplaceAllString(name, " kube "), -1)
}

func roleOfWord(word string) role {
	for role, pattern := range roleWords {
		if pattern.MatchString(word) {
			return role
		}
	}
	return noRole
}

// meaning is a name's role, and the words that narrow it down to one cluster or service, as in staging_masters.
type meaning struct {
	role      role
	qualifier string
}

func meaningOf(name string) (m meaning) {
	var rest []string
	for _, word := range wordsOf(name) {
		role := roleOfWord(word)
		m.role = max(m.role, role)
		if role == noRole && !fillerWord.MatchString(word) && !partWord.MatchString(word) && !isFieldWord(word) {
			rest = append(rest, word)
		}
	}
	slices.Sort(rest)
	m.qualifier = strings.Join(rest, " ")
	return m
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// asLabel makes a DNS label of a name, with room for a suffix. It may be empty.
func asLabel(name string) string {
	label := notInLabel.ReplaceAllString(strings.ToLower(name), "-")
	return strings.Trim(label[:min(len(label), 56)], "-")
}

// field is what the name of an output says that its value is. Of several, the greatest counts: private_key_path is no address.
type field int

const (
	noField field = iota
	addressField
	nameField
	dnsField
	privateField
	publicField
	ipv6Field
	roleField
	userField
	portField
	keyField
	endpointField
	ignoredField
)

var fieldWords = map[field]*regexp.Regexp{
	addressField:  regexp.MustCompile(`^(ips?|ipv4|addr|address|addresses|ssh|default)$`),
	nameField:     regexp.MustCompile(`^(host)?names?$`),
	dnsField:      regexp.MustCompile(`^(dns|fqdns?)$`),
	privateField:  regexp.MustCompile(`^(private|priv|internal|local)$`),
	publicField:   regexp.MustCompile(`^(public|pub|external|floating|elastic|eips?|nat)$`),
	ipv6Field:     regexp.MustCompile(`^ipv6$`),
	roleField:     regexp.MustCompile(`^(role|type)$`),
	userField:     regexp.MustCompile(`^user(name)?$`),
	portField:     regexp.MustCompile(`^port$`),
	keyField:      regexp.MustCompile(`^key$`),
	endpointField: regexp.MustCompile(`^(endpoint|api|apiserver)$`),
	ignoredField:  regexp.MustCompile(`^(ids?|cidrs?|subnets?|netmask|gw|nameservers?|pass(word)?|secret|token|version)$`),
}

func fieldOfWord(word string) field {
	for field, pattern := range fieldWords {
		if pattern.MatchString(word) {
			return field
		}
	}
	return noField
}

func isFieldWord(word string) bool { return fieldOfWord(word) != noField }
