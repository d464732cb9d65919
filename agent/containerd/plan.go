package containerd

import (
	"maps"
	"slices"
	"strings"

	"kedge/plan"
	"kedge/spec"
)

// restartMarker is set while the files may say something that the running containerd has not read.
const restartMarker = "containerd"

// Want is how containerd should be set up.
type Want struct {
	CRI        spec.Object
	Registries map[string]spec.Registry
	// Installing means that the package is about to be installed, and may bring a config of its own.
	Installing bool
	// InUse means that the host is a node already, and runs pods.
	InUse bool
	// Sandbox, if not nil, names the sandbox image whenever the config is changed for another reason.
	Sandbox ImageSource
}

// Refusals gives the reasons why containerd cannot be set up as wanted.
func Refusals(where string, want Want, have Facts) []plan.Problem {
	var problems []plan.Problem
	refuse := func(name, cause, remedy string) {
		problems = append(problems, plan.Problem{Name: name, Where: where, Cause: cause, Remedy: remedy})
	}
	if have.OtherRuntime != "" {
		refuse("unsupported-runtime", "the host runs "+have.OtherRuntime+", and kedge supports only containerd", "Move the host to containerd and remove "+have.OtherRuntime+".")
	}
	if have.Fault != nil {
		refuse(have.Fault.Name, have.Fault.Cause, have.Fault.Remedy)
		return problems
	}
	if have.Socket != "" && have.Socket != Socket {
		refuse("containerd-socket", "containerd listens on "+have.Socket+", and kedge uses "+Socket, "Remove the gRPC address from "+configFile+".")
	}

	asked, result := userDraft(want.CRI, nil), converge(want, have.Settings)
	if asked.value(sandboxKey) != nil {
		refuse("containerd-setting", "containerd.cri sets the sandbox image, which kedge takes from kubeadm", "Remove it. To pull it from elsewhere, set kubeadm.cluster.imageRepository or a mirror.")
	}
	driver := cgroupKey(result.defaultRuntime())
	if value := asked.value(driver); value != nil && value != wantsSystemd(want, have.Settings) {
		refuse("containerd-setting", "containerd.cri sets "+driver.String()+" to a cgroup driver that the kubelet does not use", "Remove it; kedge sets the driver.")
	}
	if have.Outdated && (len(result.changes) > 0 || !want.InUse) {
		refuse("containerd-config", configFile+" is of version 1, whose CRI keys containerd 2 may ignore",
			"Add `version = 2` to it and give its plugins their full names, or move it away.")
	}
	if len(result.changes) > 0 && result.text(configPathKey) != "" && (result.hasInlineTLS() || len(result.under(mirrorsKey)) > 0) {
		refuse("containerd-registry", "containerd rejects registry.mirrors and registry.configs.*.tls beside registry.config_path",
			"Move those keys to "+hostsFile(result.hostDir(), "REGISTRY")+", or give mirrors under registries in the cluster file.")
	}
	return problems
}

// Plan comes after containerd and crictl are installed, and before any image is pulled.
func Plan(want Want, have Facts, markers plan.Markers) []plan.Step {
	result := converge(want, have.Settings)
	steps := mirrorSteps(want, have, result.hostDir())

	switch differs := want.Installing || have.CRIDisabled || len(result.changes) > 0; {
	case differs || markers[restartMarker]:
		step := plan.Step{ID: "containerd/config", Reason: "configure containerd", Diff: configDiff(have, result),
			Marker: restartMarker, Do: configure(want), Undo: goBack{}}
		if !differs {
			step.Reason = "restart containerd on its changed config"
		}
		if have.Active {
			step.Impact = plan.Restart
		}
		steps = append(steps, step)
	case !have.Active || !have.Enabled:
		steps = append(steps, plan.Step{ID: "containerd/start", Reason: "enable and start containerd",
			Do: plan.Run{"systemctl", "enable", "--now", unit}, Gate: running{}, Timeout: startTimeout})
	}

	if !have.CrictlFile && !want.InUse {
		steps = append(steps, plan.Step{ID: "containerd/crictl", Reason: "point crictl at containerd", Diff: plan.Diff(crictlFile, "", crictlConfig), Do: pointCrictl{}})
	}
	return steps
}

func mirrorSteps(want Want, have Facts, dir string) []plan.Step {
	var (
		diff    string
		actions plan.Sequence
	)
	wanted := wantedMirrors(want.Registries)
	for _, registry := range sortedKeys(wanted) {
		file, before, after := hostsFile(dir, registry), have.Mirrors[registry], shownMirrors(wanted[registry])
		if dir != have.Settings.hostDir() {
			before = nil
		}
		if !slices.Equal(before, after) {
			diff += plan.Diff(file, asLines(before), asLines(after))
			actions = append(actions, putMirrors{File: file, Mirrors: wanted[registry]})
		}
	}
	for _, registry := range have.OwnMirrors {
		if wanted[registry] == nil {
			file := hostsFile(have.Settings.hostDir(), registry)
			diff += plan.Diff(file, "the mirrors of "+registry+"\n", "")
			actions = append(actions, dropMirrors(file))
		}
	}
	if len(actions) == 0 {
		return nil
	}
	return []plan.Step{{ID: "containerd/mirrors", Reason: "set registry mirrors", Diff: diff, Do: actions}}
}

// configDiff shows only the keys that change, by their names in config version 2.
func configDiff(have Facts, result draft) string {
	var before, after []string
	if have.CRIDisabled {
		before = append(before, "the CRI plugin is disabled")
	}
	for _, name := range sortedKeys(have.Settings) {
		if result.Settings[name] != have.Settings[name] {
			before = append(before, name+" = "+have.Settings[name])
		}
	}
	for _, name := range sortedKeys(result.Settings) {
		if result.Settings[name] != have.Settings[name] {
			after = append(after, name+" = "+result.Settings[name])
		}
	}
	if len(have.Settings.under(mirrorsKey)) > 0 && len(result.under(mirrorsKey)) == 0 {
		after = append(after, "registry.mirrors moves to "+result.hostDir())
	}
	return plan.Diff("CRI settings in "+configFile, asLines(before), asLines(after))
}

func asLines(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return strings.Join(items, "\n") + "\n"
}

func sortedKeys[M ~map[string]V, V any](m M) []string { return slices.Sorted(maps.Keys(m)) }
