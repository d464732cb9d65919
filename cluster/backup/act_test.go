package backup

import (
	"archive/tar"
	"bytes"
	"io"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kedge/agent/kubeadm"
)

func TestNest(t *testing.T) {
	stream := func(format tar.Format, names ...string) []byte {
		var out bytes.Buffer
		archive := tar.NewWriter(&out)
		for _, name := range names {
			if err := archive.WriteHeader(&tar.Header{Name: name, Size: 3, Mode: 0o600, Uid: 7, Format: format}); err != nil {
				t.Fatal(err)
			}
			_, _ = archive.Write([]byte("key"))
		}
		_ = archive.Close()
		return out.Bytes()
	}
	source := stream(tar.FormatGNU, "etc/ca.key", "../../outside")
	var got bytes.Buffer
	archive := tar.NewWriter(&got)
	if err := nest(archive, "hosts/a", source); err != nil || archive.Close() != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(got.Bytes(), stream(tar.FormatPAX, "hosts/a/etc/ca.key", "hosts/a/outside")) {
		t.Errorf("got %q", bytes.ReplaceAll(got.Bytes(), []byte{0}, nil))
	}
	if nest(tar.NewWriter(io.Discard), "hosts/a", source[:513]) == nil {
		t.Error("a stream cut short was accepted")
	}
}

func TestFilesRead(t *testing.T) {
	for name, c := range map[string]struct {
		flags string
		want  []string
	}{
		"mounted, once each": {flags: "--encryption-provider-config=/in/e, --a-file=/in/a, --b-file=/in/a", want: []string{"/srv/a", "/srv/e"}},
		"not read":           {flags: "--audit-log-path=/in/log, --data-dir=/in, --a-file=/elsewhere, --b-file"},
		"other names":        {flags: "--etcd-cafile=/in/a, --kubelet-client-key=/in/b", want: []string{"/srv/a", "/srv/b"}},
	} {
		t.Run(name, func(t *testing.T) {
			manifest, err := kubeadm.ParseManifest([]byte("spec: {volumes: [{name: v, hostPath: {path: /srv}}], containers: [{volumeMounts: [{name: v, mountPath: /in}], command: [" + c.flags + "]}]}"))
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(c.want, filesRead(map[string]kubeadm.Manifest{kubeadm.APIServer: manifest})); diff != "" {
				t.Error(diff)
			}
		})
	}
}
