// Package lima gives a twin its machines on Lima's vz or qemu.
package lima

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"kedge/agent/kubeadm"
	"kedge/plan"
	"kedge/rehearsal"
	"kedge/spec"
	"kedge/spec/inventory"
)

// Program is what must be installed, in release 1.1 or later.
const Program = "limactl"

// The types of machine that can join Lima's shared network.
const (
	VZ   = "vz"
	QEMU = "qemu"
)

// Driver runs limactl. An empty VMType is Lima's choice, and an empty Image that of its template for the system.
type Driver struct{ VMType, Image string }

// Name is "lima".
func (Driver) Name() string { return "lima" }

// instance is short, since Lima's sockets have it in their paths.
func instance(yard rehearsal.Yard, machine string) string {
	return yard.ID + strings.TrimPrefix(machine, "twin")
}

func (d Driver) template(machine rehearsal.Machine) spec.Object {
	// Lima would forward every port that a guest listens on, and the control planes would compete for them.
	forwards := []spec.Object{{"guestIP": "0.0.0.0", "guestIPMustBeZero": false, "proto": "any", "ignore": true}}
	if machine.APIPort != 0 {
		forwards = slices.Insert(forwards, 0, spec.Object{"guestPort": kubeadm.DefaultPort, "hostPort": machine.APIPort})
	}
	template := spec.Object{
		"cpus": machine.CPUs, "memory": strconv.Itoa(machine.MemoryMiB) + "MiB", "disk": "20GiB",
		"mounts":       []any{}, // the operator's home has production's keys
		"containerd":   spec.Object{"system": false, "user": false},
		"networks":     []spec.Object{{"lima": "user-v2"}}, // on the default one, machines cannot reach each other
		"portForwards": forwards,
		"ssh":          spec.Object{"loadDotSSHPubKeys": false, "forwardAgent": false},
	}
	if d.VMType != "" {
		template["vmType"] = d.VMType
	}
	if d.Image != "" {
		template["images"] = []spec.Object{{"location": d.Image}}
	} else { // the system's whole template would bring its mounts
		template["base"] = "template://_images/" + machine.System
	}
	return template
}

// Up starts one machine after another, since they share a download and a network that the first one sets up.
func (d Driver) Up(ctx context.Context, yard rehearsal.Yard, machines []rehearsal.Machine) ([]rehearsal.Booted, error) {
	for _, machine := range machines {
		name := instance(yard, machine.Name)
		text, err := yaml.Marshal(d.template(machine))
		if err := errors.Join(err, os.WriteFile(filepath.Join(yard.Dir, name+".yaml"), text, 0o600)); err != nil {
			return nil, err
		}
		if _, err := yard.Run(ctx, nil, Program, "create", "--tty=false", "--name="+name, name+".yaml"); err != nil {
			return nil, err
		}
		if _, err := yard.Run(ctx, nil, Program, "start", "--tty=false", "--timeout=30m", name); err != nil {
			return nil, err
		}
	}
	instances, err := list(ctx, yard)
	if err != nil {
		return nil, err
	}
	var all []rehearsal.Booted
	for _, machine := range machines {
		booted, err := login(instances[instance(yard, machine.Name)], machine.Name)
		if err != nil {
			return nil, err
		}
		all = append(all, booted)
	}
	return all, nil
}

func login(instance inventory.LimaInstance, machine string) (rehearsal.Booted, error) {
	if !instance.Running() {
		return rehearsal.Booted{}, plan.Problem{Name: "driver-failed", Where: machine, Cause: "after `limactl start`, the machine is " + cmp.Or(instance.Status, "not listed")}
	}
	text, err := os.ReadFile(instance.SSHConfigFile)
	if err != nil {
		return rehearsal.Booted{}, err
	}
	hosts, err := inventory.ParseSSHConfig(instance.SSHConfigFile, text)
	if err == nil && len(hosts) == 0 {
		err = plan.Problem{Name: "driver-failed", Where: instance.SSHConfigFile, Cause: "the file names no host"}
	}
	if err != nil {
		return rehearsal.Booted{}, err
	}
	return rehearsal.Booted{Host: hosts[0].Address, Port: hosts[0].Port, User: hosts[0].User, Keys: hosts[0].Keys, Forwarded: true}, nil
}

// list has the twin's own instances, by name. Asking for a name that is not there would be an error.
func list(ctx context.Context, yard rehearsal.Yard) (map[string]inventory.LimaInstance, error) {
	yard.Log = io.Discard // other instances' settings may hold secrets
	output, err := yard.Run(ctx, nil, Program, "list", "--json")
	if err != nil {
		return nil, err
	}
	all, err := inventory.ParseLimaList("limactl list", output)
	own := map[string]inventory.LimaInstance{}
	for _, instance := range all {
		if strings.HasPrefix(instance.Name, yard.ID+"-") {
			own[instance.Name] = instance
		}
	}
	return own, err
}

// Destroy deletes the twin's instances, running or not.
func (Driver) Destroy(ctx context.Context, yard rehearsal.Yard) error {
	instances, err := list(ctx, yard)
	for name := range instances {
		_, failure := yard.Run(ctx, nil, Program, "delete", "--force", name)
		err = errors.Join(err, failure)
	}
	return err
}
