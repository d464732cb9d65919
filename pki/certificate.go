// Package pki handles certificates and kubeconfigs as pure functions of their bytes.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// backdate covers a server whose clock is behind, as kubeadm does.
const backdate = 5 * time.Minute

// Pair is a certificate and its key, in PEM.
type Pair struct{ Cert, Key []byte }

// Summary is what planning needs of a certificate. It holds nothing secret.
type Summary struct {
	Name     string    `json:",omitempty"` // the common name
	NotAfter time.Time `json:",omitzero"`
	// Key is the SHA-256 of the public key, as in kubeadm's --discovery-token-ca-cert-hash.
	Key string `json:",omitempty"`
}

// Summarize describes the first certificate in data, and is zero if there is none.
func Summarize(data []byte) Summary {
	certs, err := cert.ParseCertsPEM(data)
	if err != nil {
		return Summary{}
	}
	first := certs[0]
	return Summary{
		Name:     first.Subject.CommonName,
		NotAfter: first.NotAfter,
		Key:      fmt.Sprintf("sha256:%x", sha256.Sum256(first.RawSubjectPublicKeyInfo)),
	}
}

// IssueClient signs a new client certificate, with a random serial number.
func IssueClient(ca Pair, subject pkix.Name, now time.Time, life time.Duration) (Pair, error) {
	authority, err := tls.X509KeyPair(ca.Cert, ca.Key)
	if err != nil {
		return Pair{}, fmt.Errorf("reading the CA: %w", err)
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     subject,
		NotBefore:   now.Add(-backdate),
		NotAfter:    now.Add(life),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, authority.Leaf, key.Public(), authority.PrivateKey)
	if err != nil {
		return Pair{}, err
	}
	var issued Pair
	if issued.Cert, err = cert.EncodeCertificates(&x509.Certificate{Raw: der}); err != nil {
		return Pair{}, err
	}
	issued.Key, err = keyutil.MarshalPrivateKeyToPEM(key)
	return issued, err
}

func signedBy(certPEM, caPEM []byte) bool {
	leaves, leafErr := cert.ParseCertsPEM(certPEM)
	authorities, caErr := cert.ParseCertsPEM(caPEM)
	return leafErr == nil && caErr == nil && leaves[0].CheckSignatureFrom(authorities[0]) == nil
}
