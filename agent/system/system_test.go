package system

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kedge/plan"
	"kedge/remote"
	"kedge/spec"
)

func corpus(t *testing.T, folder string) map[string]string {
	t.Helper()
	paths, _ := filepath.Glob("../../../shared/corpus/" + folder + "/*")
	if len(paths) == 0 {
		t.Skip("no corpus")
	}
	files := map[string]string{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		files[filepath.Base(path)] = string(data)
	}
	return files
}

// settled is a host on which Want{} has been applied.
func settled() Facts {
	return Facts{
		OS: OS{ID: "debian", Version: "12"}, Arch: "amd64", Systemd: true,
		Modules:     map[string]ModuleState{"overlay": ModulePresent, "br_netfilter": ModulePresent, "nf_conntrack": ModulePresent, "ip_vs": ModuleMissing, "nf_tables": ModuleLoadable},
		ModulesFile: header + "br_netfilter\nnf_conntrack\noverlay\n",
		Sysctl:      map[string]string{"net/ipv4/ip_forward": "1", "net/bridge/bridge-nf-call-iptables": "1"},
		SysctlFile:  header + "net.bridge.bridge-nf-call-iptables = 1\nnet.ipv4.ip_forward = 1\n",
	}
}

func expect(t *testing.T, steps []plan.Step, reasons ...string) {
	t.Helper()
	var got []string
	for _, step := range steps {
		got = append(got, step.Reason)
	}
	if diff := cmp.Diff(reasons, got); diff != "" {
		t.Fatal(diff)
	}
}

func TestSystemsAreRefusedByName(t *testing.T) {
	for name, text := range corpus(t, "os-release") {
		facts := settled()
		facts.OS = parseOSRelease(text)
		problems := Refusals("h", Want{}, facts)
		supported := strings.HasPrefix(name, "ubuntu") || name == "debian-12" || name == "debian-13"
		if supported != (len(problems) == 0) || facts.OS.Name == "" || !supported && !strings.Contains(problems[0].Cause, facts.OS.Name) {
			t.Errorf("%s: %v", name, problems)
		}
	}
}

