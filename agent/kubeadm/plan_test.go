package kubeadm

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kedge/plan"
	"kedge/spec"
)

func TestPatchesMarkFirst(t *testing.T) {
	have := Facts{Patches: map[string]string{"same": "1", "gone": "1", "edited": "1", ".temporary": "1"}}
	want := plan.Sequence{plan.Mark("m"), plan.Write{{Path: PatchDir + "/edited", Data: []byte("2"), Mode: 0o600}}, plan.Remove{PatchDir + "/gone"}}
	if diff := cmp.Diff(want, Patches(map[string]string{"same": "1", "edited": "2"}, have, "m")[0].Do); diff != "" {
		t.Error(diff)
	}
	if steps := Patches(have.Patches, have, "m"); steps != nil {
		t.Error(steps)
	}
}

func TestUpgradeLeavesSwappedPodsAlone(t *testing.T) {
	at := func(version string, ignore ...string) Program {
		return Program{Version: spec.VersionOf(version), IgnorePreflight: ignore}
	}
	for _, c := range []struct {
		action     plan.Action
		has, lacks string
	}{
		{at("1.31.1").UpgradeCluster(true), "--etcd-upgrade=false", "--skip-phases"},
		{at("1.32.1").UpgradeCluster(true), "control-plane", "--etcd-upgrade"},
		{at("1.32.1").UpgradeCluster(false), "--patches " + PatchDir, "control-plane"},
		{at("1.32.1", "all").UpgradeCluster(true), "--ignore-preflight-errors=all", "CreateJob"},
		{at("1.31.1").UpgradeKubelet(), "control-plane", "addon"},
		{at("1.32.1").UpgradeKubelet(), "addon", "kubelet-config"},
	} {
		if got := fmt.Sprint(c.action); !strings.Contains(got, c.has) || strings.Contains(got, c.lacks) {
			t.Errorf("%s: want %q and no %q", got, c.has, c.lacks)
		}
	}
}

func TestManifest(t *testing.T) {
	m, err := ParseManifest([]byte(`spec:
  containers:
  - image: registry.invalid:5000/kube-apiserver:v1.32.3@sha256:00
    command: [kube-apiserver, --secure-port=1, "--advertise-address=2001:db8::1"]
    args: [--secure-port=8443]
    volumeMounts: [{name: keys, mountPath: /keys/}]
  volumes: [{name: keys, hostPath: {path: /srv/keys}}]`))
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(m.Version(), m.APIAddress(), m.HostPath("/keys/a"), m.HostPath("/keys2/a"), Retag(m.Container().Image, "v2"))
	if got != "1.32.3 [2001:db8::1]:8443 [/srv/keys/a] [] registry.invalid:5000/kube-apiserver:v2\n" {
		t.Error(got)
	}
	if _, err := ParseManifest(nil); err == nil {
		t.Error("an empty file was taken for a pod")
	}
}

func TestWorkerJoinsWithNoTaintAndNoControlPlane(t *testing.T) {
	node := Node{Name: "w", Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")}}
	data, err := documents(node.joinConfiguration("/d", Token{}))
	if text := string(data); err != nil || !strings.Contains(text, "taints: []") || !strings.Contains(text, "192.0.2.1,2001:db8::1") || strings.Contains(text, "controlPlane") {
		t.Error(err, text)
	}
}
