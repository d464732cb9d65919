package kubelet

import (
	"strings"

	"kedge/plan"
	"kedge/remote"
)

// ArgsDiff shows how kubeletArgs change, and is "" if they do not.
func ArgsDiff(args map[string]string, have Facts) string {
	want := DropInFor(args)
	if want == have.DropIn {
		return ""
	}
	words := func(dropIn string) string {
		return strings.TrimPrefix(strings.NewReplacer(dropInHead, "", " \\\n  ", "\n").Replace(dropIn), "\n")
	}
	return plan.Diff("kubeletArgs", words(have.DropIn), words(want))
}

// WriteArgs is the action of putting kubeletArgs in place for the kubelet's next start.
func WriteArgs(args map[string]string) plan.Action {
	if len(args) == 0 {
		return plan.Remove{DropIn}
	}
	return plan.Write{remote.File{Path: DropIn, Data: []byte(DropInFor(args)), Mode: 0o644}}
}

// Args gives a host that is not yet a node its kubeletArgs. kubeadm reloads systemd as it starts the kubelet.
func Args(args map[string]string, have Facts) []plan.Step {
	diff := ArgsDiff(args, have)
	if diff == "" {
		return nil
	}
	return []plan.Step{{ID: "kubelet-args", Reason: "set the kubelet's flags", Diff: diff, Do: WriteArgs(args)}}
}
