package network

import (
	"bufio"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"
)

func TestNameservers(t *testing.T) {
	got := Nameservers("# nameserver 192.0.2.9\nsearch a\n nameserver\t127.0.0.53 # stub\nnameserver fe80::1%eth0\r\nnameserver\nnameserver bad")
	if fmt.Sprint(got) != "[127.0.0.53 fe80::1%eth0]" {
		t.Error(got)
	}
}

func FuzzNameservers(f *testing.F) {
	f.Add("nameserver ::1\noptions ndots:1\n")
	f.Fuzz(func(t *testing.T, text string) {
		if servers := Nameservers(text); len(servers) > strings.Count(text, "nameserver") {
			t.Error(servers)
		}
	})
}

func TestScriptsTellOpenPortsFromClosedAndBusyOnes(t *testing.T) {
	if _, err := exec.LookPath("perl"); err != nil {
		t.Skip("needs perl")
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var addresses []string
	for i := range 2 {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		check(err)
		t.Cleanup(func() { _ = listener.Close() })
		if addresses = append(addresses, listener.Addr().String()); i == 1 {
			check(listener.Close())
		}
	}
	busy, free := addresses[0], addresses[1]
	script := func(source string) *exec.Cmd {
		return exec.CommandContext(t.Context(), "sh", "-c", source, "sh", busy, free)
	}
	dials := func(want string) {
		t.Helper()
		if out, err := script(dialScript).Output(); string(out) != want || err != nil {
			t.Errorf("got %q, %v; want %q", out, err, want)
		}
	}

	listener := script(listenScript)
	stdin, err := listener.StdinPipe()
	check(err)
	stdout, err := listener.StdoutPipe()
	check(err)
	check(listener.Start())
	if said, _ := bufio.NewReader(stdout).ReadString('\n'); said != busy+"\n" {
		t.Errorf("in use: %q", said)
	}
	dials("")
	check(stdin.Close())
	check(listener.Wait())
	dials(free + " connection refused\n")
}
