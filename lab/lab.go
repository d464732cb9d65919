// Package lab runs real hosts (systemd, sshd, sudo, apt) as containers on a private network,
// beside the repositories, registry and load balancer that a kubeadm cluster needs.
// A machine has one lab at a time.
package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"kedge/lab/internal/artifact"
	"kedge/lab/internal/machine"
)

// Like its network namespaces, a lab's state belongs to the machine and ends with a reboot.
const (
	ownerLock  = "/run/kedge-lab.lock"
	stateDir   = "/run/kedge-lab"
	recordFile = stateDir + "/lab.json"
	keptMarker = stateDir + "/kept"
)

var (
	// ErrBusy means that the machine's lab is someone else's.
	ErrBusy = errors.New("the lab is in use")
	// ErrDown means that no lab is up.
	ErrDown = errors.New("no lab is up: run `kedge-lab up`")
)

// Lab is a running lab. Different hosts may be used from different goroutines.
type Lab struct {
	paths paths
	owner *os.File // the held lock; nil after Open or Keep
}

// paths is what Up records for Open.
type paths struct{ HostRoot, SSHKey, ReleaseKey, Disks string }

// Up builds what is not cached, removes what a crashed lab left, and starts a lab with no hosts.
// The calling process owns it until Down or Keep.
func Up(ctx context.Context, config Config) (*Lab, error) {
	set, err := config.build(ctx)
	if err != nil {
		return nil, err
	}
	disks, err := cachePath("disks")
	if err != nil {
		return nil, err
	}
	owner, err := takeOwnership()
	if err != nil {
		return nil, err
	}
	if machine.Exists(keptMarker) && servicesRunning() {
		return nil, errors.Join(fmt.Errorf("%w: it was left up on purpose, and `kedge-lab down` ends it", ErrBusy), owner.Close())
	}
	l := &Lab{paths{set.HostRoot, set.SSHKey, set.ReleaseKey, disks}, owner}
	if err := l.start(ctx, set); err != nil {
		return nil, errors.Join(err, l.Down(ctx))
	}
	return l, nil
}

func (l *Lab) start(ctx context.Context, set artifact.Set) error {
	if err := tearDown(ctx); err != nil {
		return err
	}
	// Disks outlast a reboot of the machine, which the record of them does not.
	if err := machine.RemoveTree(ctx, l.paths.Disks); err != nil {
		return err
	}
	record, err := json.Marshal(l.paths)
	if err != nil {
		return err
	}
	if err := machine.WriteFiles("/", map[string]string{recordFile: string(record), l.KnownHosts(): ""}); err != nil {
		return err
	}
	if err := createNetwork(ctx); err != nil {
		return err
	}
	return l.startServices(ctx, set)
}

// Open returns the lab that is up, or ErrDown.
func Open() (*Lab, error) {
	if err := CheckMachine(); err != nil {
		return nil, err
	}
	if !servicesRunning() {
		return nil, ErrDown
	}
	recorded, err := readPaths()
	if err != nil {
		return nil, err
	}
	return &Lab{paths: recorded}, nil
}

// Keep leaves the lab up after this process ends. Up refuses to replace it until Down is called.
func (l *Lab) Keep() error {
	return errors.Join(os.WriteFile(keptMarker, nil, 0o644), l.release())
}

// Down removes the lab and its hosts. It works when ctx is already cancelled, so it suits defer and t.Cleanup.
func (l *Lab) Down(ctx context.Context) error {
	if l.owner == nil {
		return Down(ctx)
	}
	return errors.Join(tearDown(ctx), l.release())
}

// Down removes a kept or crashed lab, if there is one. It returns ErrBusy while a live process owns the lab.
func Down(ctx context.Context) error {
	if err := CheckMachine(); err != nil {
		return err
	}
	owner, err := takeOwnership()
	if err != nil {
		return err
	}
	return errors.Join(tearDown(ctx), owner.Close())
}

// SSHKey returns the path of the private key that logs in to every host as User.
func (l *Lab) SSHKey() string { return l.paths.SSHKey }

// KnownHosts returns the path of a known_hosts file that has every host's current key.
func (l *Lab) KnownHosts() string { return knownHostsFile }

// ReleaseKey returns the path of the key that signs the Kubernetes repositories. Fresh hosts do not trust it.
func (l *Lab) ReleaseKey() string { return l.paths.ReleaseKey }

func takeOwnership() (*os.File, error) {
	lock, err := machine.TryLock(ownerLock)
	if errors.Is(err, machine.ErrLocked) {
		return nil, fmt.Errorf("%w: a running process holds %s", ErrBusy, ownerLock)
	}
	return lock, err
}

func (l *Lab) release() error {
	owner := l.owner
	if l.owner = nil; owner == nil {
		return nil
	}
	return owner.Close()
}

func readPaths() (recorded paths, err error) {
	record, err := os.ReadFile(recordFile)
	if err != nil {
		return paths{}, err
	}
	err = json.Unmarshal(record, &recorded)
	return recorded, err
}
