package artifact

import (
	"context"
	_ "embed"

	"kedge/lab/internal/machine"
)

//go:embed files/haproxy.cfg
var balancerConfig string

// balancer returns the command that runs haproxy. It runs from a tree of its own,
// because installing Debian's package would start a service on the machine.
func (s Store) balancer(ctx context.Context) ([]string, error) {
	root, err := s.ensure(ctx, "balancer", balancerConfig, func(dir string) error {
		if err := unpack(ctx, dir, []string{"haproxy"}); err != nil {
			return err
		}
		return machine.WriteFiles(dir, map[string]string{"haproxy.cfg": balancerConfig})
	})
	return []string{"chroot", root, "/usr/sbin/haproxy", "-db", "-f", "/haproxy.cfg"}, err
}
