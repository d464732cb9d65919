package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kedge/lab/internal/artifact"
	"kedge/lab/internal/machine"
)

const (
	rootFolder     = "root"
	knownHostsFile = stateDir + "/known_hosts"
)

// bundle is the folder that holds the host's disk and console log.
func (h Host) bundle() string { return filepath.Join(h.lab.paths.Disks, h.Name()) }

// ensureDisk gives a host that has none a fresh disk, with an identity of its own.
// The disk is a plain copy, because containerd's overlays cannot stand on another overlay.
func (h Host) ensureDisk(ctx context.Context) error {
	root, partial := filepath.Join(h.bundle(), rootFolder), filepath.Join(h.bundle(), "partial")
	if machine.Exists(root) {
		return nil
	}
	if err := errors.Join(machine.RemoveTree(ctx, partial), os.MkdirAll(h.bundle(), 0o700)); err != nil {
		return err
	}
	if err := machine.Run(ctx, "cp", "--archive", "--reflink=auto", h.lab.paths.HostRoot, partial); err != nil {
		return err
	}
	var machineID [16]byte
	_, _ = rand.Read(machineID[:]) // never fails
	err := machine.WriteFiles(partial, map[string]string{
		"etc/hostname":   h.Name() + "\n",
		"etc/hosts":      fmt.Sprintf("127.0.0.1 localhost\n%s %s\n", h.Address(), h.Name()),
		"etc/machine-id": fmt.Sprintf("%x\n", machineID),
	})
	if err != nil {
		return err
	}
	hostKey := filepath.Join(partial, "etc/ssh/ssh_host_ed25519_key")
	if err := artifact.GenerateSSHKey(ctx, hostKey); err != nil {
		return err
	}
	if err := recordHostKey(ctx, h.Address()+","+h.Address6(), hostKey+".pub"); err != nil {
		return err
	}
	return os.Rename(partial, root)
}

// recordHostKey replaces a host's line in known_hosts, without a reader ever seeing half a file.
func recordHostKey(ctx context.Context, addresses, publicKeyFile string) error {
	key, err := os.ReadFile(publicKeyFile)
	if err != nil {
		return err
	}
	return machine.WithLock(ctx, knownHostsFile+".lock", func() error {
		known, err := os.ReadFile(knownHostsFile)
		if err != nil {
			return err
		}
		lines := slices.DeleteFunc(slices.Collect(strings.Lines(string(known))), func(line string) bool {
			return strings.HasPrefix(line, addresses+" ")
		})
		lines = append(lines, addresses+" "+string(key))
		if err := os.WriteFile(knownHostsFile+".new", []byte(strings.Join(lines, "")), 0o644); err != nil {
			return err
		}
		return os.Rename(knownHostsFile+".new", knownHostsFile)
	})
}
