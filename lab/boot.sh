# A host's first process. It takes away what would reach the shared kernel, then becomes systemd.
set -e

# Only the network's settings are the host's own.
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
# A new namespace inherits the machine's value; a fresh server has it off.
echo 0 >/proc/sys/net/ipv4/ip_forward

stand_in() {
	file=/run/lab/$1
	mkdir -p "${file%/*}"
	echo "$2" >"$file"
	mount --bind "$file" "/proc/$1"
}
# The kubelet insists on these values.
stand_in sys/vm/overcommit_memory 1
stand_in sys/vm/panic_on_oom 0
stand_in sys/kernel/panic 10
stand_in sys/kernel/panic_on_oops 1
stand_in sys/kernel/keys/root_maxkeys 1000000
stand_in sys/kernel/keys/root_maxbytes 25000000
# The machine's swap would stop the kubelet, and is not the host's to turn off.
if [ -e /proc/swaps ]; then stand_in swaps "$(head -n 1 /proc/swaps)"; fi

ln -s /dev/null /dev/kmsg
mount --make-rshared /
exec /sbin/init
