package e2e

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"kedge/lab"
	"kedge/plan"
)

// extendedKey is a signing key in two copies: one that expired on 2021-01-01, and one whose life was extended.
type extendedKey struct {
	signer           *packet.PrivateKey
	expired, current string
}

func (c *cluster) newKey() extendedKey {
	born := time.Date(2020, 1, 1, 12, 0, 0, 0, time.UTC)
	entity, err := openpgp.NewEntity("lab", "", "", &packet.Config{Time: func() time.Time { return born }, KeyLifetimeSecs: 366 * 24 * 3600})
	must(c, err)
	export := func() string {
		var text bytes.Buffer
		out, err := armor.Encode(&text, openpgp.PublicKeyType, nil)
		must(c, err)
		must(c, entity.Serialize(out))
		must(c, out.Close())
		return text.String() + "\n"
	}
	key := extendedKey{signer: entity.PrivateKey, expired: export()}
	identity := entity.PrimaryIdentity()
	longer := *identity.SelfSignature
	longer.KeyLifetimeSecs, longer.CreationTime = nil, born.AddDate(0, 6, 0)
	must(c, longer.SignUserId(identity.Name, entity.PrimaryKey, entity.PrivateKey, nil))
	identity.Signatures = []*packet.Signature{&longer}
	key.current = export()
	return key
}

// signedBy serves the lab's repositories over HTTPS, signed anew. served is their Release.key, or a URL that it redirects to.
func (c *cluster) signedBy(key extendedKey, served *atomic.Value) string {
	site := c.site()
	site.ModifyResponse = func(r *http.Response) error {
		if path.Base(r.Request.URL.Path) != "InRelease" || r.StatusCode != http.StatusOK {
			return nil
		}
		original, _ := io.ReadAll(r.Body)
		block, _ := clearsign.Decode(original)
		var signed bytes.Buffer
		out, err := clearsign.Encode(&signed, key.signer, nil)
		if err != nil {
			return err
		}
		_, _ = out.Write(block.Plaintext)
		r.Body = io.NopCloser(&signed)
		r.Header.Del("Content-Length")
		return out.Close()
	}
	return c.serveTLS(func(w http.ResponseWriter, r *http.Request) {
		switch text := served.Load().(string); {
		case path.Base(r.URL.Path) != "Release.key":
			site.ServeHTTP(w, r)
		case strings.HasPrefix(text, "http:"):
			http.Redirect(w, r, text, http.StatusFound)
		default:
			_, _ = io.WriteString(w, text)
		}
	})
}

// whileLocked applies with apt's locks held as apt holds them, and frees each once kedge has named its holder (pkg-01).
func (c *cluster) whileLocked(host int, locks ...string) outcome {
	c.Helper()
	holders := map[string]string{}
	for _, lock := range locks {
		holders[lock] = c.on(host, `perl -MFcntl -e 'open F, ">", $ARGV[0]; my $lock = pack "ssx28", F_WRLCK, 0; fcntl F, F_SETLKW, $lock or die; sleep 90' %s >/dev/null 2>&1 & echo $!`, lock)
		c.until(host, "lslocks --notruncate | grep -F "+lock)
	}
	named := regexp.MustCompile(`^waiting for (\S+), which perl \(process (\d+)\) holds$`)
	result := c.try(func(event plan.Event, _ *os.Process) {
		if match := named.FindStringSubmatch(event.Text); match != nil && holders[match[1]] == match[2] {
			c.on(host, "kill "+match[2])
			delete(holders, match[1])
		}
	})
	c.equal("holders that were never named", holders, map[string]string{})
	return result
}

