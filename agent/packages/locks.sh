# Name the process that holds one of apt's locks, unless it is kedge's own.
lslocks --noheadings --raw --notruncate --output PID,PATH | while read -r pid file; do
	case $file in
	/var/lib/dpkg/lock-frontend | /var/lib/dpkg/lock | /var/lib/apt/lists/lock | /var/cache/apt/archives/lock) ;;
	*) continue ;;
	esac
	! grep -qs '/kedge-[^/]*\.service$' "/proc/$pid/cgroup" || continue
	name=$(cat "/proc/$pid/comm" 2>/dev/null) || continue
	printf '%s, which %s (process %s) holds\n' "$file" "$name" "$pid"
done | sort | head -n 1
