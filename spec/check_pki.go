package spec

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"strings"
	"time"

	"k8s.io/client-go/util/cert"
)

func (r *reader) authority(v *value, ca *CA) {
	r.secret(v.at("key"), &ca.Key)
	var ok bool
	if strings.Contains(ca.Cert, "-----BEGIN ") {
		ca.Cert, ca.CertPEM = "", []byte(ca.Cert)
	} else if ca.Cert, ca.CertPEM, ok = r.localFile(v.at("cert")); !ok {
		return
	}
	chain, err := cert.ParseCertsPEM(ca.CertPEM)
	if err != nil {
		r.refuse(v.at("cert"), "the file holds no certificate in PEM form", "name a file that starts with -----BEGIN CERTIFICATE-----")
		return
	}
	switch first, now := chain[0], time.Now(); {
	case bytes.Contains(ca.CertPEM, []byte("PRIVATE KEY-----")):
		r.refuse(v.at("cert"), "the file holds a private key too, and a cluster publishes its CA file", "move the key into a file of its own")
	case len(chain) > 1:
		r.refuse(v.at("cert"), "the file holds several certificates, and the controller manager does not start with more than one", "keep only the one that the key belongs to")
	case !first.IsCA || first.KeyUsage != 0 && first.KeyUsage&x509.KeyUsageCertSign == 0:
		r.refuse(v.at("cert"), "the certificate is not a CA's", "use one with CA:TRUE that may sign certificates")
	case now.After(first.NotAfter):
		r.refuse(v.at("cert"), "the certificate expired on "+first.NotAfter.Format(time.DateOnly), "issue a new one")
	case now.Before(first.NotBefore):
		r.refuse(v.at("cert"), "the certificate is not valid until "+first.NotBefore.Format(time.RFC3339), "check this machine's clock, or issue a new one")
	}
	if key := ca.Key.Reveal(); key != "" {
		if _, err := tls.X509KeyPair(ca.CertPEM, []byte(key)); err != nil {
			r.refuse(v.at("key"), "this is not the certificate's private key, in PEM form and with no passphrase", "give the key that belongs to "+cmp.Or(ca.Cert, "pki.ca.cert"))
		}
	}
}