// TestPackages has the pkg rows that need no proxy, on one host.
func TestPackages(t *testing.T) {
	inSuite(t, "hosts")
	c := newCluster(t, 1, 0)
	var served atomic.Value
	key := c.newKey()
	repository := "https://" + c.signedBy(key, &served) + "/core:/stable:/v"
	c.file.Set("repository", map[string]any{"url": repository + "{minor}/deb/"})

	c.step("a key is not taken over HTTP, nor when it has expired", func(c *cluster) { // pkg-03
		served.Store("http://" + c.serve(func(w http.ResponseWriter, _ *http.Request) {
			c.Error("the redirect was followed")
			_, _ = io.WriteString(w, key.current)
		}) + "/Release.key")
		c.refuses(c.plan(), "repository-unusable", "Redirection from https")
		served.Store(key.expired)
		c.refuses(c.plan(), "key-expired", "2021-01-01")
		served.Store(c.newKey().current)
		c.put(11, "/etc/apt/apt.conf.d/lax", "Acquire::AllowInsecureRepositories true;\nAPT::Get::AllowUnauthenticated true;\n")
		c.refuses(c.plan(), "repository-unusable", "NO_PUBKEY")
		c.on(11, "rm /etc/apt/apt.conf.d/lax")
	})
	served.Store(key.current)

	// pkg-07: needrestart would restart a daemon whose program was replaced.
	c.on(11, `export DEBIAN_FRONTEND=noninteractive; apt-get -q update; apt-get -qy install needrestart
		echo "\$nrconf{restart} = 'a';" >/etc/needrestart/conf.d/auto.conf
		printf '[Service]\nExecStart=/usr/sbin/bystander 9999\n' >/etc/systemd/system/bystander.service
		cp /bin/sleep /usr/sbin/bystander; systemctl start bystander; sleep 0.2; cp --remove-destination /bin/sleep /usr/sbin/bystander`)
	const bystander = "systemctl show bystander --property=InvocationID"
	started := c.on(11, bystander)
	// pkg-04 and pkg-11, and a dead source that is none of kedge's business.
	legacy := "# mine\ndeb http://10.77.0.1:8080/gone/ kubernetes-xenial main\ndeb http://10.77.0.1:8080/other/ /\n"
	c.put(11, "/etc/apt/sources.list.d/old one.list", legacy)
	c.put(11, "/etc/apt/sources.list.d/k8s.sources", "Types: deb\nURIs: "+repository+"1.31/deb\nSuites: /\nSigned-By: /etc/apt/keyrings/other.asc\n")
	c.put(11, "/etc/apt/sources.list.d/kubernetes.list", "deb [signed-by=/etc/apt/keyrings/kubernetes.asc] "+repository+"1.31/deb/ /\n")
	c.put(11, "/etc/apt/keyrings/kubernetes.asc", key.expired)
	// pkg-06
	c.put(11, "/etc/containerd/config.toml", "# mine\nversion = 2\n")
	c.put(11, "/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--v=1\n")

	c.step("a conflict removes nothing", func(c *cluster) { // pkg-13
		c.put(11, "/tmp/rival/DEBIAN/control", "Package: rival\nVersion: 1\nArchitecture: all\nMaintainer: lab\nDescription: rival\nConflicts: socat\n")
		c.on(11, "dpkg-deb --build /tmp/rival && dpkg -i /tmp/rival.deb")
		c.file.Set("os.packages", []string{"socat"})
		result := c.try(nil)
		c.fails(result, "package-conflict", "would remove rival")
		c.contains(diffOf(result.plan, "apt-sources"), "- 10.77.0.1:8080/gone kubernetes-xenial")
		c.contains(diffOf(result.plan, "apt-sources"), "k8s.sources")
		c.equal("installed", c.on(11, "dpkg-query -W -f '${db:Status-Status}' rival; command -v socat kubelet || true"), "installed")
		c.file.Set("os.packages", []string{"jq"})
	})
	c.step("create", func(c *cluster) {
		c.succeeds(c.whileLocked(11, "/var/lib/apt/lists/lock", "/var/lib/dpkg/lock-frontend"))
		c.equal("the backup", c.on(11, "cat /etc/apt/sources.list.d/old*.bak")+"\n", legacy)
		c.equal("the list", c.on(11, "cat /etc/apt/sources.list.d/old*.list")+"\n", strings.Replace(legacy, "deb ", "# deb ", 1))
		c.contains(c.on(11, "cat /etc/containerd/config.toml"), "# mine")
		c.equal("the CNI folder", c.on(11, "crictl info | jq -r .config.cni.binDir"), "/opt/cni/bin") // cri-08
		c.on(11, "sed -i /other/d /etc/apt/sources.list.d/old*.list")
	})
	c.step("an expired copy and a lost hold are mended with nothing else to do", func(c *cluster) { // pkg-03, pkg-01
		c.put(11, "/etc/apt/keyrings/kubernetes.asc", key.expired)
		served.Store(key.expired)
		c.refuses(c.plan(), "key-expired", "2021-01-01")
		served.Store(c.newKey().current)
		c.refuses(c.plan(), "key-expired", "no newer copy")
		served.Store(key.current)
		c.on(11, "apt-mark unhold kubelet")
		c.succeeds(c.whileLocked(11, "/var/lib/dpkg/lock-frontend"))
		c.on(11, "apt-get --error-on=any update")
	})
	c.step("the holds outlast a failed upgrade", goesBack) // pkg-05
	c.step("upgrade", func(c *cluster) {                   // pkg-05, pkg-11
		c.on(11, "apt-mark hold cri-tools jq")
		c.file.Set("kubernetes", lab.NewVersion)
		c.succeeds(c.whileLocked(11, "/var/lib/dpkg/lock-frontend"))
		c.isSettledAt(lab.NewVersion)
		c.equal("holds", c.on(11, "apt-mark showhold | xargs"), "cri-tools jq kubeadm kubectl kubelet")
		c.contains(c.on(11, "apt-get -q --error-on=any update; apt-cache madison kubeadm"), lab.NewVersion)
		c.equal("the conffile", c.on(11, "cat /etc/default/kubelet"), "KUBELET_EXTRA_ARGS=--v=1")
		c.equal("the bystander", c.on(11, bystander), started)
		c.contains(c.on(11, "needrestart -b -r l"), "bystander.service") // so it would have been restarted
	})
}

// diffOf joins the diffs of the steps with an ID.
func diffOf(p plan.Plan, id string) (diff string) {
	for _, step := range p.Steps() {
		if step.ID == id {
			diff += step.Diff
		}
	}
	return diff
}

// TestDebian13 has a newer apt, which verifies with Sequoia, and containerd 1.7.
func TestDebian13(t *testing.T) {
	inSuite(t, "hosts")
	c := newClusterIn(t, lab.Config{Suite: "trixie"}, 1, 0)
	c.contains(c.on(11, "cat /etc/os-release"), `VERSION_ID="13"`)
	c.succeeds(c.whileLocked(11, "/var/lib/dpkg/lock-frontend"))
	c.file.Set("kubernetes", lab.NewVersion)
	c.apply()
	c.isSettledAt(lab.NewVersion)
	c.reachesServiceByName(11, 11)
}
