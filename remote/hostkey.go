package remote

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
)

const (
	policyStrict    = "strict"
	policyAcceptNew = "accept-new"
)

// trust decides whether a host is the one that was meant.
type trust struct {
	user *terminal
	log  *logger

	mu       sync.Mutex
	accepted map[string]ssh.PublicKey // in this run, since known_hosts may be /dev/null
}

// hostRecord is what is known of a host's keys before connecting.
type hostRecord struct {
	name     string
	lines    []knownKey
	portless []knownKey // lines for the name without its port; they can vouch but not object
}

func (h *hop) record() hostRecord {
	if h.pinned != nil {
		return hostRecord{}
	}
	files := slices.Concat(h.knownHosts, h.fileList("globalknownhostsfile"))
	r := hostRecord{name: h.bareName()}
	if h.get("port") != "22" && h.get("hostkeyalias") == "" {
		r.portless = lookUpHost(files, r.name)
		r.name = "[" + r.name + "]:" + h.get("port")
	}
	r.lines = lookUpHost(files, r.name)
	return r
}

func (h *hop) bareName() string {
	return strings.ToLower(cmp.Or(h.get("hostkeyalias"), h.get("hostname")))
}

// vouching returns the lines that can make a key trusted.
func (r hostRecord) vouching() []knownKey {
	if slices.ContainsFunc(r.lines, func(k knownKey) bool { return k.marker == "" }) {
		return r.lines
	}
	return slices.Concat(r.lines, r.portless)
}

func (r hostRecord) has(marker string, key ssh.PublicKey) bool {
	return slices.ContainsFunc(r.vouching(), func(k knownKey) bool { return k.marker == marker && sameKey(k.key, key) })
}

// hostKeyAlgorithms puts first the kinds of key that can be verified, since a
// host shows only the first of them that it has.
func hostKeyAlgorithms(h *hop, r hostRecord) []string {
	plain := []string{ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256}
	known := r.vouching()
	if h.pinned != nil {
		known = []knownKey{{key: h.pinned}}
	}
	var certificates, verifiable, others []string
	for _, algorithm := range plain {
		keyType := algorithm
		if strings.HasPrefix(algorithm, "rsa-") {
			keyType = ssh.KeyAlgoRSA
		}
		if slices.ContainsFunc(known, func(k knownKey) bool { return k.marker == markerAuthority }) {
			certificates = append(certificates, algorithm+"-cert-v01@openssh.com")
		}
		if slices.ContainsFunc(known, func(k knownKey) bool { return k.marker == "" && k.key.Type() == keyType }) {
			verifiable = append(verifiable, algorithm)
		} else {
			others = append(others, algorithm)
		}
	}
	return slices.Concat(certificates, verifiable, others)
}

func (t *trust) check(h *hop, r hostRecord, shown ssh.PublicKey) error {
	key := plainKey(shown)
	if h.pinned != nil {
		if sameKey(h.pinned, key) {
			return nil
		}
		return keyChanged(h, key, h.pinned, "its hostKey", "update its hostKey")
	}
	if h.isOn("nohostauthenticationforlocalhost") && isLoopback(h.get("hostname")) && h.policy != policyStrict {
		return nil
	}

	certificate, certified := shown.(*ssh.Certificate)
	if r.has(markerRevoked, key) || certified && r.has(markerRevoked, certificate.SignatureKey) {
		return &Error{"host-key-revoked", fmt.Sprintf("known_hosts marks the key of %s as revoked (%s)", h.name, fingerprint(key)), "give the host a new key"}
	}
	if r.has("", key) || certified && r.has(markerAuthority, certificate.SignatureKey) && isValidFor(h.bareName(), certificate) {
		return nil
	}
	if old, ok := r.rival(key); ok {
		remedy := "run: " + describe([]string{"ssh-keygen", "-f", old.file, "-R", r.name})
		return keyChanged(h, key, old.key, fmt.Sprintf("%s:%d", old.file, old.line), remedy)
	}
	return t.acceptNew(h, r.name, key)
}

// rival returns the line that contradicts key, preferring one of the same type.
func (r hostRecord) rival(key ssh.PublicKey) (rival knownKey, found bool) {
	for _, k := range r.lines {
		if k.marker == "" && (!found || k.key.Type() == key.Type()) {
			rival, found = k, true
		}
	}
	return rival, found
}

func (t *trust) acceptNew(h *hop, name string, key ssh.PublicKey) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if earlier, ok := t.accepted[name]; ok {
		if sameKey(earlier, key) {
			return nil
		}
		return keyChanged(h, key, earlier, "an earlier connection of this run", "run kedge again")
	}
	if err := t.permitNew(h, key); err != nil {
		return err
	}
	t.accepted[name] = key
	if len(h.knownHosts) > 0 {
		// As for ssh, a read-only known_hosts does not stop the login.
		if err := addKnownHost(h.knownHosts[0], name, key, h.isOn("hashknownhosts")); err != nil {
			t.log.write(h.name, "#", []byte("cannot record the host key: "+err.Error()))
		}
	}
	return nil
}

func (t *trust) permitNew(h *hop, key ssh.PublicKey) error {
	lenient := slices.Contains([]string{"false", "no", "off", "accept-new"}, h.get("stricthostkeychecking"))
	if h.policy == policyAcceptNew || h.policy == "" && lenient {
		return nil
	}
	if t.user.present() && h.policy != policyStrict && !h.isOn("stricthostkeychecking") {
		trusted, err := t.user.confirm(fmt.Sprintf("The host key of %s is not known: %s. Trust it?", h.name, fingerprint(key)))
		if trusted && err == nil {
			return nil
		}
	}
	return &Error{
		Name:   "host-key-unknown",
		Cause:  fmt.Sprintf("the host key of %s is not known: %s", h.name, fingerprint(key)),
		Remedy: "log in once with ssh, pin it with hostKey, or set ssh.hostKeyPolicy to accept-new",
	}
}

func keyChanged(h *hop, shown, expected ssh.PublicKey, source, remedy string) *Error {
	return &Error{
		Name:   "host-key-changed",
		Cause:  fmt.Sprintf("the host key of %s has changed: it shows %s, but %s has %s", h.name, fingerprint(shown), source, fingerprint(expected)),
		Remedy: "someone may be intercepting the connection; if you know that the host was rebuilt, " + remedy,
	}
}

func isValidFor(host string, certificate *ssh.Certificate) bool {
	return certificate.CertType == ssh.HostCert && new(ssh.CertChecker).CheckCert(host, certificate) == nil
}

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback()
}

func plainKey(key ssh.PublicKey) ssh.PublicKey {
	if certificate, ok := key.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }

func fingerprint(key ssh.PublicKey) string { return key.Type() + " " + ssh.FingerprintSHA256(key) }
