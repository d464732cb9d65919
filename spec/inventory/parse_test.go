package inventory

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const vagrantOutput = `==> vagrant: A new version of Vagrant is available!
Host cp1
  HostName 127.0.0.1
  User vagrant
  Port 2222
  StrictHostKeyChecking no
  IdentityFile "/home/ann/my vms/cp1/private_key"
  IdentityFile /home/ann/.vagrant.d/insecure_private_key

Host *
  User nobody

Host w1
  hostname=192.168.121.5
`

const limaOutput = `{"name":"cp1","hostname":"lima-cp1","status":"Running","sshAddress":"127.0.0.1","sshLocalPort":60022,"sshConfigFile":"/Users/ann/.lima/cp1/ssh.config","memory":4294967296}
{"name":"old","status":"Stopped","dir":"/Users/ann/.lima/old"}
`

func TestParseSSHConfig(t *testing.T) {
	want := []SSHHost{
		{
			Alias: "cp1", Address: "127.0.0.1", User: "vagrant", Port: 2222,
			Keys:    []string{"/home/ann/my vms/cp1/private_key", "/home/ann/.vagrant.d/insecure_private_key"},
			Options: map[string]string{"stricthostkeychecking": "no"},
		},
		{Alias: "w1", Address: "192.168.121.5", Options: map[string]string{}},
	}
	for _, text := range []string{vagrantOutput, "\ufeff" + strings.ReplaceAll(vagrantOutput, "\n", "\r\n")} {
		got, err := ParseSSHConfig("config", []byte(text))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Error(err, diff)
		}
	}
	if _, err := ParseSSHConfig("config", []byte("Host a\n Port 70000")); err == nil || !strings.Contains(err.Error(), "config:2: the port of a") {
		t.Errorf("got %v for a port out of range", err)
	}
}

func TestParseLimaList(t *testing.T) {
	want := []LimaInstance{
		{Name: "cp1", Hostname: "lima-cp1", Status: "Running", SSHAddress: "127.0.0.1", SSHLocalPort: 60022, SSHConfigFile: "/Users/ann/.lima/cp1/ssh.config"},
		{Name: "old", Hostname: "lima-old", Status: "Stopped", Dir: "/Users/ann/.lima/old"},
	}
	got, err := ParseLimaList("list", []byte(limaOutput))
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	if _, err := ParseLimaList("list", []byte(limaOutput+"{}")); err == nil || !strings.Contains(err.Error(), "list:3: this instance has no name") {
		t.Errorf("got %v for an object that is no instance", err)
	}
}
