package packages

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"kedge/plan"
	"kedge/remote"
	"kedge/spec"
)

var upstreamRepository = spec.Repository{URL: "https://pkgs.k8s.io/core:/stable:/v{minor}/deb/"}

const stanza = "Types: deb\nuris:\n https://pkgs.k8s.io/core:/stable:/v1.30/deb/\n# a comment\nSuites: /\n"

func TestStrays(t *testing.T) {
	for _, c := range []struct {
		file, text string
		stray      bool
	}{
		{"kubernetes.list", "deb [signed-by=/k.gpg arch=amd64] https://apt.kubernetes.io/ kubernetes-xenial main", true},
		{"kubernetes.list", "deb https://pkgs.k8s.io/core:/stable:/v1.30/deb/ /", false},
		{"other.list", "  deb http://me:secret@pkgs.k8s.io/core:/stable:/v1.30/deb ./ # mine\r", true},
		{"other.list", "deb https://pkgs.k8s.io/ core:/stable:/v1.29/deb/", true},
		{"other.list", "# deb https://apt.kubernetes.io/ kubernetes-xenial main", false},
		{"other.list", "deb https://pkgs.k8s.io/addons:/cri-o:/stable:/v1.30/deb/ /", false},
		{"other.sources", stanza, true},
		{"other.sources", stanza + "Enabled: no\n", false},
	} {
		neighbour := "deb http://deb.debian.org/debian bookworm main\n"
		if strings.HasSuffix(c.file, ".sources") {
			neighbour = "URIs: http://deb.debian.org/debian\nSuites: bookworm\n\n"
		}
		file := sourceParts + "/" + c.file
		edited, strays := withoutStrays(file, neighbour+c.text, upstreamRepository)
		if (len(strays) == 1) != c.stray || !strings.HasPrefix(edited, neighbour) || strings.Contains(strings.Join(strays, ""), "secret") {
			t.Errorf("%q gives %q and\n%s", c.text, strays, edited)
		}
		if left := entriesOf(file, edited); c.stray && len(left) != 1 {
			t.Errorf("%q leaves %v", c.text, left)
		}
	}
}

func FuzzStrays(f *testing.F) {
	f.Add(stanza + "\n" + stanza)
	f.Add("deb [a] http://a kubernetes-xenial\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, file := range []string{"a.list", "a.sources"} {
			edited, _ := withoutStrays(file, text, upstreamRepository)
			if again, strays := withoutStrays(file, edited, upstreamRepository); again != edited || len(strays) > 0 {
				t.Fatalf("%s: %q leaves %q", file, text, strays)
			}
		}
	})
}

func TestDescribeKey(t *testing.T) {
	born := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	key := func(days uint32) (binary, armoured string) {
		var plain, text bytes.Buffer
		entity, err := openpgp.NewEntity("k", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA, KeyLifetimeSecs: days * 86400, Time: func() time.Time { return born }})
		if err != nil {
			t.Fatal(err)
		}
		out, _ := armor.Encode(&text, openpgp.PublicKeyType, nil)
		if err := errors.Join(entity.Serialize(&plain), entity.Serialize(out), out.Close()); err != nil {
			t.Fatal(err)
		}
		return plain.String(), text.String() + "\n"
	}
	binary, short := key(1)
	_, long := key(9)
	_, lasting := key(0)
	for text, want := range map[string]time.Time{binary: born.AddDate(0, 0, 1), short + long: born.AddDate(0, 0, 9), lasting + short: {}, "<html>": {}} {
		if got := describeKey([]byte(text)); !got.Expires.Equal(want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	if one := describeKey([]byte(binary)); one.Differs(describeKey([]byte(long+short))) || !one.Differs(describeKey([]byte(long))) {
		t.Error("fingerprints are compared wrongly")
	}
}

func TestDebianVersions(t *testing.T) {
	for text, want := range map[string]string{"1.6.20~ds1-1+deb12u3": "1.6.20", "1:2.1.4+ds1-6+b1": "2.1.4", "2.2.0-2~debian.12~bookworm": "2.2.0", "": "0.0.0"} {
		if got := (Facts{Installed: map[string]Package{"c": {Version: text}}}).Version("c").String(); got != want {
			t.Errorf("%s is read as %s", text, got)
		}
	}
}

func TestALongLockIsExplained(t *testing.T) {
	err := explain(&remote.ExitError{Output: "Still locked: E: Could not get lock /var/lib/dpkg/lock-frontend. It is held by process 7 (apt)"})
	if problem, _ := errors.AsType[plan.Problem](err); problem.Name != "apt-locked" || !strings.Contains(problem.Cause, "process 7 (apt)") {
		t.Errorf("got %v", err)
	}
}
