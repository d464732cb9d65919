package playbooks

import (
	"fmt"
	"slices"
	"strings"

	"kedge/plan"
)

// Disruptions lists, sorted, what a plan stops or loses of what runs now. Two plans for the same work have the same
// list, whether or not the machines that are to join have booted, and whether or not those that leave are still on.
func Disruptions(p plan.Plan, have Facts) []string {
	lines := []string{}
	if have.API == nil && !slices.ContainsFunc(have.Hosts, Host.Serves) {
		return lines
	}
	for host, step := range p.Steps() {
		leaver, leaves := strings.CutPrefix(step.ID, "remove/")
		switch {
		case !step.Impact.Disrupts() || strings.HasPrefix(step.ID, plan.Recovery):
		case leaves:
			if host == "" { // see forAbsent
				host, _, _ = strings.Cut(leaver, "/")
			}
			lines = append(lines, Removal(host))
		case host == "":
			lines = append(lines, fmt.Sprintf("%s [%s]", step.Reason, step.Impact))
		case have.API == nil || !have.API.Nodes.Nodes[host].Kubelet.IsZero():
			lines = append(lines, fmt.Sprintf("%s: %s [%s]", host, step.Reason, step.Impact))
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// Removal is the one line of Disruptions for a node that leaves, however it does.
func Removal(node string) string {
	return fmt.Sprintf("%s: take the node out of the cluster [%s]", node, plan.Destroy)
}
