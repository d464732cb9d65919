package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"kedge/lab/internal/machine"
)

// CheckMachine says why the lab cannot run here, or returns nil.
func CheckMachine() error {
	switch {
	case runtime.GOOS != "linux":
		return fmt.Errorf("the lab needs Linux, and this is %s", runtime.GOOS)
	case os.Geteuid() != 0:
		return errors.New("the lab needs root")
	}
	return nil
}

// Setup installs the Debian packages that the lab needs, if any is missing. None of them starts a service.
func Setup(ctx context.Context, log io.Writer) error {
	if err := CheckMachine(); err != nil {
		return err
	}
	missing := missingPackages()
	if len(missing) == 0 {
		return nil
	}
	if _, err := fmt.Fprintln(log, "lab: installing", strings.Join(missing, " ")); err != nil {
		return err
	}
	// An update fails when any one source does, which matters only if the install then fails too.
	updated := machine.Run(ctx, "apt-get", "update")
	install := exec.CommandContext(ctx, "apt-get", append([]string{"install", "--yes", "--no-install-recommends"}, missing...)...)
	install.Env = append(install.Environ(), "DEBIAN_FRONTEND=noninteractive")
	if _, err := machine.Output(install); err != nil {
		return errors.Join(updated, err)
	}
	return nil
}

func checkPackages() error {
	if missing := missingPackages(); len(missing) > 0 {
		return fmt.Errorf("the lab needs the packages %s: run `kedge-lab setup`", strings.Join(missing, ", "))
	}
	return nil
}

func missingPackages() []string {
	var missing []string
	for program, pkg := range map[string]string{
		"apt-ftparchive": "apt-utils",
		"gpg":            "gpg",
		"gpg-agent":      "gpg-agent",
		"ip":             "iproute2",
		"mmdebstrap":     "mmdebstrap",
		"runc":           "runc",
		"ssh":            "openssh-client",
	} {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, pkg)
		}
	}
	slices.Sort(missing)
	return missing
}
