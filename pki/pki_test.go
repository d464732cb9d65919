package pki

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/util/cert"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newCA() Pair {
	_, key, _ := ed25519.GenerateKey(rand.Reader)
	ca := must(cert.NewSelfSignedCACert(cert.Config{CommonName: "kubernetes"}, key))
	return Pair{must(cert.EncodeCertificates(ca)), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})}
}

func issue(ca Pair, name string, hours time.Duration) Pair {
	return must(IssueClient(ca, pkix.Name{CommonName: name}, time.Now(), hours*time.Hour))
}

func handWritten(users ...Pair) string {
	text := "# mine\napiVersion: v1\nkind: Config\nusers:\n"
	for i, user := range users {
		text += fmt.Sprintf("-   name: u%d # keep\n    user: {client-certificate-data: %q, client-key-data: %q}\n",
			i, base64.StdEncoding.EncodeToString(user.Cert), base64.StdEncoding.EncodeToString(user.Key))
	}
	return text
}

func TestIssueClient(t *testing.T) {
	ca := newCA()
	client := issue(ca, "ann", 1)
	leaf := must(tls.X509KeyPair(client.Cert, client.Key)).Leaf
	for offset, valid := range map[time.Duration]bool{-4 * time.Minute: true, 59 * time.Minute: true, 61 * time.Minute: false} {
		at := time.Now().Add(offset)
		if (at.After(leaf.NotBefore) && at.Before(leaf.NotAfter)) != valid {
			t.Errorf("at %s: want valid=%t", offset, valid)
		}
	}
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: must(cert.NewPoolFromBytes(ca.Cert)), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}); err != nil {
		t.Error(err)
	}
	if _, err := IssueClient(Pair{ca.Cert, newCA().Key}, pkix.Name{}, time.Now(), time.Hour); err == nil {
		t.Error("signed with another CA's key")
	}
}

func TestRefreshCopy(t *testing.T) {
	ca := newCA()
	old, fresh := issue(ca, "admin", 1), issue(ca, "admin", 2)
	others := handWritten(issue(ca, "bob", 1), issue(newCA(), "admin", 1), issue(ca, "admin", 3), Pair{Cert: old.Cert}, fresh)
	bob := issue(ca, "bob", 1)
	for name, c := range map[string]struct{ in, want string }{
		"only the credential changes":                  {handWritten(bob, old), handWritten(bob, fresh)},
		"other user, other CA, newer, keyless, itself": {others, others},
		"not a kubeconfig":                             {"{{", "{{"},
		"empty":                                        {},
	} {
		if diff := cmp.Diff(c.want, string(RefreshCopy([]byte(c.in), Kubeconfig{CA: ca.Cert, Client: fresh}))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestRefreshCopySparesAUserWithTheSameKey(t *testing.T) {
	ca := newCA()
	old := issue(ca, "admin", 1)
	other := Pair{issue(newCA(), "bob", 1).Cert, old.Key}
	got := string(RefreshCopy([]byte(handWritten(other, old)), Kubeconfig{CA: ca.Cert, Client: issue(ca, "admin", 2)}))
	if want := handWritten(other); got[:len(want)] != want {
		t.Error("the other user's key changed")
	}
}

func TestKubeconfigRoundTrip(t *testing.T) {
	want := Kubeconfig{Cluster: "c", User: "u: #", Server: "https://a.invalid", CA: []byte("ca"), Client: Pair{[]byte("c"), []byte("k")}, Token: "t"}
	moved := must(WithServer(must(want.Bytes()), "https://b.invalid"))
	want.Server = "https://b.invalid"
	if diff := cmp.Diff(want, must(ParseKubeconfig(moved))); diff != "" {
		t.Error(diff)
	}
	if _, err := ParseKubeconfig(nil); err == nil {
		t.Error("an empty file was taken for a kubeconfig")
	}
}
