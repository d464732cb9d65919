package restore

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kedge/agent/kubeadm"
	"kedge/agent/kubelet"
	"kedge/cluster/backup"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func recorded(t *testing.T) *backup.Archive {
	return must(backup.Read(t.Context(), backup.Source{Open: func(context.Context) (io.ReadCloser, error) {
		return os.Open("../../testdata/backups/format-1.tar.gz")
	}}))
}

func member(name, address string) Member {
	return Member{Name: name, Model: "h11", Addresses: []netip.Addr{netip.MustParseAddr(address)}}
}

func TestSamePlaceKeepsItsFiles(t *testing.T) {
	archive := recorded(t)
	for path, file := range must(filesOf(archive, member("h11", "10.77.0.11"))) {
		if path != kubelet.FlagsFile && !bytes.Equal(file.Data, archive.Files("h11")[path].Data) {
			t.Errorf("%s has changed", path)
		}
	}
}

func TestOtherPlace(t *testing.T) {
	archive := recorded(t)
	files := must(filesOf(archive, member("new", "10.77.0.111")))
	must(0, moveOf(archive, member("new", "10.77.0.111"), files).certify(archive.Taken))
	for path, file := range files {
		text := strings.ReplaceAll(string(file.Data), "10.77.0.111", "")
		if (strings.HasPrefix(path, kubeadm.ManifestDir) || path == kubelet.FlagsFile) && (strings.Contains(text, "10.77.0.11") || strings.Contains(text, "h11")) {
			t.Errorf("%s is still the model's:\n%s", path, file.Data)
		}
	}
	if !bytes.Equal(files[kubeadm.AdminConf].Data, archive.Files("h11")[kubeadm.AdminConf].Data) {
		t.Error("admin.conf has lost the endpoint")
	}
	for name, folder := range map[string]string{"/apiserver": kubeadm.PKIDir, "/server": kubeadm.PKIDir + "/etcd", "/peer": kubeadm.PKIDir + "/etcd"} {
		leaf, roots := must(tls.X509KeyPair(files[folder+name+".crt"].Data, files[folder+name+".key"].Data)).Leaf, x509.NewCertPool()
		roots.AppendCertsFromPEM(files[folder+"/ca.crt"].Data)
		// The model's address is this cluster's endpoint.
		for host, valid := range map[string]bool{"new": true, "10.77.0.111": true, "10.77.0.11": true, "h11": false} {
			if _, err := leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots, CurrentTime: archive.Taken}); (err == nil) != valid {
				t.Errorf("%s for %s: %v", name, host, err)
			}
		}
	}
}

func TestEveryMemberIsSeededAsOneOfAll(t *testing.T) {
	record := Record{Began: time.Unix(0, 0), Bump: 7, Members: []Member{member("h11", "10.77.0.11"), member("new", "10.77.0.14")}}
	want := []string{
		"--initial-cluster-token=kedge-19700101T000000.000Z", "--bump-revision=7", "--mark-compacted",
		"--name=new", "--initial-advertise-peer-urls=https://10.77.0.14:2380",
		"--initial-cluster=h11=https://10.77.0.11:2380,new=https://10.77.0.14:2380",
	}
	if diff := cmp.Diff(want, must(stageEtcd{recorded(t), record, record.Members[1]}.flags())); diff != "" {
		t.Error(diff)
	}
}

func TestTool(t *testing.T) {
	for tag, want := range map[string]string{
		"3.5.15-0": "3.5.15-0 etcdctl", "3.6.4-0": "3.6.5-0 etcdutl", "3.6.5-0": "3.6.5-0 etcdutl", "v3.7.0": "v3.7.0 etcdutl", "latest": "latest etcdutl",
	} {
		if image, program := Tool("mirror:5000/etcd:" + tag); image+" "+program != "mirror:5000/etcd:"+want {
			t.Errorf("%s: got %s %s", tag, image, program)
		}
	}
}

func TestSecondRestorePassesTheFirst(t *testing.T) {
	const writesASecond = 10_000
	if first, second := Bump(time.Hour), Bump(2*time.Hour); second < first+3600*writesASecond || Bump(-time.Hour) < 3600*writesASecond {
		t.Errorf("the bumps are %d and %d", first, second)
	}
	// An archive is restored, the cluster is recovered from a member's fresh data, and the archive is restored again.
	if chain, again := Bump(time.Hour)+Bump(0), Bump(time.Hour+20*time.Second); again <= chain {
		t.Errorf("the revision goes back from %d to %d", chain, again)
	}
}

func TestScriptsParse(t *testing.T) {
	for _, script := range []string{seedScript, stopScript, replaceScript, forgetScript} {
		if out, err := exec.CommandContext(t.Context(), "sh", "-n", "-c", script).CombinedOutput(); err != nil {
			t.Errorf("%.60s: %v: %s", script, err, out)
		}
	}
}
