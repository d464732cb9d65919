package dns

import "kedge/plan"

// Budget keeps a drain from taking every replica at once. It adds none beside
// another, since a pod under two budgets can never be evicted.
func Budget(have Facts) []plan.Step {
	if !have.Runs || have.Budgeted {
		return nil
	}
	return []plan.Step{{
		ID: "dns/budget", Reason: "give CoreDNS a disruption budget",
		Diff: "+ PodDisruptionBudget kube-system/coredns: one replica away at a time\n", Do: budget{},
	}}
}
