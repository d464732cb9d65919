package lab

import (
	_ "embed"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

//go:embed boot.sh
var bootScript string

// hostCapabilities leaves out SYS_BOOT, SYS_MODULE, SYS_TIME and SYS_RAWIO, which would act on the machine itself.
const hostCapabilities = `AUDIT_WRITE CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID IPC_LOCK IPC_OWNER KILL LEASE MKNOD
	NET_ADMIN NET_BIND_SERVICE NET_BROADCAST NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_ADMIN SYS_CHROOT SYS_NICE SYS_PTRACE`

// containerSpec describes a host to runc. Hosts share the machine's kernel, so they get no block device,
// no kernel log and, through bootScript, no kernel setting outside their own network.
func containerSpec(host string) specs.Spec {
	var capabilities []string
	for _, name := range strings.Fields(hostCapabilities) {
		capabilities = append(capabilities, "CAP_"+name)
	}
	mount := func(destination, kind string, options ...string) specs.Mount {
		return specs.Mount{Destination: destination, Type: kind, Source: kind, Options: options}
	}
	return specs.Spec{
		Version:  "1.0.2",
		Hostname: host,
		Root:     &specs.Root{Path: rootFolder},
		Process: &specs.Process{
			Args:         []string{"/bin/sh", "-c", bootScript},
			Env:          []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "container=oci"},
			Cwd:          "/",
			Capabilities: &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities},
		},
		Mounts: []specs.Mount{
			mount("/proc", "proc"),
			mount("/dev", "tmpfs", "mode=755"),
			mount("/dev/pts", "devpts", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"),
			mount("/dev/shm", "tmpfs", "mode=1777"),
			mount("/dev/mqueue", "mqueue"),
			mount("/sys", "sysfs", "ro"),
			mount("/sys/fs/cgroup", "cgroup", "rw"), // runc mounts whichever version the machine has
			mount("/run", "tmpfs", "mode=755"),
		},
		Linux: &specs.Linux{
			CgroupsPath: "kedge-lab-" + host, // relative, so that the caller's limits hold
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.PIDNamespace},
				{Type: specs.IPCNamespace},
				{Type: specs.UTSNamespace},
				{Type: specs.MountNamespace},
				{Type: specs.CgroupNamespace},
				{Type: specs.NetworkNamespace, Path: namespacePath(hostNamespace(host))},
			},
			// kube-proxy is privileged, and fails to start unless its parent cgroup allows every device.
			Resources:   &specs.LinuxResources{Devices: []specs.LinuxDeviceCgroup{{Allow: true, Access: "rwm"}}},
			MaskedPaths: []string{"/proc/kcore", "/proc/kmsg", "/proc/sysrq-trigger"},
		},
	}
}
