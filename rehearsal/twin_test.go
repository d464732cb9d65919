package rehearsal

import (
	"encoding/json"
	"flag"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"kedge/cluster/addons"
	"kedge/playbooks"
	"kedge/spec"
)

type fate int

const (
	carried   fate = iota + 1 // the twin has the same values
	filtered                  // it has some of them, or them with changes
	rewritten                 // it has values of its own
	leftOut                   // it has none
)

// fates says what a twin has of each field of the cluster file. See row 22 of the invariants.
var fates = map[fate]string{
	carried: `Cluster.APIVersion Cluster.Kubernetes ControlPlane.Upgrade Workers.Name Group.Labels Group.Annotations Host.Labels Taint.Key Taint.Value Taint.Effect
		OS.Modules OS.Packages OS.Swap File.Restart Drain.Timeout Drain.EmptyDir Network.Domain Repository.URL
		Registry.Mirrors Registry.Username Registry.Password HTTPProxy.HTTP HTTPProxy.HTTPS HTTPProxy.NoProxy HTTPProxy.Username HTTPProxy.Password
		Containerd.Package Containerd.Version Containerd.CRI Kubeadm.IgnorePreflightErrors User.Name User.Groups User.Role User.Namespaces
		Addon.Chart Addon.Repository Addon.Version Addon.Username Addon.Password Addon.Namespace Addon.SHA256 Addon.Wait Addon.When Addon.Rehearse
		Replacement.From Replacement.To Patch.APIVersion Patch.Kind Patch.Namespace Patch.Omit Patch.JSON`,
	filtered: `Settings.Kubelet Settings.KubeletArgs OS.Sysctl File.Path File.Mode Network.Pods Network.Services
		Kubeadm.Cluster Kubeadm.KubeProxy Addon.Name Patch.Name Patch.Merge`,
	rewritten: `Cluster.Name SSH.Config SSH.KnownHosts SSH.HostKeyPolicy Host.SSH Host.Name Host.Addresses File.Source Network.Plugin
		Repository.Key Kubeadm.Patches Addon.Manifest Addon.ValuesFiles`,
	leftOut: `Cluster.Endpoint Cluster.VirtualIP SSH.User SSH.Key SSH.SudoPassword Jump.SSH Jump.Key Jump.HostKey Host.HostKey
		Workers.MaxUnavailable OS.Services Hook.Run Hook.Local Hook.Timeout CA.Cert CA.Key File.Content Addon.Content Addon.Values
		Cluster.BaseDir Cluster.JoinToken Addon.SecretValues SecretObject.Name SecretObject.Namespace SecretObject.Type SecretObject.Data SecretObject.Plain`,
}

// walk visits the fields that a file can set, by Type.Field. One with no value is visited with the zero Value.
func walk(t reflect.Type, v reflect.Value, visit func(name string, value reflect.Value)) {
	for field := range t.Fields() {
		if field.Tag.Get("json") == "-" {
			continue
		}
		var value reflect.Value
		if v.IsValid() {
			value = v.FieldByIndex(field.Index)
		}
		inner := field.Type
		if kind := inner.Kind(); kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map {
			inner = inner.Elem()
		}
		if inner.Kind() != reflect.Struct || inner.PkgPath() != t.PkgPath() || inner.Name() == "Secret" || inner.Name() == "Version" {
			visit(t.Name()+"."+field.Name, value)
			continue
		}
		walk(inner, reflect.Value{}, visit)
		if kind := value.Kind(); kind == reflect.Slice || kind == reflect.Map {
			for _, item := range value.Seq2() {
				walk(inner, item, visit)
			}
		} else if value.IsValid() {
			walk(inner, reflect.Indirect(value), visit)
		}
	}
}