func TestRefusals(t *testing.T) {
	facts := settled()
	facts.Arch, facts.Systemd = "riscv64", false
	var got []string
	for _, problem := range Refusals("h", Want{OS: spec.OS{Modules: []string{"ip-vs"}, Sysctl: map[string]string{"vm.typo": "1"}}}, facts) {
		got = append(got, problem.Name)
	}
	if diff := cmp.Diff([]string{"unsupported-architecture", "no-systemd", "module-missing", "sysctl-unknown"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestModules(t *testing.T) {
	facts := settled()
	expect(t, Kernel(Want{}, facts, nil))
	expect(t, Kernel(Want{ProxyMode: "nftables", Modules: []string{"wireguard"}}, facts, nil), "load kernel modules nf_tables, wireguard")

	const noFiles = "overlay unknown\nbr_netfilter unknown\nnf_conntrack fixed\nip_vs unknown\nnf_tables unknown\n"
	facts.Modules, facts.ModulesFile = moduleStates(noFiles, []string{"/proc/sys/net/bridge"}, "nodev\toverlay\n"), ""
	want := map[string]ModuleState{"overlay": ModuleFixed, "br_netfilter": ModuleFixed, "nf_conntrack": ModuleFixed, "ip_vs": ModuleMissing, "nf_tables": ModuleUnknown}
	if diff := cmp.Diff(want, facts.Modules); diff != "" {
		t.Error(diff)
	}
	expect(t, Kernel(Want{ProxyMode: "nftables", Modules: []string{"wireguard"}}, facts, nil))
	if got := moduleStates(noFiles, []string{modularSign}, "")["ip_vs"]; got != ModuleUnknown {
		t.Errorf("in a container on a modular kernel, ip_vs is %s", got)
	}
}

func TestSysctlSetsOnlyWhatDiffers(t *testing.T) {
	want := Want{OS: spec.OS{Sysctl: map[string]string{"net.ipv4.tcp_rmem": "1  2\t3", "net.ipv4.conf.eth0/7.rp_filter": "2"}}}
	facts, err := answers{"texts": "/proc/sys/net/ipv4/tcp_rmem\x001\t2\t3\n/proc/sys/net/ipv4/ip_forward\x000\n" +
		"/proc/sys/net/bridge/bridge-nf-call-iptables\x001\n/proc/sys/net/ipv4/conf/eth0.7/rp_filter\x002\n"}.facts(want.OS)
	if err != nil {
		t.Fatal(err)
	}
	steps := Kernel(want, facts, nil)
	expect(t, steps, "set kernel parameters")
	if actions := steps[0].Do.(plan.Sequence); len(actions) != 2 || actions[0] != (setSysctl{"net/ipv4/ip_forward", "1"}) {
		t.Errorf("got %v", actions)
	}
}

func TestSwap(t *testing.T) {
	facts := settled()
	expect(t, Kernel(Want{}, facts, plan.Markers{swapMarker: true}), "turn swap off and keep it off")
	facts.Swap.Units = []string{"zramswap.service"}
	expect(t, Kernel(Want{}, facts, nil), "turn swap off and keep it off")
	expect(t, Kernel(Want{OS: spec.OS{Swap: "keep"}}, facts, nil))

	for name, text := range corpus(t, "fstab") {
		want := 1
		if name == "ubuntu-already-commented" {
			want = 0
		}
		if edited, entries := commentSwap(text); len(entries) != want || len(edited) != len(text)+want {
			t.Errorf("%s: commented %q", name, entries)
		}
	}
}

func FuzzCommentSwap(f *testing.F) {
	f.Add("/dev/swap /swap ext4 defaults\n # a none swap\n\t/s none swap sw")
	f.Fuzz(func(t *testing.T, text string) {
		edited, entries := commentSwap(text)
		if again, left := commentSwap(edited); again != edited || left != nil || len(edited) != len(text)+len(entries) {
			t.Errorf("got %q", edited)
		}
	})
}

func TestFiles(t *testing.T) {
	want := Want{OS: spec.OS{Services: []string{"a"}, Files: []spec.File{
		{Path: "/same", Content: "x", Mode: 0o644, Restart: []string{"idle"}},
		{Path: "/etc/systemd/system/a.service", Content: "plain", Mode: 0o644, Restart: []string{"a"}},
		{Path: "/was-private", Content: "hunter1", Mode: 0o644},
		{Path: "/now-private", Content: "hunter2", Mode: 0o640},
	}}}
	var seen, facts Facts
	err := seen.addFiles(want.OS, map[string]remote.File{
		"/same":        {Data: []byte("x"), Mode: 0o644},
		"/was-private": {Data: []byte("hunter3"), Mode: 0o600},
		"/now-private": {Data: []byte("hunter2"), Mode: 0o644},
		fstabPath:      {Data: []byte("//s /m cifs password=hunter4\n")},
		recordPath:     {Data: []byte(`{"version": 1, "files": {"/same": {}, "/made": {"restart": ["b"]}, "/replaced": {"original": {"mode": 384}}}}`)},
	})
	data, _ := json.Marshal(seen)
	if err := errors.Join(err, json.Unmarshal(data, &facts)); err != nil {
		t.Fatal(err)
	}
	steps := Files(want, facts, plan.Markers{restartMarker + "owed": true})
	expect(t, steps, "remove /made", "put back the original /replaced", "write /etc/systemd/system/a.service", "write /was-private", "write /now-private",
		"reload systemd's units", "restart a", "restart b", "restart owed", "enable and start a")
	if shown, _ := json.Marshal([]any{facts, steps}); strings.Contains(string(shown), "hunter") || !strings.Contains(string(shown), "+ plain") {
		t.Errorf("shown: %s", shown)
	}
	if !slices.Contains(steps[2].Do.(plan.Sequence)[:2], plan.Action(plan.Mark(steps[6].Marker))) || steps[6].Impact != plan.Restart {
		t.Errorf("the restart is not marked ahead of the write: %+v", steps[2].Do)
	}
	if _, err := parseRecord([]byte(`{"version": 2}`)); err == nil {
		t.Error("a newer record was read")
	}
}

func TestNetwork(t *testing.T) {
	var facts Facts
	err := facts.addNetwork(`[
		{"ifname": "eth0", "addr_info": [{"local": "10.0.2.15", "prefixlen": 24, "scope": "global"}, {"local": "fe80::1", "prefixlen": 64, "scope": "link"}]},
		{"ifname": "br0", "addr_info": [{"local": "10.1.0.2", "prefixlen": 24, "scope": "global"}, {"local": "10.2.0.2", "prefixlen": 24, "scope": "global"},
			{"local": "fd00::9", "prefixlen": 64, "scope": "global", "temporary": true}, {"local": "fd00::2", "prefixlen": 64, "scope": "global"}]},
		{"ifname": "cni0", "addr_info": [{"local": "10.244.0.1", "prefixlen": 24, "scope": "global"}]}]`,
		`[{"dev": "eth0", "metric": 200, "prefsrc": "10.0.2.15"}, {"dev": "br0", "gateway": "10.2.0.1", "metric": 100}]`,
		`[{"nexthops": [{"dev": "br0", "gateway": "fe80::2"}]}]`)
	if got := fmt.Sprint(facts.Addresses, facts.DefaultRoute, err); got != "[10.0.2.15/24 10.1.0.2/24 10.2.0.2/24 fd00::2/64] [10.2.0.2 fd00::2] <nil>" {
		t.Error(got)
	}
}

func TestForwardingKeepsAdvertisedRoutes(t *testing.T) {
	facts, err := answers{
		"accept_ra": "/proc/sys/net/ipv6/conf/eth0.7/accept_ra\x001\n/proc/sys/net/ipv6/conf/managed/accept_ra\x000\n/proc/sys/net/ipv6/conf/static/accept_ra\x001\n",
		"routes6":   `[{"dev": "eth0.7", "protocol": "ra"}, {"dev": "managed", "protocol": "ra"}, {"dev": "static"}]`,
	}.facts(spec.OS{})
	if err != nil {
		t.Fatal(err)
	}
	step := sysctlSteps(Want{IPv6: true}, facts)[0]
	actions := step.Do.(plan.Sequence)
	if actions[0] != (setSysctl{"net/ipv6/conf/eth0.7/accept_ra", "2"}) || strings.Contains(step.Diff, "managed") || strings.Contains(step.Diff, "static") {
		t.Errorf("got %v", actions)
	}
	if diff := sysctlSteps(Want{}, facts)[0].Diff; strings.Contains(diff, "accept_ra") {
		t.Errorf("without IPv6:\n%s", diff)
	}

	facts.Advertised, facts.SysctlFile = nil, string(actions[len(actions)-1].(plan.Write)[0].Data)
	for _, action := range actions[:len(actions)-1] {
		facts.Sysctl[action.(setSysctl).File] = action.(setSysctl).Value
	}
	expect(t, sysctlSteps(Want{IPv6: true}, facts))
}

func TestClockOffsetIgnoresTheWait(t *testing.T) {
	for clock, want := range map[string]time.Duration{"129 000000000": 0, "131 500000000": 1500 * time.Millisecond, "40 000000000": -time.Minute, "": 0} {
		if got := clockOffset(clock, time.Unix(100, 0), time.Unix(130, 0)); got != want {
			t.Errorf("%q: got %s, want %s", clock, got, want)
		}
	}
}
