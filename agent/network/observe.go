// Package network finds out whether a host's network is fit for joining a cluster:
// which ports it reaches, which resolvers it has, and what an earlier cluster has left.
package network

import (
	"context"
	_ "embed"
	"net/netip"
	"slices"
	"strings"

	"kedge/remote"
)

var (
	//go:embed listen.sh
	listenScript string
	//go:embed dial.sh
	dialScript string
	//go:embed leftovers.sh
	leftoversScript string
)

// dialWindow bounds the processes that one host starts to dial.
const dialWindow = 250

// Listen stands in for the servers that a host does not run yet, since a closed port and a firewall's
// reject look the same from outside. It gives the addresses that something else already holds.
func Listen(ctx context.Context, host *remote.Host, addresses []string) (busy []string, end func(), err error) {
	held, err := host.Hold(ctx, remote.Script(listenScript, addresses...)...)
	if err != nil {
		return nil, nil, err
	}
	return strings.Fields(held.Said), func() { held.End(ctx) }, nil
}

// Dial tries TCP connections from the host, and says of each that fails why it does.
func Dial(ctx context.Context, host *remote.Host, addresses []string) (map[string]string, error) {
	failed := map[string]string{}
	for some := range slices.Chunk(addresses, dialWindow) {
		out, err := host.Run(ctx, remote.Script(dialScript, some...)...)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(out)) {
			address, why, _ := strings.Cut(strings.TrimSpace(line), " ")
			failed[address] = why
		}
	}
	return failed, nil
}

// ObserveNewcomer reads the leftovers, the usual resolver files, and the one that is named, if any.
func ObserveNewcomer(ctx context.Context, host *remote.Host, resolver string) (Newcomer, error) {
	paths := resolverFiles()
	if resolver != "" {
		paths = append(paths, resolver)
	}
	commands := [][]string{remote.Script(leftoversScript), {"systemctl", "is-active", "--quiet", "systemd-resolved"}}
	for _, path := range paths {
		commands = append(commands, []string{"head", "-c", "65536", "--", path})
	}
	results, err := host.Query(ctx, commands...)
	if err != nil {
		return Newcomer{}, err
	}
	facts := Newcomer{Resolved: results[1].Err == nil, Resolvers: map[string][]netip.Addr{}}
	for line := range strings.Lines(string(results[0].Stdout)) {
		facts.Leftovers = append(facts.Leftovers, strings.TrimSpace(line))
	}
	for i, path := range paths {
		if servers := Nameservers(string(results[2+i].Stdout)); len(servers) > 0 {
			facts.Resolvers[path] = servers
		}
	}
	return facts, nil
}
