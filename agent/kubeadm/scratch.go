package kubeadm

import (
	"context"
	_ "embed"
	"fmt"
	"strings"

	"kedge/remote"
)

//go:embed scratch.sh
var scratchScript string

// ScratchDir is where kubeadm's upgrade copies etcd's data, and leaves the copy.
const ScratchDir = Dir + "/tmp"

// Scratch is the state of ScratchDir.
type Scratch struct {
	FreeBytes int64
	Backups   []string `json:",omitempty"`
}

// ObserveScratch reads it.
func ObserveScratch(ctx context.Context, host *remote.Host) (Scratch, error) {
	out, err := host.Run(ctx, remote.Script(scratchScript, ScratchDir)...)
	if err != nil {
		return Scratch{}, err
	}
	var blocks, size int64
	_, err = fmt.Sscan(string(out), &blocks, &size)
	scratch := Scratch{FreeBytes: blocks * size}
	for name := range strings.FieldsSeq(string(out)) {
		if strings.HasPrefix(name, "kubeadm-backup-") {
			scratch.Backups = append(scratch.Backups, name)
		}
	}
	return scratch, err
}
