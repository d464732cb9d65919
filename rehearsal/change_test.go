package rehearsal

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"kedge/agent/kubeadm"
	"kedge/agent/kubelet"
	"kedge/cluster/adoption"
	"kedge/cluster/encryption"
	"kedge/cluster/settings"
	"kedge/controller"
	"kedge/spec"
)

// recorded is the lab's cluster of three control planes and two groups, at 1.31.4, and a file that takes it to 1.32.3.
func recorded(t *testing.T) (spec.Cluster, controller.Portrait) {
	t.Helper()
	want := spec.Cluster{Name: "lab", Kubernetes: spec.VersionOf("1.32.3")}
	want.ControlPlane.Hosts = []spec.Host{{SSH: "h11"}, {SSH: "h12"}, {SSH: "h13"}}
	for _, name := range []string{"general", "storage", "new"} {
		want.Workers = append(want.Workers, spec.Workers{Name: name, Group: spec.Group{Hosts: []spec.Host{{SSH: name}}}})
	}
	portrait := controller.Portrait{Groups: map[string]string{"h21": "general", "h23": "storage"}}
	if err := json.Unmarshal(must(os.ReadFile("../testdata/facts/running.json")), &portrait.Facts); err != nil {
		t.Fatal(err)
	}
	portrait.Survey.Settings = portrait.API.Settings
	for _, host := range portrait.Hosts {
		if name := host.System.Hostname; name != "h22" {
			portrait.Survey.Hosts = append(portrait.Survey.Hosts, adoption.Host{
				Name: name, SSH: name, Node: portrait.API.Nodes.Nodes[name],
				System: host.System, Packages: host.Packages, Containerd: host.Containerd, Kubeadm: host.Kubeadm, Kubelet: host.Kubelet,
			})
		}
	}
	return want, portrait
}

func serverFlags(names ...string) settings.Documents {
	var args []any
	for _, name := range names {
		args = append(args, spec.Object{"name": name, "value": "1"})
	}
	return settings.Documents{Cluster: spec.Object{"apiServer": spec.Object{"extraArgs": args}}}
}

func TestTheTwinStartsAsTheClusterIs(t *testing.T) {
	want, portrait := recorded(t)
	stored := &portrait.API.Settings
	stored.Stored, stored.Applied = stored.Stored.With(serverFlags("by-hand", "removed")), serverFlags("removed")
	portrait.Survey.Settings, want.Kubeadm.Cluster = *stored, serverFlags("added").Cluster
	storage := &portrait.Survey.Hosts[4]
	storage.KubeletFlags = []string{"--runonce=false"}
	storage.Kubelet.Flags = map[string][]string{kubelet.DefaultsFile: storage.KubeletFlags}

	c := observed(want, portrait)
	flags := func(cluster spec.Cluster) (names []string) {
		for _, arg := range settings.Wanted(cluster).Kubeadm().APIServer.ExtraArgs {
			if !strings.HasPrefix(arg.Name, "shutdown-") {
				names = append(names, arg.Name)
			}
		}
		return names
	}
	describe := func(cluster spec.Cluster) string {
		return fmt.Sprint(cluster.Kubernetes, flags(cluster), len(cluster.Workers), cluster.Workers[0].KubeletArgs, cluster.Workers[1].KubeletArgs)
	}
	if got, want := describe(*c.before), "1.31.4 [by-hand removed] 2 map[] map[runonce:false]"; got != want {
		t.Errorf("before: got %s, want %s", got, want)
	}
	if got, want := describe(c.after), "1.32.3 [by-hand added] 3 map[] map[runonce:false]"; got != want {
		t.Errorf("after: got %s, want %s", got, want)
	}
	if len(want.Workers[1].KubeletArgs) > 0 {
		t.Error("the user's file was written to")
	}
}

func TestFilesThatWereNotReadGetStandIns(t *testing.T) {
	want, portrait := recorded(t)
	server := portrait.Survey.Hosts[0].Kubeadm.Pods[kubeadm.APIServer]
	server.Inputs = map[string]string{encryption.Flag: "/keys", "audit-webhook-config-file": "/webhook", "token-auth-file": "/tokens"}
	portrait.Survey.Hosts[0].Kubeadm.Pods[kubeadm.APIServer] = server
	portrait.Hosts[0].Encryption = encryption.Config{{Resources: []string{"secrets"}, Keys: []encryption.Key{{Provider: "aescbc", Name: "first"}}}}

	c := observed(want, portrait)
	for _, cluster := range []spec.Cluster{*c.before, c.after} {
		got := map[string]string{}
		for _, file := range cluster.ControlPlane.OS.Files {
			if content, has := disguise(file); has {
				got[file.Path] = content
			}
		}
		if len(got) != 2 || got["/webhook"] != dummyKubeconfig || !strings.Contains(got["/keys"], "name: first") {
			t.Errorf("the twin has %q", got)
		}
	}
}
