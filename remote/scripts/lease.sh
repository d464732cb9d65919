# The run lock.
# Arguments: take, renew, release or show; the holder's ID; hundredths of a second; the holder.
# Prints the holder that is in the way, if any. The record outlasts its lease, so
# that an earlier holder can tell that there has been another.
set -eu
verb=$1 record=/run/kedge/lease

# Sets $born to when a process started, which tells it from a later one with its PID.
birth() {
	born=never
	{ read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 0
	set -- ${stat##*) }
	[ "$1" = Z ] || born=${20}
}

if [ "$verb" != show ]; then
	umask 077
	[ -d /run/kedge ] || mkdir -p /run/kedge
	exec 9>"$record.lock"
	flock 9
fi

read -r uptime _ </proc/uptime
now=$((${uptime%.*} * 100 + 1${uptime#*.} - 100))

id='' live=false
if [ -s "$record" ]; then
	read -r id expiry pid pid_born holder <"$record"
	birth "$pid"
	if [ "$now" -lt "$expiry" ] && [ "$born" = "$pid_born" ]; then live=true; fi
fi

if [ "$verb" = show ] || [ "$id" != "$2" ]; then
	case $verb:$live:$id in
	release:* | show:false:*) exit 0 ;;
	*:true:* | renew:false:?*) echo "$holder"; exit 0 ;;
	esac
fi

# The parent is the holder's shell, which ends when its connection is closed.
birth "$PPID"
echo "$2 $((now + $3)) $PPID $born $4" >"$record.new"
mv "$record.new" "$record"
