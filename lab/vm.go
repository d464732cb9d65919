package lab

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"kedge/lab/internal/artifact"
	"kedge/lab/internal/machine"
)

// The variables that RunWithVMs gives its program.
const (
	VMImageVariable      = "KEDGE_VM_IMAGE"
	VMBoxVariable        = "KEDGE_VM_BOX"
	VMReleaseKeyVariable = "KEDGE_VM_RELEASE_KEY"
)

//go:embed vm.sh
var vmScript string

func vmSettings() map[string]string {
	return map[string]string{
		"Corefile":    strings.Replace(resolverConfig, "{", "{\n\tbind "+artifact.Gateway, 1), // dnsmasq wants the port too
		"resolv.conf": "nameserver " + artifact.Gateway + "\n",
		// An open network needs no firewall, and the namespace has no way out to translate for.
		"network.xml": `<network><name>vagrant-libvirt</name><forward mode="open"/><bridge name="virbr1" stp="off"/>
<ip address="192.168.121.1" netmask="255.255.255.0"><dhcp><range start="192.168.121.10" end="192.168.121.254"/></dhcp></ip></network>`,
		"etc/libvirt/libvirtd.conf": "auth_unix_ro = \"none\"\nauth_unix_rw = \"none\"\n",
		"etc/libvirt/qemu.conf":     "user = \"root\"\ngroup = \"root\"\nsecurity_driver = \"none\"\ncgroup_controllers = []\nnamespaces = []\nstdio_handler = \"file\"\n",
	}
}

// RunWithVMs runs a program in namespaces of its own, with libvirt, the repositories, the registry and no way out.
// Whatever it starts ends with it. It needs no lab, and disturbs none.
func RunWithVMs(ctx context.Context, config Config, program ...string) (err error) {
	set, err := config.build(ctx)
	if err != nil {
		return err
	}
	store, err := config.store()
	if err != nil {
		return err
	}
	vm, err := store.BuildVM(ctx, cmp.Or(config.Suite, DefaultSuite), set)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "kedge-vm")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, machine.RemoveTree(context.WithoutCancel(ctx), scratch)) }()
	if err := errors.Join(machine.WriteFiles(scratch, vmSettings()), set.Site.Write(filepath.Join(scratch, "site"))); err != nil {
		return err
	}
	command := exec.CommandContext(ctx, "unshare", append([]string{
		"--net", "--mount", "--pid", "--mount-proc", "--kill-child", "sh", "-c", vmScript, "kedge-vm", scratch, artifact.Gateway, set.Server, set.CoreDNS,
	}, program...)...)
	command.Env = append(command.Environ(), "VAGRANT_HOME="+filepath.Join(scratch, "vagrant"), "LIBVIRT_DEFAULT_URI=qemu:///system",
		VMImageVariable+"="+vm.Image, VMBoxVariable+"="+vm.Box, VMReleaseKeyVariable+"="+set.ReleaseKey)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	return command.Run()
}
