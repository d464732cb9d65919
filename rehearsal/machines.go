package rehearsal

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"kedge/agent/kubeadm"
	"kedge/agent/system"
	"kedge/plan"
	"kedge/playbooks"
	"kedge/remote"
	"kedge/spec"
)

// DefaultSystem is that of a machine whose real host was not read.
const DefaultSystem = "ubuntu-24.04"

// IsSystem reports whether a name such as debian-12 is that of a system which kedge manages.
func IsSystem(name string) bool {
	id, version, _ := strings.Cut(name, "-")
	return system.OS{ID: id, Version: version}.Supported()
}

// chooseMachines gives every node of the twin, before or after, the system of its group's first host that was read.
func (r *rehearsal) chooseMachines(hosts []playbooks.Host, clusters ...spec.Cluster) {
	systems := map[string]string{}
	for i, node := range r.want.Nodes()[:len(hosts)] {
		if facts := hosts[i].System; facts.OS.ID != "" {
			found := facts.OS.ID + "-" + facts.OS.Version
			systems[node.Group], systems[""] = cmp.Or(systems[node.Group], found), cmp.Or(systems[""], found)
			if facts.Arch != runtime.GOARCH {
				r.note("The real hosts are %s, and the twin's are this machine's %s.", facts.Arch, runtime.GOARCH)
			}
		}
	}
	for _, cluster := range clusters {
		for _, node := range cluster.Nodes() {
			if !slices.ContainsFunc(r.report.Machines, func(m Machine) bool { return m.Name == node.Name }) {
				r.report.Machines = append(r.report.Machines, Machine{
					Name: node.Name, System: cmp.Or(r.opts.System, systems[node.Group], systems[""], DefaultSystem), CPUs: r.opts.CPUs, MemoryMiB: r.opts.MemoryMiB,
				})
			}
		}
	}
}

func (r *rehearsal) startMachines(ctx context.Context) error {
	machines := r.report.Machines
	free, err := new(net.ListenConfig).Listen(ctx, "tcp4", "127.0.0.1:0")
	if err != nil {
		return err
	}
	machines[0].APIPort = free.Addr().(*net.TCPAddr).Port
	if err := free.Close(); err != nil {
		return err
	}
	r.say("The first time, %s downloads an image. Its output goes to the log.", r.opts.Driver.Name())
	r.started = true
	if r.booted, err = r.opts.Driver.Up(ctx, r.home.yard(r.opts.Log), machines); err != nil {
		return err
	}
	return write(map[string][]byte{r.home.path(sshConfigFile): sshConfig(machines, r.booted, r.home.path("known_hosts"))})
}

// fenceMachines learns the machines' addresses, and blocks the real cluster's on each.
func (r *rehearsal) fenceMachines(ctx context.Context) error {
	pool := remote.NewPool(remote.Options{Config: r.home.path(sshConfigFile), Log: r.opts.Log})
	defer func() { _ = pool.Close() }() // it cannot fail
	machines := r.report.Machines
	each := func(do func(int, *remote.Host) error) error {
		var group errgroup.Group
		for i, machine := range machines {
			group.Go(func() error {
				if err := do(i, pool.Host(remote.Target{Destination: machine.Name})); err != nil {
					return fmt.Errorf("%s: %w", machine.Name, err)
				}
				return nil
			})
		}
		return group.Wait()
	}
	facts := make([]system.Facts, len(machines))
	err := each(func(i int, host *remote.Host) (err error) {
		facts[i], err = system.Observe(ctx, host, spec.OS{})
		return err
	})
	if err != nil {
		return err
	}
	for i, machine := range machines {
		address := r.booted[i].Address
		if routed := facts[i].DefaultRoute; !address.IsValid() && len(routed) > 0 {
			address = routed[0]
		}
		if !address.Is4() {
			return plan.Problem{Name: "twin-address", Where: machine.Name, Cause: "the machine has no default route for IPv4", Remedy: "Use another image, or another --driver."}
		}
		r.twin.addresses[machine.Name], r.twin.networks = address, append(r.twin.networks, facts[i].Addresses...)
		if booted := facts[i].OS.ID + "-" + facts[i].OS.Version; booted != machine.System {
			r.note("The image has %s in the place of %s.", booted, machine.System)
			machines[i].System = booted
		}
	}

	targets, unknown := r.twin.actual.resolve(ctx)
	if len(unknown) > 0 {
		r.note("This machine finds no address to block for %s.", strings.Join(unknown, ", "))
	}
	blocked, err := r.twin.fenceOf(targets)
	if err != nil {
		return err
	}
	if err := each(func(_ int, host *remote.Host) error { return blocked.raise(ctx, host) }); err != nil {
		return err
	}
	for _, target := range blocked {
		r.report.Blocked = append(r.report.Blocked, map[bool]string{true: target.Addr().String(), false: target.String()}[target.Port() == 0])
	}
	return nil
}

// apiAddress is where the operator's machine reaches the first control plane.
func (r *rehearsal) apiAddress() string {
	if r.booted[0].Forwarded {
		return fmt.Sprint("127.0.0.1:", r.report.Machines[0].APIPort)
	}
	return netip.AddrPortFrom(r.twin.addresses[controlPlaneName(0)], kubeadm.DefaultPort).String()
}
