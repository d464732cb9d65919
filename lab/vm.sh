# The first process in the namespaces of virtual machines. It keeps hypervisors from the machine's
# own state, starts the services, and runs the rest of its arguments. All else ends when it does.
set -e
scratch=$1 gateway=$2 server=$3 resolver=$4
shift 4

mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
# With no cgroups in sight, libvirt leaves QEMU in the caller's.
umount --recursive --lazy /sys
mount -t sysfs sysfs /sys
mount --bind /sys/devices/virtual/net /sys/devices/virtual/net
mount -o remount,bind,ro /sys
mount -t tmpfs tmpfs /run

# A /dev without kvm, so that every machine runs under software emulation.
mkdir /run/dev
mount -t tmpfs -o mode=755 tmpfs /run/dev
mkdir /run/dev/net /run/dev/pts
mkdir -m 1777 /run/dev/shm
for device in null zero full random urandom tty net/tun; do cp -a "/dev/$device" "/run/dev/$device"; done
cp -P /dev/fd /dev/stdin /dev/stdout /dev/stderr /run/dev
mount -t devpts -o newinstance,ptmxmode=666 devpts /run/dev/pts
ln -s pts/ptmx /run/dev/ptmx
mount --move /run/dev /dev

for folder in /etc/libvirt /var/lib/libvirt /var/log/libvirt /var/cache/libvirt; do
	mkdir -p "$folder" "$scratch$folder"
	mount --bind "$scratch$folder" "$folder"
done
mount --bind "$scratch/resolv.conf" /etc/resolv.conf
# Debian's libvirtd looks its default user up before it reads that it is to use root.
for file in passwd group; do
	{ cat /etc/$file; sed -n 's/^root:/libvirt-qemu:/p' /etc/$file; } >"$scratch/$file"
	mount --bind "$scratch/$file" /etc/$file
done

ip link set lo up
ip address add "$gateway/32" dev lo
"$server" "$scratch/site" :8080 :5000 >"$scratch/web.log" 2>&1 &
"$resolver" -conf "$scratch/Corefile" >"$scratch/resolver.log" 2>&1 &
libvirtd --daemon
virsh --quiet net-define "$scratch/network.xml"
virsh --quiet net-start vagrant-libvirt
"$@"
