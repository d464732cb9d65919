package access

import (
	"fmt"

	"kedge/agent/kubeadm"
	"kedge/plan"
)

// Repair mends the binding, which `kubeadm upgrade` needs and never makes.
func Repair(binding Binding, controlPlanes []string) []plan.Step {
	if binding == Bound {
		return nil
	}
	return []plan.Step{{
		ID:     "access/repair",
		Reason: fmt.Sprintf("repair the %s binding %s, with a credential that lasts minutes", binding, adminGroup),
		Diff:   fmt.Sprintf("+ ClusterRoleBinding %s: group %s is cluster-admin\n", adminGroup, adminGroup),
		Do:     bind{},
		Gate:   Proven(controlPlanes),
	}}
}

// Prove checks the binding once more after restarts, and that every API server honours it.
func Prove(controlPlanes []string) plan.Step {
	return plan.Step{ID: "access/prove", Reason: "prove admin access on every API server", Do: bind{}, Gate: Proven(controlPlanes)}
}

// Renew replaces an admin.conf that has expired.
func Renew(program kubeadm.Program) plan.Step {
	return plan.Step{
		ID: "access/renew", Reason: "renew admin.conf, which has expired",
		Do: plan.Sequence{kubeadm.Renew{Program: program, Which: "admin.conf"}, RefreshCopy{}},
	}
}

// Refresh brings the SSH user's copy of admin.conf up to date.
func Refresh() plan.Step {
	return plan.Step{ID: "access/copy", Reason: "refresh the admin credential in ~/.kube/config", Do: RefreshCopy{}}
}
