package rehearsal

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"kedge/controller"
	"kedge/plan"
	"kedge/spec"
)

// brokenDriver starts no machine, and keeps a list of what it was asked.
type brokenDriver struct {
	calls        []string
	destroyError error
}

func (*brokenDriver) Name() string { return "broken" }

func (d *brokenDriver) Up(_ context.Context, _ Yard, machines []Machine) ([]Booted, error) {
	for _, machine := range machines {
		d.calls = append(d.calls, machine.Name+" "+machine.System)
	}
	return nil, plan.Problem{Name: "driver-failed"}
}

func (d *brokenDriver) Destroy(context.Context, Yard) error {
	d.calls = append(d.calls, "destroy")
	return d.destroyError
}

type nobody struct{}

func (nobody) Stage(string)                    {}
func (nobody) Begin(controller.Proposal, bool) {}
func (nobody) Event(plan.Event)                {}

func ownCache(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
}

func failsWith(t *testing.T, name string, want spec.Cluster, opts Options) {
	t.Helper()
	opts.Builtin, opts.Log = true, io.Discard
	report, err := Run(t.Context(), t.Context(), want, opts, nobody{})
	if problem, _ := errors.AsType[plan.Problem](err); problem.Name != name || report.Passed {
		t.Errorf("got %s (%v), want %s", problem.Name, err, name)
	}
}

func TestATwinThatFailsIsRemovedUnlessKept(t *testing.T) {
	ownCache(t)
	driver := &brokenDriver{}
	destroy := func() bool { return must(Destroy(t.Context(), "demo", []Driver{driver}, io.Discard)) }
	failsWith(t, "driver-failed", Builtin(), Options{Driver: driver})
	if destroy() || !slices.Equal(driver.calls, []string{"twin-cp1 " + DefaultSystem, "destroy"}) {
		t.Errorf("the driver was asked for %q", driver.calls)
	}
	for _, opts := range []Options{{Driver: driver, Keep: true}, {Driver: &brokenDriver{destroyError: errors.New("busy")}}} {
		failsWith(t, "driver-failed", Builtin(), opts)
		failsWith(t, "twin-exists", Builtin(), opts)
		if !destroy() || destroy() {
			t.Error("there was not exactly one twin to destroy")
		}
	}
}

func TestSomeFailuresNeedNoMachine(t *testing.T) {
	ownCache(t)
	driver := &brokenDriver{}
	failsWith(t, "downgrade", Builtin(), Options{Driver: driver, From: spec.VersionOf("1.35.0")})
	failsWith(t, "unsupported-version", Builtin(), Options{Driver: driver, From: spec.VersionOf("1.30.3")})
	removed := Builtin()
	removed.KubeletArgs = map[string]string{"runonce": "false"}
	failsWith(t, "removed-flag", removed, Options{Driver: driver, From: spec.VersionOf("1.31.4")})
	if _, err := os.Stat(string(must(homeOf("demo")))); err == nil || len(driver.calls) > 0 {
		t.Errorf("the folder is left, or the driver was asked for %q", driver.calls)
	}
}

func TestFence(t *testing.T) {
	maker := &twin{addresses: map[string]netip.Addr{"twin-cp1": netip.MustParseAddr("192.168.121.5")}}
	for _, own := range []string{"192.168.121.5/24", "10.0.2.15/24"} {
		maker.networks = append(maker.networks, netip.MustParsePrefix(own))
	}
	for _, other := range []string{"10.0.2.15", "192.168.121.1", "192.168.121.9", "2001:db8::11", "203.0.113.11"} {
		maker.actual.others = append(maker.actual.others, netip.MustParseAddr(other))
	}
	var targets []netip.AddrPort
	for _, target := range []string{"203.0.113.11:0", "127.0.0.1:0", "203.0.113.1:6443"} {
		targets = append(targets, netip.MustParseAddrPort(target))
	}
	blocked := must(maker.fenceOf(targets))
	got := strings.ReplaceAll(string(blocked.rules(true))+"and "+string(blocked.rules(false)), "rule add priority 1 protocol kernel to ", "")
	if want := "192.168.121.9 prohibit\n203.0.113.1 ipproto 6 dport 6443 prohibit\n203.0.113.11 prohibit\nand 2001:db8::11 prohibit\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if _, err := maker.fenceOf([]netip.AddrPort{netip.MustParseAddrPort("192.168.121.5:0")}); err == nil {
		t.Error("a twin may have a real host's address")
	}
}

func TestDowntime(t *testing.T) {
	var samples []*sample
	for i, outcome := range ".xx..x.xxx" {
		samples = append(samples, &sample{at: time.Unix(int64(i), 0), failed: outcome == 'x'})
	}
	if got, want := *downtimeOf(samples), (Downtime{Probes: 10, Failed: 6, Seconds: 5.2, Longest: 2.2}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
