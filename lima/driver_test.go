package lima

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"kedge/rehearsal"
)

// standIn lists two machines of the twin, the second in the given state, and one of the user's own.
func standIn(t *testing.T, state string) (yard rehearsal.Yard, read func(name string) string) {
	t.Helper()
	programs, _ := filepath.Abs("testdata/bin")
	t.Setenv("PATH", programs+":"+os.Getenv("PATH"))
	yard = rehearsal.Yard{Dir: t.TempDir(), ID: "kedge-abc", Log: io.Discard}
	files := map[string]string{}
	for i, instance := range [][2]string{{"kedge-abc-cp1", "Running"}, {"kedge-abc-w1", state}, {"kedge-abcdef", "Running"}} {
		files["list"] += fmt.Sprintf(`{"name":%q,"status":%q,"sshConfigFile":%q}`+"\n", instance[0], instance[1], filepath.Join(yard.Dir, instance[0]))
		files[instance[0]] = fmt.Sprintf("Host lima-%s\n  IdentityFile \"/Users/Ann Lee/user\"\n  User ann\n  Hostname 127.0.0.1\n  Port %d\n", instance[0], 60022+i)
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(yard.Dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return yard, func(name string) string {
		text, _ := os.ReadFile(filepath.Join(yard.Dir, name))
		return string(text)
	}
}

var machines = []rehearsal.Machine{{Name: "twin-cp1", System: "debian-12", APIPort: 40000}, {Name: "twin-w1", System: "debian-12"}}

func TestOnlyTheFirstMachineForwardsTheAPI(t *testing.T) {
	yard, read := standIn(t, "Running")
	got, err := Driver{VMType: VZ}.Up(t.Context(), yard, machines)
	want := rehearsal.Booted{Host: "127.0.0.1", Port: 60023, User: "ann", Keys: []string{"/Users/Ann Lee/user"}, Forwarded: true}
	if err != nil || len(got) != 2 || !reflect.DeepEqual(got[1], want) {
		t.Fatalf("got %+v, %v", got, err)
	}
	first, second := read("kedge-abc-cp1.yaml"), read("kedge-abc-w1.yaml")
	if !strings.Contains(first, "hostPort: 40000") || strings.Contains(second, "hostPort") {
		t.Errorf("the templates are\n%s\nand\n%s", first, second)
	}
	for _, words := range []string{"vmType: vz", "mounts: []", "lima: user-v2", "ignore: true", "_images/debian-12"} {
		if !strings.Contains(second, words) {
			t.Errorf("no %q in\n%s", words, second)
		}
	}
}

func TestDestroyTakesBrokenMachinesAndNoOneElses(t *testing.T) {
	yard, read := standIn(t, "Broken")
	if _, err := (Driver{}).Up(t.Context(), yard, machines); err == nil || !strings.Contains(err.Error(), "twin-w1: after `limactl start`, the machine is Broken") {
		t.Errorf("got %v", err)
	}
	err := Driver{}.Destroy(t.Context(), yard)
	if calls := read("calls"); err != nil || strings.Count(calls, "delete --force kedge-abc-") != 2 || strings.Contains(calls, "abcdef") {
		t.Errorf("got %v after\n%s", err, calls)
	}
}
