package system

import (
	"slices"
	"strings"

	"kedge/plan"
)

// keptPath lists os.packages and os.services as last applied, one a line. Its name holds the format's version.
const keptPath = plan.StateDir + "/kept.v1"

// Kept makes a package or a service that leaves the file show in the plan. It stays on the host, where
// something else may have come to need it.
func Kept(want Want, have Facts) []plan.Step {
	var lines, left []string
	for _, name := range want.OS.Packages {
		lines = append(lines, "package "+name)
	}
	for _, name := range want.OS.Services {
		lines = append(lines, "service "+name)
	}
	slices.Sort(lines)
	content := ownFile(slices.Compact(lines))
	if content == have.KeptFile {
		return nil
	}
	for line := range strings.Lines(strings.TrimPrefix(have.KeptFile, header)) {
		if line = strings.TrimSpace(line); !slices.Contains(lines, line) {
			left = append(left, line)
		}
	}
	step := plan.Step{
		ID: "os/kept", Reason: "record which packages and services come from the cluster file",
		Do: plan.Write{{Path: keptPath, Data: []byte(content), Mode: 0o644}},
	}
	if len(left) > 0 {
		step.Reason = "stop looking after " + strings.Join(left, ", ") + " (left on the host)"
	}
	return []plan.Step{step}
}
