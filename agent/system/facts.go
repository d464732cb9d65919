// Package system looks after a host's operating system: what it is, its kernel
// modules, sysctl keys and swap, and the user's files and services.
package system

import (
	"fmt"
	"io/fs"
	"net/netip"
	"time"
)

// Facts is what a host's system is like.
type Facts struct {
	OS          OS     `json:"os"`
	Arch        string `json:"arch"` // dpkg's name for it
	Hostname    string `json:"hostname"`
	MachineID   string `json:"machineID,omitempty"`
	ProductUUID string `json:"productUUID,omitempty"`
	BootID      string `json:"bootID,omitempty"`
	// Namespace is that of its network, which tells apart containers that share a kernel and so a boot.
	Namespace string `json:"namespace,omitempty"`

	// Addresses are the global ones, less those of container and pod networks.
	Addresses []netip.Prefix `json:"addresses,omitempty"`
	// DefaultRoute has the source address of each family's default route, IPv4 first.
	DefaultRoute []netip.Addr `json:"defaultRoute,omitempty"`
	// Links has the interface of each of Addresses.
	Links map[netip.Addr]string `json:"links,omitempty"`
	// Advertised has the interfaces on which the kernel itself has taken a route or an address from an IPv6 router.
	Advertised []string `json:"advertised,omitempty"`
	// Unhooked says that the host has ifupdown's folder of hooks, and kedge's is not in it.
	Unhooked bool `json:"unhooked,omitempty"`

	// RebootRequired is the system's own wish. RebootDue says that kedge has ordered one, which has not happened.
	RebootRequired bool `json:"rebootRequired,omitempty"`
	RebootDue      bool `json:"rebootDue,omitempty"`

	Systemd  bool `json:"systemd"`
	CgroupV2 bool `json:"cgroupV2"`
	// ClockOffset is the least by which the host's clock is sure to be ahead of ours, or behind if negative.
	ClockOffset time.Duration `json:"clockOffset,omitempty"`
	FreeBytes   int64         `json:"freeBytes"` // on /var/lib
	CPUs        int           `json:"cpus"`
	MemoryBytes int64         `json:"memoryBytes"`

	// Modules has the user's modules and every one that kedge may want.
	Modules     map[string]ModuleState `json:"modules,omitempty"`
	ModulesFile string                 `json:"modulesFile,omitempty"`
	// Sysctl has live values, by path under /proc/sys.
	Sysctl     map[string]string `json:"sysctl,omitempty"`
	SysctlFile string            `json:"sysctlFile,omitempty"`
	Swap       Swap              `json:"swap,omitzero"`

	// Files has those of os.files that exist.
	Files map[string]File `json:"files,omitempty"`
	// Owned has the files that kedge wrote, whether or not they are still wanted.
	Owned map[string]Owned `json:"owned,omitempty"`
	// Services says of each of os.services whether it runs and will do so after a boot.
	Services map[string]bool `json:"services,omitempty"`
	KeptFile string          `json:"keptFile,omitempty"`
}

// Machine is equal for two hosts that are one, and empty if that cannot be told. No ID is enough alone: clones share
// their machine ID, containers their boot, and machines that were restored from one snapshot both.
func (f Facts) Machine() string {
	if f.Namespace == "" {
		return ""
	}
	return fmt.Sprintln(f.Namespace, f.BootID, f.MachineID, f.Addresses)
}

// OS is a system as its os-release file names it.
type OS struct {
	ID      string `json:"id"`      // ubuntu
	Version string `json:"version"` // 24.04
	Name    string `json:"name"`    // Ubuntu 24.04.1 LTS
}

// ModuleState is how a kernel stands to a module.
type ModuleState string

// The states of a module.
const (
	ModulePresent  ModuleState = "present"  // loaded or built in, and modprobe knows it
	ModuleLoadable ModuleState = "loadable" // modprobe would load it
	ModuleMissing  ModuleState = "missing"  // not there, and cannot be loaded
	ModuleFixed    ModuleState = "fixed"    // there, on a host with no module files
	ModuleUnknown  ModuleState = "unknown"  // no sign either way, on a host with no module files
)

// Swap is the swap that is on, and what would turn it on at the next boot.
type Swap struct {
	Active []string `json:"active,omitempty"`
	Fstab  []string `json:"fstab,omitempty"`
	Units  []string `json:"units,omitempty"`
}

// File is one of os.files as it is on the host.
type File struct {
	Digest string      `json:"digest"`
	Mode   fs.FileMode `json:"mode"`
	// Text is nil unless the file is text that anyone may read, now and as it is wanted.
	Text *string `json:"text,omitempty"`
}

// Owned is what it takes to give up a file that kedge wrote.
type Owned struct {
	// Original is nil if kedge created the file.
	Original *Original `json:"original,omitempty"`
	Restart  []string  `json:"restart,omitempty"`
}

// Original describes a file that kedge replaced.
type Original struct {
	Mode fs.FileMode `json:"mode"`
	UID  int         `json:"uid"`
	GID  int         `json:"gid"`
}
