# Start or join a unit, and wait for it.
# Arguments: the run's folder; the unit; the words that start its shell.
# It is safe to repeat at any point. The first line printed is one of:
#   ended STATUS  followed by the end of the output
#   killed        likewise: the unit ended without a status
#   again         another run was in the way, and has ended
#   rebooted      the run went with the host's last boot, or is going
set -eu
umask 077
run=$1 unit=$2
shift 2
current=${run%/*}/$unit # a link to the folder of the unit's latest run

is_running() {
	case $(systemctl show --property=ActiveState --value "$unit") in
	'' | inactive | failed) return 1 ;;
	esac
}

# Waits for the lock on a run's output, which outlasts a restart of systemd
# itself. The polling covers the instants before the unit takes it and after.
await() {
	while flock --shared "$1/output" true 2>/dev/null || :; is_running; do
		[ "$1" = "$current" ] || [ "$1/status" -ef "$current/status" ] || break
		sleep 0.05
	done
}

# Hard links keep the result for this run even when the other's folder is removed.
join() {
	[ ! -s "$current/status" ] &&
		[ "$(cat "$current/digest" 2>/dev/null)" = "$(cat "$run/digest")" ] &&
		ln -f "$current/output" "$current/status" "$run" 2>/dev/null &&
		rm "$run/command"
}

if [ ! -d "$run" ]; then
	echo rebooted
	exit
fi

exec 9>"$current.lock"
flock 9
if [ ! -e "$run/begun" ]; then
	if ! is_running; then
		ln -sfn "$run" "$current"
		: >"$run/begun"
		systemd-run --quiet --collect --unit="$unit" --description="$unit" \
			--property=IgnoreSIGPIPE=no -- "$@" "$run/main" 9>&-
	elif join; then
		: >"$run/begun"
	else
		# The caller starts this run by asking again: by now it may have been killed.
		exec 9>&-
		await "$current"
		echo again
		exit
	fi
fi
exec 9>&-

await "$run"
if read -r status <"$run/status"; then
	echo "ended $status"
elif [ "$(systemctl is-system-running)" = stopping ]; then
	echo rebooted
else
	echo killed
fi
tail -c 8388608 "$run/output"
