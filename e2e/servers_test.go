package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"kedge/lab"
)

// authority makes a self-signed certificate that is a CA, and a server's for the lab's address and for names under lab.test.
func (c *cluster) authority() (certificate, key string) {
	c.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(c, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "lab"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(5, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		DNSNames: []string{"*.lab.test"}, IPAddresses: []net.IP{net.ParseIP("10.77.0.1")},
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	must(c, err)
	encoded, err := x509.MarshalECPrivateKey(private)
	must(c, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})), string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded}))
}

// serve runs a server inside the lab until the test ends, and gives its address.
func (c *cluster) serve(handler http.HandlerFunc, certificates ...tls.Certificate) string {
	c.Helper()
	listener, err := c.lab.Listen(c.Context())
	must(c, err)
	if len(certificates) > 0 {
		listener = tls.NewListener(listener, &tls.Config{Certificates: certificates})
	}
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(listener) }()
	c.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String()
}

// serveTLS is serve with a certificate that the hosts are made to trust.
func (c *cluster) serveTLS(handler http.HandlerFunc) string {
	c.Helper()
	certificate, key := c.authority()
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	must(c, err)
	for _, host := range c.hosts() {
		c.put(host, "/etc/ssl/certs/ca-certificates.crt", certificate)
	}
	return c.serve(handler, pair)
}

// site passes requests on to the lab's own repositories and registry.
func (c *cluster) site() *httputil.ReverseProxy {
	site, err := url.Parse(lab.Mirror)
	must(c, err)
	return &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(site) },
		Transport: &http.Transport{DialContext: c.lab.DialContext}, ErrorLog: log.New(io.Discard, "", 0),
	}
}

// put writes a file on a host, without its text being anyone's argument.
func (c *cluster) put(host int, path, text string) {
	c.Helper()
	cmd := c.lab.Host(host).Command(c.Context(), "sh", "-c", `mkdir -p "${1%/*}" && cat >"$1"`, "put", path)
	cmd.Stdin = strings.NewReader(text)
	must(c, cmd.Run())
}
