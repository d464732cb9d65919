package spec

import (
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	starterTop = `# What the cluster should be. "kedge plan" shows what would change, and "kedge apply" does it.
apiVersion: kedge/v1
name: %s
kubernetes: %s # to upgrade, change this and apply

# With several control planes, name a load balancer or a DNS name before the first apply.
# endpoint: k8s.example.com:6443

# Your ssh_config and agent are used. If "ssh HOST sudo true" works, nothing is needed here.
# ssh:
#   user: ubuntu
#   key: ~/.ssh/id_ed25519

controlPlane:
  hosts: # anything that ssh takes: an alias, an address, user@host:port
`
	starterWorkers = `
workers: # groups, upgraded in this order
  - name: general
    maxUnavailable: 1 # how many are drained at once: a count or a percentage
    hosts:
`
	starterNoWorkers = `
# With no workers, pods run on the control planes.
# workers:
#   - name: general
#     hosts: [203.0.113.21, 203.0.113.22]
`
)

// Starter is a short, commented cluster file. Addresses reserved for documentation stand in for hosts that are not given.
func Starter(name string, version Version, controlPlanes, workers []string) []byte {
	if len(controlPlanes) == 0 {
		controlPlanes = []string{"203.0.113.11"}
		if len(workers) == 0 {
			workers = []string{"203.0.113.21", "203.0.113.22"}
		}
	}
	file := fmt.Appendf(nil, starterTop, asYAML(name), version)
	for _, host := range controlPlanes {
		file = fmt.Appendf(file, "    - %s\n", asYAML(host))
	}
	if len(workers) == 0 {
		return append(file, starterNoWorkers...)
	}
	file = append(file, starterWorkers...)
	for _, host := range workers {
		file = fmt.Appendf(file, "      - %s\n", asYAML(host))
	}
	return file
}

// asYAML writes text as one line of YAML, quoted only if it must be.
func asYAML(text string) string {
	node := yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if hasControl(text) {
		node.Style = yaml.DoubleQuotedStyle
	}
	line, err := yaml.Marshal(&node)
	if err != nil {
		return strconv.Quote(text)
	}
	return strings.TrimSuffix(string(line), "\n")
}
