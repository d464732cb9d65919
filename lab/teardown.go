package lab

import (
	"context"
	"time"

	"kedge/lab/internal/machine"
)

const tearDownTimeout = 5 * time.Minute

// tearDown removes whatever exists of a lab. It stops at the first failure, so that
// nothing is ever deleted from under a host that still runs.
func tearDown(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tearDownTimeout)
	defer cancel()
	hosts, err := poweredHosts()
	if err != nil {
		return err
	}
	// One at a time, to go easy on the kernel that hosts share with the machine.
	for _, host := range hosts {
		if err := powerOff(ctx, host); err != nil {
			return err
		}
	}
	if err := stopServices(ctx); err != nil {
		return err
	}
	if err := deleteNamespace(ctx, labNamespace); err != nil {
		return err
	}
	// Without a record, the lab never got as far as a disk.
	if recorded, err := readPaths(); err == nil {
		if err := machine.RemoveTree(ctx, recorded.Disks); err != nil {
			return err
		}
	}
	return machine.RemoveTree(ctx, stateDir)
}

// powerOff takes away a host's processes and then its network, and leaves its disk.
func powerOff(ctx context.Context, name string) error {
	if err := removeContainer(ctx, name); err != nil {
		return err
	}
	return unplug(ctx, name)
}
