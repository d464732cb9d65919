package artifact

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"kedge/lab/internal/machine"
)

const (
	// Gateway is the lab's own address, where hosts find every service.
	Gateway = "10.77.0.1"
	// WebAddress serves the apt repositories.
	WebAddress = Gateway + ":8080"
	// RegistryAddress serves the images.
	RegistryAddress = Gateway + ":5000"
	// BalancerAddress leads to the API servers.
	BalancerAddress = Gateway + ":6443"
	// User logs in to hosts, and has passwordless sudo.
	User = "ops"

	installedPackages = "systemd systemd-sysv dbus openssh-server sudo ca-certificates curl iproute2 procps kmod"
	mirroredPackages  = "containerd iptables conntrack ethtool socat jq needrestart keepalived"

	// These units would act on the shared kernel, or wake up in the middle of a test.
	maskedUnits = `systemd-udevd.service systemd-binfmt.service systemd-modules-load.service systemd-pstore.service
		proc-sys-fs-binfmt_misc.automount sys-kernel-debug.mount sys-kernel-tracing.mount sys-kernel-config.mount
		getty.target console-getty.service apt-daily.timer apt-daily-upgrade.timer fstrim.timer e2scrub_all.timer e2scrub_reap.service`
)

// hostRoot returns the disk of a fresh host and the Debian mirror that goes with it.
// They are one artifact because the mirror's packages must fit the versions on the disk.
func (s Store) hostRoot(ctx context.Context, suite, sshKey string) (root, mirror string, err error) {
	files, key, err := s.hostFiles(ctx, sshKey)
	if err != nil {
		return "", "", err
	}
	inputs := []any{files, installedPackages, mirroredPackages, maskedUnits}
	dir, err := s.ensure(ctx, "host-"+suite, inputs, func(dir string) error {
		if err := rootAndMirror(ctx, dir, suite, installedPackages, files, key); err != nil {
			return err
		}
		return maskUnits(filepath.Join(dir, "root"), maskedUnits)
	})
	return filepath.Join(dir, "root"), filepath.Join(dir, "mirror"), err
}

// hostFiles are those that make a Debian tree the lab's, and key is the one that they trust.
func (s Store) hostFiles(ctx context.Context, sshKey string) (files map[string]string, key signingKey, err error) {
	if key, err = s.signingKey(ctx, "debian"); err != nil {
		return nil, key, err
	}
	authorized, err := os.ReadFile(sshKey + ".pub")
	return map[string]string{
		"etc/apt/sources.list":                   "deb http://" + WebAddress + "/debian/ /\n",
		"etc/apt/trusted.gpg.d/lab-debian.asc":   key.public,
		"etc/resolv.conf":                        "nameserver " + Gateway + "\n",
		"etc/sudoers.d/" + User:                  User + " ALL=(ALL) NOPASSWD: ALL\n",
		"home/" + User + "/.ssh/authorized_keys": string(authorized),
	}, key, err
}

// rootAndMirror makes those two folders in dir.
func rootAndMirror(ctx context.Context, dir, suite, packages string, files map[string]string, key signingKey) error {
	root := filepath.Join(dir, "root")
	err := bootstrap(ctx, suite, root, "--variant=apt", "--include="+packages,
		`--customize-hook=chroot "$1" useradd --create-home --shell /bin/bash --password '*' `+User,
		`--customize-hook=chroot "$1" apt-get install --yes --download-only --no-install-recommends `+mirroredPackages,
		`--customize-hook=mkdir "$1/../mirror" && cp "$1"/var/cache/apt/archives/*.deb "$1/../mirror"`)
	if err != nil {
		return err
	}
	if err := customizeRoot(ctx, root, files); err != nil {
		return err
	}
	return indexRepository(ctx, filepath.Join(dir, "mirror"), key)
}

func customizeRoot(ctx context.Context, root string, files map[string]string) error {
	// resolv.conf and hostname are copies of the machine's, and may be links that lead out of the tree.
	if err := removeMatches(root, "etc/apt/sources.list.d/*", "etc/ssh/ssh_host_*", "etc/resolv.conf", "etc/hostname", "etc/machine-id"); err != nil {
		return err
	}
	if err := machine.WriteFiles(root, files); err != nil {
		return err
	}
	return machine.Run(ctx, "chroot", root, "chown", "-R", User+":", "/home/"+User)
}

func maskUnits(root, units string) error {
	masks := map[string]string{}
	for _, unit := range strings.Fields(units) {
		masks["etc/systemd/system/"+unit] = os.DevNull
	}
	return machine.WriteSymlinks(root, masks)
}
