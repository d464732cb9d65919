package system

import (
	"context"
	"encoding/json"
	"fmt"

	"kedge/plan"
	"kedge/remote"
)

const (
	recordPath    = plan.StateDir + "/files.json"
	recordVersion = 1
)

// record is a host's list of the os.files that kedge wrote.
type record struct {
	Version int              `json:"version"`
	Files   map[string]Owned `json:"files,omitempty"`
}

// originalPath is where the content that kedge replaced is kept.
func originalPath(path string) string { return plan.StateDir + "/originals/" + digest(path) }

func parseRecord(data []byte) (record, error) {
	r := record{Version: recordVersion}
	if len(data) == 0 {
		return r, nil
	}
	if err := json.Unmarshal(data, &r); err != nil {
		return r, plan.Problem{Name: "record-unreadable", Cause: fmt.Sprintf("%s is damaged: %v", recordPath, err),
			Remedy: "Mend it, or delete it and kedge forgets which of os.files it wrote."}
	}
	if r.Version != recordVersion {
		return r, plan.Problem{Name: "record-unreadable", Cause: fmt.Sprintf("%s has version %d, and this kedge reads version %d", recordPath, r.Version, recordVersion),
			Remedy: "Use the kedge that wrote it, or a later one."}
	}
	return r, nil
}

func (r record) save(ctx context.Context, host *remote.Host) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return host.WriteFile(ctx, remote.File{Path: recordPath, Data: data, Mode: 0o600})
}
