package rehearsal

import (
	"context"
	_ "embed"
	"fmt"
	"net/netip"
	"slices"

	"kedge/plan"
	"kedge/remote"
)

const fenceUnit = "kedge-twin-fence.service"

//go:embed kedge-twin-fence.service
var fenceUnitText []byte

// fence is what a twin's machines may not send to. Port 0 stands for all of an address.
type fence []netip.AddrPort

// fenceOf adds the real hosts' further addresses to the targets, and takes out what is the twin's own.
func (t *twin) fenceOf(targets []netip.AddrPort) (fence, error) {
	for machine, address := range t.addresses {
		if slices.ContainsFunc(targets, func(target netip.AddrPort) bool { return target.Addr() == address }) {
			return nil, plan.Problem{
				Name: "twin-address", Where: machine, Cause: "the machine has " + address.String() + ", which is an address of the real cluster",
				Remedy: "Move the hypervisor's network to another range, or use another --driver.",
			}
		}
	}
	all := slices.Clone(targets)
	for _, address := range t.actual.others {
		if !t.isHypervisors(address) {
			all = append(all, netip.AddrPortFrom(address, 0))
		}
	}
	all = slices.DeleteFunc(all, func(target netip.AddrPort) bool {
		return !target.Addr().IsGlobalUnicast() || slices.ContainsFunc(t.networks, func(own netip.Prefix) bool { return own.Addr() == target.Addr() })
	})
	slices.SortFunc(all, netip.AddrPort.Compare)
	return slices.Compact(all), nil
}

// isHypervisors is for the first addresses of a machine's network, its gateway and resolver. A real host's own bridge may repeat them.
func (t *twin) isHypervisors(address netip.Addr) bool {
	return slices.ContainsFunc(t.networks, func(own netip.Prefix) bool {
		return own.Contains(address) && address.Compare(own.Masked().Addr().Next().Next().Next()) <= 0
	})
}

// rules are routing rules, which need no package, hold for pods too, and outlast any flush of the firewall.
// systemd-networkd removes those of any protocol but the kernel's.
func (f fence) rules(ipv4 bool) (text []byte) {
	for _, target := range f {
		if target.Addr().Is4() != ipv4 {
			continue
		}
		text = fmt.Appendf(text, "rule add priority 1 protocol kernel to %s", target.Addr())
		if target.Port() != 0 {
			text = fmt.Appendf(text, " ipproto 6 dport %d", target.Port()) // TCP, whose name a minimal system cannot look up
		}
		text = append(text, " prohibit\n"...)
	}
	return text
}

// raise puts the fence on a machine, now and at every boot.
func (f fence) raise(ctx context.Context, host *remote.Host) error {
	for _, file := range []remote.File{
		{Path: "/etc/kedge-twin-fence.ipv4", Data: f.rules(true), Mode: 0o644},
		{Path: "/etc/kedge-twin-fence.ipv6", Data: f.rules(false), Mode: 0o644},
		{Path: "/etc/systemd/system/" + fenceUnit, Data: fenceUnitText, Mode: 0o644},
	} {
		if err := host.WriteFile(ctx, file); err != nil {
			return err
		}
	}
	_, err := host.Run(ctx, "systemctl", "enable", "--now", fenceUnit)
	return err
}
