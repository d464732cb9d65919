package packages

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kedge/plan"
	"kedge/spec"
)

// Want is what a host should have installed besides Kubernetes.
type Want struct {
	Runtime string // containerd's package; empty takes the one that is there, or the distribution's
	Further []string
}

// Runtime is the name of the installed containerd package, or "".
func (f Facts) Runtime() string {
	for _, name := range runtimes() {
		if _, ok := f.Installed[name]; ok {
			return name
		}
	}
	return ""
}

// Has reports whether all of a release is installed.
func (f Facts) Has(version spec.Version) bool {
	return !slices.ContainsFunc(versioned(), func(name string) bool { return f.Version(name) != version })
}

// Refusals has the reasons why a host's packages cannot become what is wanted.
func Refusals(where string, want Want, have Facts) []plan.Problem {
	if want.Runtime == "" || have.Runtime() == "" || want.Runtime == have.Runtime() {
		return nil
	}
	return []plan.Problem{{
		Name: "runtime-package", Where: where,
		Cause:  fmt.Sprintf("containerd comes from the package %s here, and containerd.package asks for %s", have.Runtime(), want.Runtime),
		Remedy: "Leave containerd.package out: each host then keeps the package that it has.",
	}}
}

// Fetch downloads a release, unless that is done. It changes nothing that runs.
func Fetch(release Release, have Facts) []plan.Step {
	if slices.Contains(have.Fetched, release.Version.String()) {
		return nil
	}
	return []plan.Step{{
		ID:     release.Version.String() + "/fetch",
		Reason: fmt.Sprintf("fetch the %s packages", release.Version),
		Do:     fetch{release},
	}}
}

// Install gives a host that is not yet a node all its packages, in one run of apt.
func Install(release Release, want Want, have Facts) []plan.Step {
	further := have.missing(want.Further)
	if have.Runtime() == "" {
		further = append(further, cmp.Or(want.Runtime, "containerd"))
	}
	if have.Has(release.Version) && len(have.missing(tools())) == 0 {
		return Add(further, have)
	}
	names := slices.Clone(further)
	for _, name := range versioned() {
		names = append(names, name+" "+release.Version.String())
	}
	// kubeadm wants conntrack up to 1.31, and naming a package of the system's makes apt refresh its lists.
	return append(Fetch(release, have), plan.Step{
		ID: "packages", Reason: "install the packages", Diff: added(append(names, tools()...)),
		Do: append(apt{"add", release.folder(), "conntrack"}, further...),
	})
}

// Crictl installs crictl from a fetched release where a node lacks it, as it may from 1.32.
func Crictl(release Release, have Facts) []plan.Step {
	if _, installed := have.Installed["cri-tools"]; installed {
		return nil
	}
	return []plan.Step{{ID: "crictl", Reason: "install crictl", Do: apt{"crictl", release.folder()}}}
}

// Add installs those of the system's packages that are missing.
func Add(names []string, have Facts) []plan.Step {
	if names = have.missing(names); len(names) == 0 {
		return nil
	}
	return []plan.Step{{ID: "os-packages", Reason: "install the system's packages", Diff: added(names), Do: append(apt{"add", "-"}, names...)}}
}

// Settle pins and holds the installed release, points apt at its repository,
// and deletes downloads. fetching says that earlier steps will download some.
func Settle(release Release, have Facts, fetching bool) []plan.Step {
	var diff string
	for _, file := range release.aptFiles() {
		diff += plan.Diff(file.Path, have.Files[file.Path], string(file.Data))
	}
	keyPath := keyrings + release.keyFile()
	key, keyed := have.Files[keyPath]
	if own := release.Repository.KeyData; len(own) > 0 {
		keyed = key == digestOfKey(keyPath, own)
	}
	held := !slices.ContainsFunc(versioned(), func(name string) bool { return !have.Installed[name].Held })
	if diff == "" && keyed && held && !fetching && len(have.Fetched) == 0 {
		return nil
	}
	return []plan.Step{{
		ID: "pin", Reason: fmt.Sprintf("pin and hold the packages at %s", release.Version), Diff: diff,
		Do: settle{Release: release, Hold: !held && !fetching},
	}}
}

func (f Facts) missing(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { _, ok := f.Installed[name]; return ok })
}

func added(names []string) string { return "+ " + strings.Join(names, ", ") + "\n" }
