package remote

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

const unitPollInterval = 250 * time.Millisecond

// UnitState is how a systemd unit stands.
type UnitState struct {
	Exists, Active bool
	Enabled        bool // `systemctl enable` has nothing left to do
}

// UnitStates returns the state of each named unit, in one Query.
func (h *Host) UnitStates(ctx context.Context, names ...string) (map[string]UnitState, error) {
	states := map[string]UnitState{}
	if len(names) == 0 {
		return states, nil
	}
	units, err := h.showUnits(ctx, "LoadState,ActiveState,UnitFileState", names...)
	if err != nil {
		return nil, err
	}
	if len(units) != len(names) {
		return nil, fmt.Errorf("systemctl showed %d units for the names %q", len(units), names)
	}
	for i, unit := range units {
		states[names[i]] = UnitState{
			Exists:  unit["LoadState"] != "not-found",
			Active:  slices.Contains([]string{"active", "reloading", "refreshing"}, unit["ActiveState"]),
			Enabled: slices.Contains([]string{"enabled", "static", "alias", "indirect", "generated"}, unit["UnitFileState"]),
		}
	}
	return states, nil
}

// RunningUnits returns the Name of each Unit that is running, whichever kedge started it.
func (h *Host) RunningUnits(ctx context.Context) ([]string, error) {
	units, err := h.showUnits(ctx, "Id,ActiveState,Transient", unitPrefix+"*"+unitSuffix)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, unit := range units {
		if unit["Transient"] == "yes" && unit["ActiveState"] != "inactive" && unit["ActiveState"] != "failed" {
			names = append(names, strings.TrimSuffix(strings.TrimPrefix(unit["Id"], unitPrefix), unitSuffix))
		}
	}
	slices.Sort(names)
	return names, nil
}

// AwaitUnits returns when no Unit is running.
func (h *Host) AwaitUnits(ctx context.Context) error {
	for {
		running, err := h.RunningUnits(ctx)
		if err != nil || len(running) == 0 {
			return err
		}
		if err := pause(ctx, unitPollInterval); err != nil {
			return fmt.Errorf("waiting for %s%s: %w", unitPrefix, running[0], err)
		}
	}
}

// showUnits returns properties for each unit, in the order asked.
func (h *Host) showUnits(ctx context.Context, properties string, patterns ...string) ([]map[string]string, error) {
	shown, err := h.queryOne(ctx, append([]string{"systemctl", "show", "--property=" + properties, "--"}, patterns...)...)
	if err != nil || strings.TrimSpace(shown) == "" {
		return nil, err
	}
	var units []map[string]string
	for block := range strings.SplitSeq(strings.TrimSpace(shown), "\n\n") {
		unit := map[string]string{}
		for line := range strings.SplitSeq(block, "\n") {
			property, value, _ := strings.Cut(line, "=")
			unit[property] = value
		}
		units = append(units, unit)
	}
	return units, nil
}
