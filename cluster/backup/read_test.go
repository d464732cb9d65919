package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"filippo.io/age"

	"kedge/agent/kubeadm"
	"kedge/agent/kubelet"
	"kedge/plan"
	"kedge/remote"
)

const firstFormat = "../../testdata/backups/format-1.tar.gz"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func sourceOf(data *[]byte, identities ...age.Identity) Source {
	return Source{Name: "a.tar.gz", Identities: identities, Open: func(context.Context) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(*data)), nil
	}}
}

func wantProblem(t *testing.T, err error, name, words string) {
	t.Helper()
	if problem, _ := errors.AsType[plan.Problem](err); problem.Name != name || !strings.Contains(problem.Error(), words) {
		t.Errorf("got %q (%v), want %s with %q", problem.Name, err, name, words)
	}
}

func TestFirstFormatOpens(t *testing.T) {
	data := must(os.ReadFile(firstFormat))
	a := must(Read(t.Context(), sourceOf(&data)))
	server := a.Servers["h11"]
	if a.Cluster != "lab" || a.Kubernetes.String() != "1.31.4" || a.Endpoint != "10.77.0.11:6443" || !a.Signs || a.Identity == "" ||
		server.Address.String() != "10.77.0.11" || server.DataDir != "/var/lib/etcd" || len(server.Images) != 4 || len(a.Kubelets["h21"].Config) == 0 {
		t.Errorf("read as %+v", a.Summary)
	}
	if days := a.Expires.Sub(a.Taken).Hours() / 24; days < 364 || days > 366 {
		t.Errorf("taken at %s, and expires at %s", a.Taken, a.Expires)
	}
	if mode := a.Files("h11")[kubeadm.CAKey].Mode; mode != 0o600 {
		t.Errorf("the CA's key has mode %s", mode)
	}
	var snapshot bytes.Buffer
	if err := a.Snapshot(t.Context(), &snapshot); err != nil || int64(snapshot.Len()) != a.SnapshotBytes || !bytes.Contains(snapshot.Bytes(), []byte("/registry/configmaps/default/earlier")) {
		t.Errorf("the snapshot has %d bytes: %v", snapshot.Len(), err)
	}
}

// small is an archive with the recorded one's files and a made-up database, after an edit.
type small struct {
	Contents
	files    Files
	snapshot []byte
}

func newSmall(database string) small {
	data := must(os.ReadFile(firstFormat))
	a := must(Read(context.Background(), sourceOf(&data)))
	sum := sha256.Sum256([]byte(database))
	a.Nodes = a.Nodes[:1]
	return small{a.Contents, a.Files("h11"), append([]byte(database), sum[:]...)}
}

func (s small) write(out io.Writer) error {
	var stream bytes.Buffer
	files := tar.NewWriter(&stream)
	for path, file := range s.files {
		if !file.Mode.IsDir() {
			_ = files.WriteHeader(&tar.Header{Name: path[1:], Size: int64(len(file.Data)), Mode: int64(file.Mode)})
			must(files.Write(file.Data))
		}
	}
	_ = files.Close()
	return s.pack(out, [][]byte{stream.Bytes()}, func(open opener) error {
		_, err := must(open(int64(len(s.snapshot)))).Write(s.snapshot)
		return err
	})
}

func (s small) bytes(recipients ...age.Recipient) []byte {
	var out bytes.Buffer
	must(0, encrypted(&out, recipients, s.write))
	return out.Bytes()
}

func TestDamageIsFound(t *testing.T) {
	sound := newSmall("objects")
	whole := sound.bytes()
	must(Read(t.Context(), sourceOf(&whole)))
	// The first ten bytes are gzip's header, some of which mean nothing.
	for at := 10; at < len(whole); at += max(1, min(997, (len(whole)-at)/4)) {
		flipped, short := bytes.Clone(whole), whole[:at]
		flipped[at] ^= 1
		_, err := Read(t.Context(), sourceOf(&short))
		wantProblem(t, err, "archive-damaged", "cut short")
		if _, err = Read(t.Context(), sourceOf(&flipped)); err == nil && !bytes.Equal(unzip(flipped), unzip(whole)) {
			t.Errorf("a flipped bit at %d went unseen", at)
		}
	}

	rotten, newer, partial := sound, sound, newSmall("objects")
	rotten.snapshot = append([]byte("O"), sound.snapshot[1:]...)
	newer.Format = Format + 1
	delete(partial.files, kubelet.ConfigFile)
	for _, c := range []struct {
		data        []byte
		name, words string
	}{
		{rotten.bytes(), "archive-damaged", "checksum"},
		{partial.bytes(), "archive-damaged", "of h11, it lacks " + kubelet.ConfigFile},
		{newer.bytes(), "archive-format", "format 2"},
		{unzip(whole), "archive-damaged", "gzipped tar"},
		{nil, "archive-damaged", "not a backup"},
		{append(bytes.Clone(whole), "and then some more"...), "archive-damaged", ""},
	} {
		_, err := Read(t.Context(), sourceOf(&c.data))
		wantProblem(t, err, c.name, c.words)
	}
}

