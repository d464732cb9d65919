package artifact

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"kedge/lab/internal/machine"
)

const (
	// cloud-init and rsync are for Lima. zram's generator gives the machine a swap that fstab does not show.
	vmPackages = "linux-image-cloud-amd64 udev grub-pc-bin cloud-init rsync systemd-zram-generator"
	vmMasked   = "apt-daily.timer apt-daily-upgrade.timer fstrim.timer e2scrub_all.timer e2scrub_reap.service networking.service"

	sectorSize = 512
	// The one partition leaves GRUB the first MiB.
	firstSector, sectors = 2048, 12 << 30 / sectorSize
)

// VM is one Debian image for virtual machines, in two wrappings.
type VM struct {
	Image string // qcow2, for a BIOS
	Box   string // for vagrant-libvirt
}

func vmFiles() map[string]string {
	return map[string]string{
		"boot/grub/grub.cfg":                    "linux /vmlinuz root=/dev/vda1 rw console=ttyS0 net.ifnames=0 mitigations=off quiet\ninitrd /initrd.img\nboot\n",
		"etc/fstab":                             "/dev/vda1 / ext4 defaults 0 0\n",
		"etc/hostname":                          "vm\n",
		"etc/hosts":                             "127.0.0.1 localhost\n",
		"etc/machine-id":                        "",
		"etc/systemd/network/50-dhcp.network":   "[Match]\nName=eth*\n[Network]\nDHCP=ipv4\n[DHCPv4]\nClientIdentifier=mac\n",
		"etc/systemd/system.conf.d/slow.conf":   "[Manager]\nDefaultTimeoutStartSec=20min\nDefaultDeviceTimeoutSec=20min\n",
		"etc/cloud/cloud.cfg.d/99-lab.cfg":      "datasource_list: [NoCloud]\nnetwork: {config: disabled}\napt: {preserve_sources_list: true}\nssh_genkeytypes: [ed25519]\n",
		"etc/ssh/sshd_config.d/50-patient.conf": "LoginGraceTime 10m\n",
	}
}

// boxVagrantfile makes the box one for software emulation, on a network that outlasts it.
const boxVagrantfile = `Vagrant.configure("2") do |config|
  config.ssh.username = %q
  config.ssh.private_key_path = %q
  config.ssh.insert_key = false
  config.vm.boot_timeout = 1800
  config.vm.provider "libvirt" do |libvirt|
    libvirt.driver = "qemu"
    libvirt.cpu_mode = "custom"
    libvirt.cpu_model = "qemu64"
    libvirt.management_network_keep = true
    libvirt.graphics_type = "none"
    libvirt.video_type = "none"
  end
end
`

// BuildVM returns the image, and has the set's site serve the Debian mirror that fits it.
func (s Store) BuildVM(ctx context.Context, suite string, set Set) (VM, error) {
	files, key, err := s.hostFiles(ctx, set.SSHKey)
	if err != nil {
		return VM{}, err
	}
	disk, err := s.ensure(ctx, "vm-"+suite, []any{files, vmFiles(), installedPackages, vmPackages, mirroredPackages, vmMasked}, func(dir string) error {
		root := filepath.Join(dir, "root")
		if err := rootAndMirror(ctx, dir, suite, installedPackages+" "+vmPackages, files, key); err != nil {
			return err
		}
		if err := errors.Join(machine.WriteFiles(root, vmFiles()), maskUnits(root, vmMasked), GenerateSSHKey(ctx, filepath.Join(root, "etc/ssh/ssh_host_ed25519_key"))); err != nil {
			return err
		}
		if err := machine.Run(ctx, "systemctl", "--root", root, "enable", "systemd-networkd"); err != nil {
			return err
		}
		return errors.Join(bootableDisk(ctx, root, filepath.Join(dir, "box.img")), machine.RemoveTree(ctx, root))
	})
	if err != nil {
		return VM{}, err
	}
	set.Site.addLink("debian", filepath.Join(disk, "mirror"))
	wrapping := map[string]string{
		"metadata.json": `{"provider": "libvirt", "format": "qcow2", "virtual_size": 13}`,
		"Vagrantfile":   fmt.Sprintf(boxVagrantfile, User, set.SSHKey),
	}
	box, err := s.ensure(ctx, "vm-box", []any{disk, wrapping}, func(dir string) error {
		if err := machine.WriteFiles(dir, wrapping); err != nil {
			return err
		}
		return machine.Run(ctx, "tar", "-cf", filepath.Join(dir, "lab.box"), "-C", dir, "metadata.json", "Vagrantfile", "-C", disk, "box.img")
	})
	return VM{Image: filepath.Join(disk, "box.img"), Box: filepath.Join(box, "lab.box")}, err
}

// bootableDisk needs no loop device and no mount: it writes GRUB and the partition table as plain bytes.
func bootableDisk(ctx context.Context, root, image string) error {
	err := machine.Run(ctx, "chroot", root, "grub-mkimage", "--format=i386-pc", "--prefix=(hd0,msdos1)/boot/grub", "--output=/boot/grub/core.img",
		"biosdisk", "part_msdos", "ext2", "normal", "linux", "boot")
	if err != nil {
		return err
	}
	first, err := os.ReadFile(filepath.Join(root, "usr/lib/grub/i386-pc/boot.img"))
	if err != nil {
		return err
	}
	core, err := os.ReadFile(filepath.Join(root, "boot/grub/core.img"))
	if err != nil {
		return err
	}
	const table, tableSize = 446, 64
	partition := binary.LittleEndian.AppendUint32([]byte{0x80, 0xfe, 0xff, 0xff, 0x83, 0xfe, 0xff, 0xff}, firstSector) // active, and Linux's
	clear(first[table : table+tableSize])
	copy(first[table:], binary.LittleEndian.AppendUint32(partition, sectors))

	raw := image + ".raw"
	if err := errors.Join(os.WriteFile(raw, slices.Concat(first, core), 0o644), os.Truncate(raw, (firstSector+sectors)*sectorSize)); err != nil {
		return err
	}
	if err := machine.Run(ctx, "mke2fs", "-q", "-F", "-t", "ext4", "-d", root, "-E", fmt.Sprint("offset=", firstSector*sectorSize), raw, fmt.Sprint(sectors*sectorSize>>10, "k")); err != nil {
		return err
	}
	return errors.Join(machine.Run(ctx, "qemu-img", "convert", "-c", "-O", "qcow2", "-o", "compression_type=zstd", raw, image), os.Remove(raw))
}
