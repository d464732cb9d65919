package vagrant

import (
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"kedge/rehearsal"
)

const (
	virtualBoxStatus = `1700000000,twin-cp1,metadata,provider,virtualbox
1700000000,twin-cp1,provider-name,virtualbox
1700000000,twin-cp1,state,running
1700000000,twin-w1,provider-name,virtualbox
1700000000,twin-w1,state,running
1700000000,twin-w1,state-human-long,The VM is running. To stop this VM%!(VAGRANT_COMMA) you can run\n
1700000000,,ui,info,Current machine states:\n\n
`
	virtualBoxConfig = `Host twin-w1
  HostName 127.0.0.1
  User vagrant
  Port 2200
  IdentityFile "/Users/Ann Lee/w1"

Host twin-cp1
  HostName 127.0.0.1
  User vagrant
  Port 2222
  IdentityFile "/Users/Ann Lee/cp1"
`
)

// up starts two machines with a Vagrant that gives these outputs.
func up(t *testing.T, driver Driver, outputs map[string]string) (rehearsal.Yard, []rehearsal.Booted, error) {
	t.Helper()
	programs, _ := filepath.Abs("testdata/bin")
	t.Setenv("PATH", programs+":"+os.Getenv("PATH"))
	t.Setenv("VAGRANT_CWD", "/elsewhere")
	yard := rehearsal.Yard{Dir: t.TempDir(), ID: "kedge-abc", Log: io.Discard}
	for name, text := range outputs {
		if err := os.WriteFile(filepath.Join(yard.Dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	booted, err := driver.Up(t.Context(), yard, []rehearsal.Machine{{Name: "twin-cp1"}, {Name: "twin-w1"}})
	return yard, booted, err
}

func TestVirtualBoxMachinesMeetOnTheirSecondAdapter(t *testing.T) {
	yard, got, err := up(t, Driver{Provider: VirtualBox, BoxURL: "file:///a.box"}, map[string]string{"up": "", "status": virtualBoxStatus, "ssh-config": virtualBoxConfig})
	want := []rehearsal.Booted{
		{Host: "127.0.0.1", Port: 2222, User: "vagrant", Keys: []string{"/Users/Ann Lee/cp1"}, Address: netip.MustParseAddr("198.18.77.11"), Forwarded: true},
		{Host: "127.0.0.1", Port: 2200, User: "vagrant", Keys: []string{"/Users/Ann Lee/w1"}, Address: netip.MustParseAddr("198.18.77.12"), Forwarded: true},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for file, words := range map[string]string{"calls": "up --provider=virtualbox\n", "twin.json": `"box": "kedge-`} {
		if text, _ := os.ReadFile(filepath.Join(yard.Dir, file)); !strings.Contains(string(text), words) {
			t.Errorf("%s lacks %q:\n%s", file, words, text)
		}
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	for words, outputs := range map[string]map[string]string{
		"`vagrant up` failed":              {},
		"the machine is aborted":           {"up": "", "status": strings.Replace(virtualBoxStatus, "w1,state,running", "w1,state,aborted", 1)},
		"Vagrant chose the provider other": {"up": "", "status": strings.ReplaceAll(virtualBoxStatus, "virtualbox", "other")},
		"does not list the machine":        {"up": "", "status": virtualBoxStatus, "ssh-config": "Host twin-cp1"},
	} {
		yard, _, err := up(t, Driver{}, outputs)
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
		if err := (Driver{}).Destroy(t.Context(), yard); err != nil {
			t.Errorf("with no machine recorded: %v", err)
		}
	}
}

func FuzzParseStatus(f *testing.F) {
	f.Add([]byte(virtualBoxStatus))
	f.Fuzz(func(t *testing.T, output []byte) {
		for fact, value := range parseStatus(output) {
			if strings.Contains(fact.machine+fact.kind+value, "\n") {
				t.Errorf("%v spans lines", fact)
			}
		}
	})
}
