// Package vagrant gives a twin its machines on VirtualBox or libvirt.
package vagrant

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kedge/plan"
	"kedge/rehearsal"
	"kedge/spec/inventory"
)

// Program is what must be installed.
const Program = "vagrant"

// The providers that the Vagrantfile is written for.
const (
	VirtualBox = "virtualbox"
	Libvirt    = "libvirt"
)

//go:embed Vagrantfile
var vagrantfile []byte

// Driver runs Vagrant. What it leaves empty is the Vagrantfile's choice, or Vagrant's.
type Driver struct{ Provider, Box, BoxURL string }

// description is the Vagrantfile's input.
type description struct {
	ID       string    `json:"id"`
	Box      string    `json:"box,omitempty"`
	BoxURL   string    `json:"boxURL,omitempty"`
	Machines []machine `json:"machines"`
}

type machine struct {
	rehearsal.Machine
	// Address is on VirtualBox's internal network. It is of the range for benchmarks, which no real network or pod range has.
	Address netip.Addr `json:"address"`
}

// Name is "vagrant".
func (Driver) Name() string { return Program }

// Up writes the Vagrantfile and its input, and starts every machine.
func (d Driver) Up(ctx context.Context, yard rehearsal.Yard, machines []rehearsal.Machine) ([]rehearsal.Booted, error) {
	described := description{ID: yard.ID, Box: d.Box, BoxURL: d.BoxURL}
	if d.BoxURL != "" { // Vagrant would take a box of the default name that it already has
		described.Box = cmp.Or(d.Box, fmt.Sprintf("kedge-%.6x", sha256.Sum256([]byte(d.BoxURL))))
	}
	address := netip.MustParseAddr("198.18.77.10")
	for _, wanted := range machines {
		address = address.Next()
		described.Machines = append(described.Machines, machine{wanted, address})
	}
	input, _ := json.MarshalIndent(described, "", "  ") // texts and numbers
	if err := errors.Join(os.WriteFile(filepath.Join(yard.Dir, "twin.json"), input, 0o600), os.WriteFile(filepath.Join(yard.Dir, "Vagrantfile"), vagrantfile, 0o600)); err != nil {
		return nil, err
	}
	up := []string{"up"}
	if d.Provider != "" {
		up = append(up, "--provider="+d.Provider)
	}
	if _, err := run(ctx, yard, up...); err != nil {
		if problem, ok := errors.AsType[plan.Problem](err); ok {
			problem.Remedy = "If the box cannot be had, name another with --box or --box-url."
			err = problem
		}
		return nil, err
	}
	return booted(ctx, yard, described.Machines)
}

// booted reads the states first, since ssh-config gives up at the first machine that is down.
func booted(ctx context.Context, yard rehearsal.Yard, machines []machine) ([]rehearsal.Booted, error) {
	output, err := run(ctx, yard, "status", "--machine-readable")
	if err != nil {
		return nil, err
	}
	status := parseStatus(output)
	for _, m := range machines {
		if state, provider := status[fact{m.Name, "state"}], status[fact{m.Name, "provider-name"}]; state != "running" {
			return nil, plan.Problem{Name: "driver-failed", Where: m.Name, Cause: "after `vagrant up`, the machine is " + cmp.Or(state, "not listed")}
		} else if provider != VirtualBox && provider != Libvirt {
			return nil, plan.Problem{Name: "driver-failed", Where: m.Name, Cause: "Vagrant chose the provider " + provider, Remedy: "Give --provider virtualbox or libvirt."}
		}
	}
	if output, err = run(ctx, yard, "ssh-config"); err != nil {
		return nil, err
	}
	hosts, err := inventory.ParseSSHConfig("vagrant ssh-config", output)
	if err != nil {
		return nil, err
	}
	var all []rehearsal.Booted
	for _, m := range machines {
		i := slices.IndexFunc(hosts, func(host inventory.SSHHost) bool { return host.Alias == m.Name })
		if i < 0 {
			return nil, plan.Problem{Name: "driver-failed", Where: m.Name, Cause: "`vagrant ssh-config` does not list the machine"}
		}
		one := rehearsal.Booted{Host: hosts[i].Address, Port: cmp.Or(hosts[i].Port, 22), User: hosts[i].User, Keys: hosts[i].Keys}
		if status[fact{m.Name, "provider-name"}] == VirtualBox {
			one.Address, one.Forwarded = m.Address, true
		}
		all = append(all, one)
	}
	return all, nil
}

// Destroy has nothing to do unless Vagrant has recorded a machine. With no usable provider, it would fail too.
func (Driver) Destroy(ctx context.Context, yard rehearsal.Yard) error {
	if ids, _ := fs.Glob(os.DirFS(yard.Dir), ".vagrant/machines/*/*/id"); len(ids) == 0 {
		return nil
	}
	_, err := run(ctx, yard, "destroy", "--force")
	return err
}

// run overrides the variables with which a user's shell could lead Vagrant to other machines.
func run(ctx context.Context, yard rehearsal.Yard, args ...string) ([]byte, error) {
	return yard.Run(ctx, []string{
		"VAGRANT_CWD=" + yard.Dir, "VAGRANT_VAGRANTFILE=Vagrantfile", "VAGRANT_DOTFILE_PATH=" + filepath.Join(yard.Dir, ".vagrant"),
		"VAGRANT_CHECKPOINT_DISABLE=1", "VAGRANT_NO_COLOR=1",
	}, Program, args...)
}

// fact is one type of line about one machine.
type fact struct{ machine, kind string }

// parseStatus reads lines of time,machine,type,data. They are no CSV: a comma in data is spelt out.
func parseStatus(output []byte) map[fact]string {
	status := map[fact]string{}
	for line := range strings.Lines(string(output)) {
		if fields := strings.Split(strings.TrimSpace(line), ","); len(fields) >= 4 {
			status[fact{fields[1], fields[2]}] = strings.ReplaceAll(fields[3], "%!(VAGRANT_COMMA)", ",")
		}
	}
	return status
}
