package remote

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// These tests resolve destinations and never dial them.

func FuzzDestination(f *testing.F) {
	for text, want := range map[string]string{
		"cp1":                    "{ cp1 }",
		"ssh://ann@cp1:2222":     "{ann cp1 2222}",
		"ann@corp.example@cp1":   "{ann@corp.example cp1 }",
		"2001:db8::22":           "{ 2001:db8::22 }",
		"ann@[fe80::1%eth0]:222": "{ann fe80::1%eth0 222}",
		"[192.0.2.1]":            "{ 192.0.2.1 }",
		"":                       "", "-oProxyCommand=x": "", "ann@-v": "", "-l@cp1": "", "@cp1": "", "a b": "", "$(id)": "",
		"cp1:": "", "cp1:0": "", "cp1:65536": "", "[::1": "", "[::1]22": "",
	} {
		f.Add(text)
		if d, err := parseDestination(text); (err != nil) != (want == "") || err == nil && fmt.Sprint(d) != want {
			f.Errorf("%q gives %v, %v; want %q", text, d, err, want)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := parseDestination(text)
		if err == nil && (d.host[0] == '-' || strings.HasPrefix(d.user, "-") || strings.ContainsAny(d.user+d.host+d.port, " \n;`'\"|&(")) {
			t.Errorf("%q is accepted as %v", text, d)
		}
	})
}

func FuzzKnownHosts(f *testing.F) {
	f.Add("*.example,!db.example", "db.example")
	f.Add("|1|AAAA|", "[cp1]:2222")
	f.Fuzz(func(t *testing.T, patterns, name string) {
		if matchesHost(patterns+",!*", name) && !strings.Contains(name, "/") {
			t.Errorf("%q matches %q in spite of a negation", patterns, name)
		}
	})
}

func summary(h *hop) string {
	text := h.get("user") + "@" + h.address()
	if h.via != nil {
		return text + " via " + summary(h.via)
	}
	if command := h.get("proxycommand"); command != "" {
		return text + " by " + h.expand(command)
	}
	return text
}

func routeTo(t *testing.T, options Options, destination string) *hop {
	t.Helper()
	h, err := NewPool(options).route(Target{Destination: destination})
	must(t, err)
	return h
}

func needSSH(t *testing.T) {
	if _, err := exec.LookPath("ssh"); err != nil {
		t.Skip("needs ssh")
	}
}

func TestCorpus(t *testing.T) {
	needSSH(t)
	const corpus = "../../shared/corpus/ssh/"
	if _, err := os.Stat(corpus); err != nil {
		t.Skip("needs the corpus")
	}
	me := localUser().Username
	for _, c := range []struct{ file, destination, want string }{
		{"debian-system-include", "cp1", me + "@cp1:22"},
		{"include-lima", "ann@cp1:2200", "ann@cp1:2200"},
		{"kubespray-bastion-proxycommand", "10.9.195.10", me + "@10.9.195.10:22 by ssh -F /dev/null -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -W 10.9.195.10:22 -p 22 admin@203.0.113.10 -i /Users/user/.ssh/k8s.pem"},
		{"lima-ssh.config", "lima-edge-vm", "lima@127.0.0.1:49925"},
		{"match-final-proxyjump", "finally", me + "@finally.example.org:1001 via " + me + "@jump.example.org:1003"},
		{"match-final-proxyjump", "default-port", me + "@default-port.example.org:1002 via " + me + "@jump.example.org:1003"},
		{"proxyjump-wildcard", "10.0.0.5", "ubuntu@10.0.0.5:22 via ubuntu@198.51.100.10:22"},
		{"vagrant-libvirt", "xitee", "vagrant@192.168.121.16:22"},
		{"vagrant-virtualbox-multi", "worker1", "vagrant@127.0.0.1:2202"},
		{"wildcards-proxycommand-macos", "20.20.20.1", `user@20.20.20.1:24 by >&1; h="20.20.20.1"; exec ssh -q $(ssh-bastion -ip $h) nc 20.20.20.1 24`},
	} {
		equal(t, summary(routeTo(t, Options{Config: corpus + c.file}, c.destination)), c.want)
	}
	h := routeTo(t, Options{Config: corpus + "wildcards-proxycommand-macos"}, "10.1.1.1")
	equal(t, h.files("identityfile"), []string{"/Users/" + me + "/.ssh/example.net/user/id_rsa", "/Users/" + me + "/.ssh/10.1.1.1/user/id_rsa"})
}

func TestRoutes(t *testing.T) {
	needSSH(t)
	config := filepath.Join(t.TempDir(), "ssh config")
	must(t, os.WriteFile(config, []byte(`
UserKnownHostsFile "/a b/known hosts" /c
Host gate
	User keeper
Host chained
	ProxyJump ann@[2001:db8::1]:23,gate
Host ping
	ProxyJump pong
Host pong
	ProxyJump ping
`), 0o600))
	options := Options{Config: config, User: "ops"}
	equal(t, routeTo(t, options, "cp1").knownHosts, []string{"/a b/known hosts", "/c"})
	equal(t, summary(routeTo(t, options, "chained")), "ops@chained:22 via keeper@gate:22 via ann@[2001:db8::1]:23")
	if _, err := NewPool(options).route(Target{Destination: "ping"}); err == nil || !strings.Contains(err.Error(), "circle") {
		t.Errorf("a loop gives %v", err)
	}
	options.Jump = &Target{Destination: "gate"}
	equal(t, summary(routeTo(t, options, "bob@chained")), "bob@chained:22 via keeper@gate:22")
	options.Jump = &Target{Destination: "plain"}
	equal(t, summary(routeTo(t, options, "cp1")), "ops@cp1:22 via ops@plain:22")
}

func TestWithoutSSHProgram(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	equal(t, summary(routeTo(t, Options{User: "ops"}, "CP1:2222")), "ops@cp1:2222")
}