// valuesOf has the distinct values of every field, as JSON.
func valuesOf(cluster spec.Cluster) map[string][]string {
	values := map[string][]string{}
	walk(reflect.TypeOf(cluster), reflect.ValueOf(cluster), func(name string, value reflect.Value) {
		found := values[name]
		if value.IsValid() && !value.IsZero() {
			found = append(found, string(must(json.Marshal(value.Interface()))))
		}
		values[name] = slices.Compact(slices.Sorted(slices.Values(found)))
	})
	return values
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// everything loads a file that sets every field, and makes its twin on running machines.
func everything(t *testing.T) (spec.Cluster, *twin) {
	t.Setenv("PULL", "pull-password")
	t.Setenv("TOKEN", "abcdef.hunter2hunter2xx")
	t.Setenv("SUDO", "hunter2-sudo")
	want := must(spec.Load("testdata/everything.yaml"))
	want.PKI.CA = &spec.CA{Cert: "ca.crt", Key: spec.Secret{File: "hunter2.key"}}
	local := want
	local.Addons = want.Addons[:len(want.Addons)-1] // the last is a chart that would be downloaded
	loaded, problems := addons.Load(t.Context(), local)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	return want, &twin{
		name: twinName(want.Name), dir: t.TempDir(), groups: []string{"storage"}, files: map[string][]byte{},
		loaded: append(loaded, addons.Addon{Name: "far", Chart: &addons.Chart{}}), actual: productionOf(want, []string{"203.0.113.11"}, playbooks.Facts{}),
		addresses: map[string]netip.Addr{"twin-cp1": netip.MustParseAddr("192.168.121.5")}, networks: []netip.Prefix{netip.MustParsePrefix("192.168.121.5/24")},
	}
}

func TestEveryFieldIsCarriedOrLeftOutOnPurpose(t *testing.T) {
	want, maker := everything(t)
	actual, twin := valuesOf(want), valuesOf(maker.of(want, "files"))
	decided := map[string]fate{}
	for fate, names := range fates {
		for name := range strings.FieldsSeq(names) {
			if decided[name] = fate; !slices.Contains(slices.Collect(maps.Keys(actual)), name) {
				t.Errorf("%s has a fate, and is no field", name)
			}
		}
	}
	for name, values := range actual {
		shared := slices.ContainsFunc(twin[name], func(value string) bool { return slices.Contains(values, value) })
		holds := map[fate]bool{
			carried: slices.Equal(values, twin[name]), filtered: len(twin[name]) > 0 && !slices.Equal(values, twin[name]),
			rewritten: len(twin[name]) > 0 && !shared, leftOut: len(twin[name]) == 0,
		}
		switch {
		case decided[name] == 0:
			t.Errorf("%s is new: decide whether a twin may have it, in twin.of and in fates", name)
		case len(values) == 0:
			t.Errorf("%s is not set in testdata/everything.yaml", name)
		case !holds[decided[name]]:
			t.Errorf("%s does not meet its fate:\n the file has %s\n the twin has %s", name, values, twin[name])
		}
	}
}

// In the file, each secret has "hunter2" in it, and all that is the real cluster's is in 203.0.113.0/24 or under prod.example.
func TestNothingOfProductionIsWritten(t *testing.T) {
	want, maker := everything(t)
	maker.keep("dry-run.yaml", must(spec.Format(maker.untried(want, "dry-run"), nil)))
	path := maker.keep(clusterFile, must(spec.Format(maker.of(want, "files"), nil)))
	if err := write(maker.files); err != nil {
		t.Fatal(err)
	}
	var all string
	for name, data := range maker.files {
		for _, word := range []string{"hunter2", "aHVudGVyM", "203.0.113.", "prod.example", "pull-password"} {
			if strings.Contains(string(data), word) {
				t.Errorf("%s has %q:\n%s", name, word, data)
			}
		}
		all += string(data)
	}
	for _, kept := range []string{"audit-policy-file", "kind: Policy", "GOMAXPROCS", "name: first", `"k8sServiceHost":"192.168.121.5"`, `"pods":"10.244.0.0/16"`, "e30=", "emptyDir: {}"} {
		if !strings.Contains(all, kept) {
			t.Errorf("the twin has lost %q", kept)
		}
	}
	twin := must(spec.Load(path))
	if len(twin.ControlPlane.Hosts) != 3 || len(twin.Workers[0].Hosts) != 1 || twin.Drain != want.Drain {
		t.Errorf("the twin loads as %+v", twin)
	}
	twin.Addons = twin.Addons[1:2]
	charts, problems := addons.Load(t.Context(), twin)
	if values := secretsOf(charts[0]); len(problems) > 0 || !values[dummy] || values["the chart's own"] || len(values) != 4 {
		t.Errorf("the chart's Secret should have dummies and one value of its own making, and has %v; %v", values, problems)
	}
	golden(t, "left-out.txt", strings.Join(maker.leftOut, "\n")+"\n")
}

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want := string(must(os.ReadFile(path))); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

var update = flag.Bool("update", false, "rewrite the expected output")
