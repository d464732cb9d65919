package spec

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/keyutil"
)

const marker = "s3cret $'\" %s"

func TestSecretsAreReadAndNeverPrint(t *testing.T) {
	t.Setenv("PASSWORD", marker)
	for _, source := range []string{"{env: PASSWORD}", "{file: unix}", "{file: windows}"} {
		c := load(t, minimal+"ssh: {sudoPassword: "+source+"}", "unix", marker+"\n", "windows", marker+"\r\n")
		equal(t, c.SSH.SudoPassword.Reveal(), marker)

		asJSON, err := json.Marshal(c)
		check(t, err)
		shown := string(asJSON)
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
			shown += fmt.Sprintf(strings.Repeat(verb, 3), c, &c.SSH.SudoPassword, struct{ hidden Cluster }{c})
		}
		if strings.Contains(shown, "s3cret") {
			t.Errorf("the secret shows in %s", shown)
		}
	}
}

func TestFindingsShowNoSecret(t *testing.T) {
	t.Setenv("UNSET", "")
	for _, tt := range []mistake{
		{"ssh: {sudoPassword: s3cret}", "ssh.sudoPassword", "out of this file"},
		{"ssh: {sudoPassword: {env: s3cret!}}", "ssh.sudoPassword.env", "not the name"},
		{"ssh: {sudoPassword: {env: UNSET}}", "ssh.sudoPassword.env", "UNSET is unset or empty"},
		{"ssh: {sudoPassword: {secret: UNSET}}", "ssh.sudoPassword.secret", "export KEDGE_SECRET_UNSET"},
		{"ssh: {sudoPassword: {file: none}}", "ssh.sudoPassword.file", "no such file"},
		{"ssh: {sudoPassword: {file: lines}}", "ssh.sudoPassword", "more than one line"},
		{`ssh: {key: "BEGIN\ns3cret"}`, "ssh.key", "expected a path"},
		{"ssh: {jump: 'me:s3cret@host'}", "ssh.jump", "user name"},
		{"repository: {url: 'https://me:s3cret@host/'}", "repository.url", "password in a URL"},
	} {
		found := findings(t, minimal+tt.text, "lines", "s3cret\n\n")
		onlyFinding(t, found, tt.field, tt.words)
		if strings.Contains(found.Error(), "s3cret") {
			t.Errorf("the secret shows in %v", found)
		}
	}
}

func newAuthority(t *testing.T, isCA bool, lifetime time.Duration) (cert, key string) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{NotBefore: time.Now().Add(-48 * time.Hour), NotAfter: time.Now().Add(lifetime), IsCA: isCA, BasicConstraintsValid: true}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	check(t, err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(private)
	check(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), string(keyPEM)
}

func TestAuthority(t *testing.T) {
	const text = minimal + "pki: {ca: {cert: ca.crt, key: {file: ca.key}}}"
	cert, key := newAuthority(t, true, time.Hour)
	ca := load(t, text, "ca.crt", cert, "ca.key", key).PKI.CA
	equal(t, []string{string(ca.CertPEM), ca.Key.Reveal()}, []string{cert, key})

	leaf, leafKey := newAuthority(t, false, time.Hour)
	expired, expiredKey := newAuthority(t, true, -time.Hour)
	for _, tt := range []struct{ cert, key, field, words string }{
		{cert, leafKey, "pki.ca.key", "not the certificate's private key"},
		{leaf, leafKey, "pki.ca.cert", "not a CA's"},
		{expired, expiredKey, "pki.ca.cert", "expired"},
		{cert + cert, key, "pki.ca.cert", "several"},
		{cert + key, key, "pki.ca.cert", "private key too"},
		{key, cert, "pki.ca.cert", "no certificate"},
	} {
		onlyFinding(t, findings(t, text, "ca.crt", tt.cert, "ca.key", tt.key), tt.field, tt.words)
	}
}
