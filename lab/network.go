package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/vishvananda/netns"

	"kedge/lab/internal/artifact"
	"kedge/lab/internal/machine"
)

// The bridge and the services live in a namespace with no route out.
const (
	labNamespace = "kedge-lab"
	bridge       = "br0"
	// Gateway6 is the lab's own IPv6 address. It has the repositories, the registry and the resolver too.
	Gateway6 = prefix6 + "1"
	prefix6  = "fd77::"
)

// Command returns a command that runs on the lab's network. Its process is the program itself, so signals reach it.
func (l *Lab) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "nsenter", append([]string{"--net=" + namespacePath(labNamespace), "--", name}, args...)...)
}

// DialContext connects to an IP address and port on the lab's network. It fits rest.Config.Dial and http.Transport.
func (l *Lab) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	// A name would be looked up, and perhaps dialled, on another thread and so outside the lab.
	if host, _, err := net.SplitHostPort(address); err != nil || net.ParseIP(host) == nil {
		return nil, fmt.Errorf("dialling in the lab: %q is not an IP address and port", address)
	}
	done := make(chan error)
	go func() {
		done <- inLabNamespace(func() (err error) {
			conn, err = new(net.Dialer).DialContext(ctx, network, address)
			return err
		})
	}()
	err = <-done
	return conn, err
}

// inLabNamespace runs do on a thread that is in the lab's namespace. It needs a goroutine
// of its own: a thread that cannot be moved back stays locked, and ends with the goroutine.
func inLabNamespace(do func() error) error {
	runtime.LockOSThread()
	home, err := netns.Get()
	if err != nil {
		return err
	}
	defer func() { _ = home.Close() }()
	lab, err := netns.GetFromPath(namespacePath(labNamespace))
	if err != nil {
		return fmt.Errorf("entering the lab's network: %w", err)
	}
	if err := errors.Join(netns.Set(lab), lab.Close()); err != nil {
		return err
	}
	err = do()
	if netns.Set(home) == nil {
		runtime.UnlockOSThread()
	}
	return err
}

// awaitPort waits until something on the lab's network accepts connections, as long as its owner is alive.
func (l *Lab) awaitPort(ctx context.Context, address string, checkAlive func() error) error {
	return machine.Poll(ctx, address, func() (bool, error) {
		conn, err := l.DialContext(ctx, "tcp", address)
		if err != nil {
			return false, checkAlive()
		}
		return true, conn.Close()
	})
}

func createNetwork(ctx context.Context) error {
	if err := addNamespace(ctx, labNamespace); err != nil {
		return err
	}
	return ip(ctx, labNamespace,
		"link set lo up",
		"link add "+bridge+" address "+macAddress(1)+" type bridge",
		"address add "+artifact.Gateway+"/24 dev "+bridge,
		"address add "+Gateway6+"/64 dev "+bridge+" nodad",
		"address add fe80::1/64 dev "+bridge+" nodad", // the source of router advertisements
		"link set "+bridge+" up")
}

// plugIn gives a host a new network namespace, so that no rule, route or interface outlasts a loss of power.
func plugIn(ctx context.Context, h Host) error {
	namespace := hostNamespace(h.Name())
	if err := addNamespace(ctx, namespace); err != nil {
		return err
	}
	err := ip(ctx, labNamespace,
		fmt.Sprintf("link add %s type veth peer name eth0 address %s netns %s", h.Name(), macAddress(h.number), namespace),
		fmt.Sprintf("link set %s master %s up", h.Name(), bridge))
	if err != nil {
		return err
	}
	return ip(ctx, namespace,
		"link set lo up",
		"address add "+h.Address()+"/24 dev eth0",
		"address add "+h.Address6()+"/64 dev eth0 nodad",
		"link set eth0 up",
		"route add default via "+artifact.Gateway,
		"route add default via "+Gateway6)
}

func unplug(ctx context.Context, host string) error {
	namespace := hostNamespace(host)
	// The kernel frees a deleted namespace's interfaces later, which could be after the next boot wants the name.
	if ip(ctx, namespace, "link show eth0") == nil {
		if err := ip(ctx, namespace, "link delete eth0"); err != nil {
			return err
		}
	}
	return deleteNamespace(ctx, namespace)
}

// poweredHosts names the hosts that have a namespace, which is a boot's first trace and the last to go.
func poweredHosts() ([]string, error) {
	prefix := namespacePath(hostNamespace(""))
	hosts, err := filepath.Glob(prefix + "h[0-9]*")
	for i, path := range hosts {
		hosts[i] = strings.TrimPrefix(path, prefix)
	}
	return hosts, err
}

// macAddress is the same at every boot, so that neighbours' ARP caches stay right.
func macAddress(number int) string { return fmt.Sprintf("02:77:00:00:00:%02x", number) }

func hostNamespace(host string) string { return labNamespace + "-" + host }

func namespacePath(namespace string) string { return "/run/netns/" + namespace }

func addNamespace(ctx context.Context, namespace string) error {
	return machine.Run(ctx, "ip", "netns", "add", namespace)
}

func deleteNamespace(ctx context.Context, namespace string) error {
	if !machine.Exists(namespacePath(namespace)) {
		return nil
	}
	return machine.Run(ctx, "ip", "netns", "delete", namespace)
}

func ip(ctx context.Context, namespace string, commands ...string) error {
	for _, command := range commands {
		if err := machine.Run(ctx, "ip", append([]string{"-netns", namespace}, strings.Fields(command)...)...); err != nil {
			return err
		}
	}
	return nil
}
