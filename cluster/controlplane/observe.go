// Package controlplane restarts the static pods of one control plane at a time, and proves each restart.
package controlplane

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"kedge/agent/kubeadm"
	"kedge/remote"
	"kedge/remote/kube"
	"kedge/spec"
)

// Edit is something in a running manifest that kubeadm would not put there.
type Edit struct {
	Component string
	Kind      string // "flag", "volume", "env" or "field"
	Name      string
}

// ObserveEdits compares a host's manifests with what its kubeadm renders from the stored configuration.
func ObserveEdits(ctx context.Context, host *remote.Host, program kubeadm.Program, node kubeadm.Node) ([]Edit, error) {
	scratch := "/run/kedge-compare." + rand.Text()
	rendered, err := program.Render(ctx, host, node, scratch)
	if err != nil {
		return nil, err
	}
	if err := host.Remove(ctx, scratch); err != nil {
		return nil, err
	}
	running, err := kubeadm.ReadManifests(ctx, host, kubeadm.ManifestDir)
	if err != nil {
		return nil, err
	}
	var edits []Edit
	for _, component := range kubeadm.Components() {
		if manifest, ok := running[component]; ok {
			edits = append(edits, editsOf(component, manifest, rendered[component])...)
		}
	}
	return edits, nil
}

func editsOf(component string, running, rendered kubeadm.Manifest) (edits []Edit) {
	have, expected := traits(running), traits(rendered)
	for _, trait := range slices.Concat(have, expected) {
		edit := Edit{component, trait.kind, trait.name}
		// kubeadm mounts whichever folders of certificates the host has today, so a mount that is missing is no edit.
		same := slices.Contains(expected, trait) && (trait.kind != "flag" || slices.Contains(have, trait))
		// A member that joined lists its peers, which etcd reads only at its first start.
		if !same && !strings.HasPrefix(trait.name, "initial-cluster") && !slices.Contains(edits, edit) {
			edits = append(edits, edit)
		}
	}
	return edits
}

type trait struct{ kind, name, value string }

// traits takes a manifest apart into the things that people edit.
func traits(manifest kubeadm.Manifest) (all []trait) {
	add := func(kind, name string, value any) {
		data, _ := json.Marshal(value) // API types always encode
		all = append(all, trait{kind, name, string(data)})
	}
	for _, flag := range manifest.Flags() {
		name, value, _ := strings.Cut(flag[2:], "=")
		add("flag", name, value)
	}
	for _, volume := range manifest.Spec.Volumes {
		add("volume", volume.Name, volume)
	}
	container := manifest.Container()
	for _, mount := range container.VolumeMounts {
		add("volume", mount.Name, mount)
	}
	for _, variable := range container.Env {
		add("env", variable.Name, variable)
	}
	add("field", "image", kubeadm.Retag(container.Image, ""))
	add("field", "resources", container.Resources)
	add("field", "probes", []any{container.LivenessProbe, container.ReadinessProbe, container.StartupProbe})
	add("field", "securityContext", []any{container.SecurityContext, manifest.Spec.SecurityContext})
	add("field", "containers", []any{manifest.Spec.InitContainers, manifest.Spec.Containers[1:]})
	add("field", "hostAliases", manifest.Spec.HostAliases)
	return all
}

// DeprecatedAPI is an API that something has called since its server started, and that a release removes.
type DeprecatedAPI struct {
	Name      string // resource.version.group
	RemovedIn spec.Version
}

var metricLabel = regexp.MustCompile(`(\w+)="([^"]*)"`)

// ObserveDeprecated reads one API server's own count of such calls.
func ObserveDeprecated(ctx context.Context, api *kube.Client) ([]DeprecatedAPI, error) {
	metrics, err := api.Get(ctx, "/metrics")
	return parseDeprecated(string(metrics)), err
}

func parseDeprecated(metrics string) (apis []DeprecatedAPI) {
	for line := range strings.Lines(metrics) {
		if !strings.HasPrefix(line, "apiserver_requested_deprecated_apis{") {
			continue
		}
		label := map[string]string{}
		for _, pair := range metricLabel.FindAllStringSubmatch(line, -1) {
			label[pair[1]] = pair[2]
		}
		if removed := spec.VersionOf(label["removed_release"]); !removed.IsZero() {
			apis = append(apis, DeprecatedAPI{fmt.Sprintf("%s.%s.%s", label["resource"], label["version"], label["group"]), removed})
		}
	}
	return apis
}
