package playbooks

import (
	"slices"
	"strings"

	"kedge/agent/kubeadm"
)

// checkScratch makes sure of room for the copy of etcd, with its log, that kubeadm's upgrade may take at each hop.
func (c *comparison) checkScratch(servers []*node) {
	const etcdLog = 128 << 20
	var need int64
	for _, member := range c.health().Etcd {
		need = max(need, member.Bytes+etcdLog)
	}
	need *= int64(len(slices.DeleteFunc(slices.Clone(c.hops), func(h hop) bool { return !h.moves })))
	for _, n := range servers {
		if scratch, observed := c.health().Scratch[n.name]; observed && scratch.FreeBytes < need {
			remedy := "Free some."
			if len(scratch.Backups) > 0 {
				remedy += " These old backups there can go: " + strings.Join(scratch.Backups, ", ") + "."
			}
			c.refuse("disk-space", n.name, remedy, "the upgrade needs %d MiB in %s, which has %d MiB", need>>20, kubeadm.ScratchDir, scratch.FreeBytes>>20)
		}
	}
}
