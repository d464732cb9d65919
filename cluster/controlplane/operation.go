package controlplane

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"kedge/plan"
	"kedge/remote"
	"kedge/spec"
)

const (
	operationFile   = plan.StateDir + "/operation.json"
	operationFormat = 1
)

// Operation is the record of a hop that has begun. Every control plane has it until the hop is done.
type Operation struct {
	Format int          `json:"format"`
	From   spec.Version `json:"from"`
	To     spec.Version `json:"to"`
	// Later has the hops that were to follow, since the newest patch moves.
	Later []spec.Version `json:"later,omitempty"`
	// Backup is the archive taken before the hop, as NODE:PATH.
	Backup string `json:"backup"`
}

// ObserveOperation reads a host's record, and is nil if none is open.
func ObserveOperation(ctx context.Context, host *remote.Host) (*Operation, error) {
	data, err := host.ReadFile(ctx, operationFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var operation Operation
	if err := json.Unmarshal(data, &operation); err != nil || operation.Format != operationFormat {
		return nil, fmt.Errorf("%s is damaged, or from a newer kedge", operationFile)
	}
	return &operation, nil
}

// Do opens the record on the task's host.
func (o Operation) Do(ctx context.Context, env plan.Env) error {
	o.Format = operationFormat
	data, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return env.Host.WriteFile(ctx, remote.File{Path: operationFile, Data: append(data, '\n'), Mode: 0o600})
}

// CloseOperation is the action of closing the record on the task's host.
func CloseOperation() plan.Action { return plan.Remove{operationFile} }
