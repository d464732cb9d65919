package playbooks

import (
	"fmt"
	"slices"

	"kedge/plan"
	"kedge/spec"
)

func etcdTag(version spec.Version) string { return version.String() + "-0" }

// etcd moves to a new minor in rolls of its own, ahead of the API server.
func (r roll) etcd() (stages []plan.Stage) {
	to := r.hop.etcdMinor
	behind := where(r.servers, func(n *node) bool { return !n.etcd.IsZero() && n.etcd.Minor < to })
	// Whatever renders the static pods brings kubeadm's etcd with it, a change of settings too.
	renders := r.hop.moves || slices.ContainsFunc(r.serversInScope(), func(n *node) bool { return r.turn(n).pods })
	if len(behind) == 0 || !renders {
		return nil
	}
	if len(r.serversInScope()) < len(r.servers) {
		r.refuse("limit", "--limit", "Use --limit controlPlane.", "etcd moves to 3.%d on all control planes before anything else does", to)
	}
	if far := where(behind, func(n *node) bool { return n.etcd.Minor+1 < to }); len(far) > 0 {
		r.refuse("etcd-skew", far[0].name, "Set kubeadm.cluster.etcd.local.imageTag to a release of each minor in turn.",
			"etcd is at %s, and cannot skip a minor on its way to 3.%d", far[0].etcd, to)
	}
	// A hop that moves has had its backup. In any other it is due until a member has gone past the way back.
	if !r.hop.moves && len(behind) == len(r.servers) && !slices.ContainsFunc(r.servers, (*node).midTurn) {
		stages = append(stages, r.backUp())
	}
	pass := func(name string, target spec.Version, tag string) {
		due := where(r.serversInScope(), func(n *node) bool { return n.etcd.Less(target) })
		if len(due) == 0 {
			return
		}
		due = r.inRestartOrder(where(r.serversInScope(), func(n *node) bool { return n.etcd.Less(target) || n.open }))
		stages = append(stages, r.each("Upgrade etcd to "+name, 1, due, func(n *node) []plan.Step {
			n.etcd = newer(n.etcd, target)
			return r.take(turn{node: n, hop: r.hop, pods: true, etcdTo: name, etcdTag: tag, irreversible: tag == "" && n == due[len(due)-1]})
		}))
	}
	floor := etcdFloor(to)
	pass(floor.String(), floor, etcdTag(floor))
	pass(fmt.Sprintf("3.%d", to), spec.Version{Major: 3, Minor: to}, "")
	r.note("Once its last member runs 3.%d, etcd cannot go back. The backup is then the only way to the older one.", to)
	return stages
}
