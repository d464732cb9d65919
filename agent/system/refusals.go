package system

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kedge/plan"
)

// Refusals gives the reasons why the host cannot be a node.
func Refusals(where string, want Want, have Facts) []plan.Problem {
	var problems []plan.Problem
	refuse := func(name, cause, remedy string) {
		problems = append(problems, plan.Problem{Name: name, Where: where, Cause: cause, Remedy: remedy})
	}
	if !have.OS.Supported() {
		name := cmp.Or(have.OS.Name, strings.TrimSpace(have.OS.ID+" "+have.OS.Version), "a system without /etc/os-release")
		refuse("unsupported-os", "kedge does not support "+name, "Use Ubuntu 22.04 to 26.04, or Debian 12 or 13.")
		return problems
	}
	if have.Arch != "amd64" && have.Arch != "arm64" {
		refuse("unsupported-architecture", fmt.Sprintf("kedge does not support the architecture %q", have.Arch), "Use an amd64 or arm64 host.")
	}
	if !have.Systemd {
		refuse("no-systemd", "the host does not run systemd", "Boot it with systemd as init.")
	}
	for _, module := range modules(want) {
		if have.Modules[module] == ModuleMissing {
			refuse("module-missing", "the kernel module "+module+" is neither built in nor loadable",
				"Install the running kernel's modules (on Ubuntu, linux-modules-extra), reboot if the kernel was upgraded, or lift a ban in /etc/modprobe.d.")
		}
	}
	loading := len(toLoad(want, have)) > 0 // a module may bring keys with it
	for _, key := range slices.Sorted(maps.Keys(want.OS.Sysctl)) {
		if _, known := have.Sysctl[sysctlFile(key)]; !known && !loading {
			refuse("sysctl-unknown", "the kernel has no readable sysctl key "+key, "Correct os.sysctl, or add the key's module to os.modules.")
		}
	}
	return problems
}

// Supported reports whether kedge manages hosts of this system.
func (o OS) Supported() bool {
	switch o.ID {
	case "ubuntu": // its versions are YY.MM, so they sort as text
		return len(o.Version) == len("22.04") && "22.04" <= o.Version && o.Version <= "26.04"
	case "debian":
		return o.Version == "12" || o.Version == "13"
	}
	return false
}