func unzip(data []byte) []byte { return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(data))))) }

func TestSwappedArchiveIsFound(t *testing.T) {
	data := newSmall("one").bytes()
	a := must(Read(t.Context(), sourceOf(&data)))
	data = newSmall("two").bytes()
	wantProblem(t, a.Snapshot(t.Context(), io.Discard), "archive-damaged", "changed")
}

func TestLostConnectionIsNoDamage(t *testing.T) {
	data := newSmall("one").bytes()
	_, err := Read(t.Context(), Source{Open: func(context.Context) (io.ReadCloser, error) {
		return io.NopCloser(io.MultiReader(bytes.NewReader(data[:len(data)/2]), iotest.ErrReader(remote.ErrLost))), nil
	}})
	if !plan.IsPassing(err) {
		t.Errorf("got %v", err)
	}
}

func TestEncryption(t *testing.T) {
	archive, key, other := newSmall("objects"), must(age.GenerateX25519Identity()), must(age.GenerateX25519Identity())
	unasked := Passphrase(func() (string, error) { t.Error("a passphrase was asked for"); return "", nil })
	data := archive.bytes(must(Recipients([]string{" " + key.Recipient().String() + "\r\n"}, ""))...)
	must(Read(t.Context(), sourceOf(&data, append(must(Identities("f", "# comment\n"+key.String()+"\n")), unasked)...)))
	_, err := Read(t.Context(), sourceOf(&data, other, unasked))
	wantProblem(t, err, "archive-key", "encrypted")
	data[len(data)-40] ^= 1
	_, err = Read(t.Context(), sourceOf(&data, key))
	wantProblem(t, err, "archive-damaged", "")

	recipients := must(Recipients(nil, "open sesame"))
	recipients[0].(*age.ScryptRecipient).SetWorkFactor(2)
	data = archive.bytes(recipients...)
	says := func(text string) Passphrase { return func() (string, error) { return text, nil } }
	must(Read(t.Context(), sourceOf(&data, says("open sesame"))))
	for _, wrong := range []string{"", "open barley"} {
		_, err = Read(t.Context(), sourceOf(&data, says(wrong)))
		wantProblem(t, err, "archive-key", "encrypted")
	}

	for _, bad := range []string{"", key.String()} {
		_, err = Recipients([]string{bad}, "")
		if wantProblem(t, err, "archive-key", "age1"); strings.Contains(err.Error(), "SECRET") {
			t.Errorf("a private key is shown: %v", err)
		}
	}
}

func TestFileIsWholeOrAsItWas(t *testing.T) {
	folder := t.TempDir()
	to := Destination{Path: filepath.Join(folder, "a[1].tar.gz")}
	holds := func(text string) {
		t.Helper()
		if entries := must(os.ReadDir(folder)); len(entries) != 1 || string(must(os.ReadFile(to.Path))) != text || must(entries[0].Info()).Mode() != fs.FileMode(0o600) {
			t.Errorf("the folder has %v, and the file should have %q", entries, text)
		}
	}
	writing := func(text string, err error) func(io.Writer) error {
		return func(out io.Writer) error { must(io.WriteString(out, text)); return err }
	}
	must(0, errors.Join(to.Check(false), to.replace(writing("first", nil))))
	holds("first")
	wantProblem(t, to.Check(false), "backup-file", "exists")
	if to.Check(true) != nil || to.replace(writing("half", io.ErrUnexpectedEOF)) == nil {
		t.Error("a failed write passed")
	}
	holds("first")
	for _, path := range []string{"-", folder, filepath.Join(folder, "missing/a")} {
		wantProblem(t, Destination{Path: path}.Check(true), "backup-file", "")
	}
}

func FuzzRead(f *testing.F) {
	f.Add(unzip(newSmall("objects").bytes()))
	f.Fuzz(func(t *testing.T, plain []byte) {
		var out bytes.Buffer
		zipped := must(gzip.NewWriterLevel(&out, gzip.NoCompression))
		must(zipped.Write(plain))
		_ = zipped.Close()
		if a, err := Read(t.Context(), sourceOf(new(out.Bytes()))); err == nil && len(a.Servers) == 0 || err != nil && !errors.As(err, new(plan.Problem)) {
			t.Errorf("read as %v, %v", a, err)
		}
	})
}
