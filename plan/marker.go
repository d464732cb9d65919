package plan

import (
	"context"
	"path"

	"kedge/remote"
)

// StateDir holds all that kedge keeps on a host.
const StateDir = "/var/lib/kedge"

const markerDir = StateDir + "/pending"

// Markers is the set of work that was begun, or ordered, on a host and is not
// known to be done: a file written whose service has not restarted, say.
type Markers map[string]bool

// MarkerPath is the file that stands for a marker.
func MarkerPath(name string) string { return path.Join(markerDir, name) }

// ObserveMarkers reads a host's markers.
func ObserveMarkers(ctx context.Context, host *remote.Host) (Markers, error) {
	entries, err := host.List(ctx, markerDir)
	markers := Markers{}
	for _, entry := range entries {
		markers[entry.Name()] = true
	}
	return markers, err
}

// Mark is the action of setting a marker ahead of the step that will clear it.
type Mark string

// Do sets the marker.
func (m Mark) Do(ctx context.Context, env Env) error {
	return env.Host.WriteFile(ctx, remote.File{Path: MarkerPath(string(m)), Mode: 0o600})
}

// Unmark is the action of clearing a marker.
type Unmark string

// Do clears the marker, if it is set.
func (u Unmark) Do(ctx context.Context, env Env) error {
	return env.Host.Remove(ctx, MarkerPath(string(u)))
}
