package rehearsal

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"time"

	"kedge/plan"
)

// A Driver gives a twin its machines, which reach each other and whatever the operator's machine reaches.
type Driver interface {
	// Name is what --driver takes.
	Name() string
	// Up starts blank machines, and gives them in the same order once they take logins.
	Up(ctx context.Context, yard Yard, machines []Machine) ([]Booted, error)
	// Destroy removes all that Up made, even if that failed halfway or never ran.
	Destroy(ctx context.Context, yard Yard) error
}

// Yard is where a driver works.
type Yard struct {
	// Dir is a folder of its own.
	Dir string
	// ID is short, and tells this twin from any other on the operator's machine.
	ID  string
	Log io.Writer
}

// Machine is one that a twin needs.
type Machine struct {
	Name string `json:"name"`
	// System is such as debian-12 or ubuntu-24.04.
	System    string `json:"system"`
	CPUs      int    `json:"cpus"`
	MemoryMiB int    `json:"memory"`
	// APIPort, on the first machine, is a free port of the operator's loopback, for a driver that must forward the API.
	APIPort int `json:"apiPort,omitempty"`
}

// Booted is a machine that runs.
type Booted struct {
	// Host, Port, User and Keys log in to it.
	Host string
	Port int
	User string
	Keys []string
	// Address is where the others reach it. Zero means the source of its default route.
	Address netip.Addr
	// Forwarded says that the operator reaches its API at APIPort, and not at its address.
	Forwarded bool
}

// Run runs a driver's program in the yard, with further variables, and gives its standard output.
func (y Yard) Run(ctx context.Context, variables []string, program string, args ...string) ([]byte, error) {
	line := strings.Join(append([]string{program}, args...), " ")
	fmt.Fprintln(y.Log, "$", line)
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Dir = y.Dir
	command.Env = append(command.Environ(), variables...)
	command.Stdout, command.Stderr = io.MultiWriter(&stdout, y.Log), io.MultiWriter(&stderr, y.Log)
	// A killed program leaves machines that it has not yet recorded.
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(os.Interrupt) }, time.Minute
	if err := command.Run(); err != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		said := stderr.String()
		if strings.TrimSpace(said) == "" {
			said = stdout.String()
		}
		lines := strings.Split(strings.TrimSpace(said), "\n")
		return nil, plan.Problem{Name: "driver-failed", Cause: fmt.Sprintf("`%s` failed: %v\n%s", line, err, strings.Join(lines[max(0, len(lines)-15):], "\n"))}
	}
	return stdout.Bytes(), nil
}
