package controlplane

import (
	"fmt"
	"slices"
	"strings"

	"kedge/plan"
	"kedge/remote/kube"
)

// ConfigMarker says that the stored configuration or a patch has changed since the pods were rendered.
const ConfigMarker = "control-plane"

// EtcdProblems says what keeps these members, one for each control plane, from
// being one healthy cluster. The member on the host `except` may be in any state.
func EtcdProblems(members []kube.Member, except string) (problems []plan.Problem) {
	var first *kube.Member
	for _, member := range members {
		switch {
		case member.Host == except:
			continue
		case member.Problem != "":
			problems = append(problems, plan.Problem{
				Name: "etcd-unhealthy", Where: member.Host, Cause: "the etcd member " + member.Problem,
				Remedy: "Bring it back first: restarting another member now could cost etcd its quorum.",
			})
			continue
		case first == nil:
			first = &member
		}
		if member.ClusterID != first.ClusterID {
			problems = append(problems, plan.Problem{
				Name: "etcd-split", Where: member.Host,
				Cause:  fmt.Sprintf("its etcd is cluster %x, and that of %s is cluster %x", member.ClusterID, first.Host, first.ClusterID),
				Remedy: "One of them started over an empty data folder. Stop that one, and join it to the other again.",
			})
		} else if len(member.Peers) != len(members) || slices.Contains(member.Peers, "") {
			problems = append(problems, plan.Problem{
				Name: "etcd-members", Where: member.Host,
				Cause:  fmt.Sprintf("etcd has the members [%s], for %d control planes", strings.Join(member.Peers, " "), len(members)),
				Remedy: "List every control plane in the cluster file, and take a member whose host is gone out with `etcdctl member remove`.",
			})
			break
		}
	}
	return problems
}
