package system

import (
	"context"
	_ "embed"
	"strings"

	"kedge/plan"
	"kedge/remote"
)

//go:embed cloud-init.sh
var cloudInitScript string

// CheckCloudInit fails with a Problem while cloud-init runs, unless the host has the given file.
// One that is absent, off or has failed changes nothing more, and passes.
func CheckCloudInit(ctx context.Context, host *remote.Host, unless string) error {
	results, err := host.Query(ctx, remote.Script(cloudInitScript, unless))
	if err != nil || !strings.Contains(string(results[0].Stdout), "status: running") {
		return err
	}
	return plan.Problem{
		Name: "cloud-init", Cause: "cloud-init is still setting the host up",
		Remedy: "See `cloud-init status --long` there. A longer --wait gives it more time, and --wait 0 goes ahead beside it.",
	}
}
