# Install or hold packages, with no question asked and no service restarted on the side.
# Usage: add FOLDER|- PACKAGE... | replace FOLDER | revert FOLDER | crictl FOLDER | hold
# FOLDER holds a release's packages. `replace` keeps there what `revert` needs.
set -eu
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 APT_LISTCHANGES_FRONTEND=none
verb=$1 folder=${2:--}
versioned='kubeadm kubelet kubectl'

# Of apt's commands only `install` can wait for a lock by itself.
patiently() {
	deadline=$(($(date +%s) + 600)) shown=
	until said=$("$@" 2>&1 </dev/null); do
		[ "$said" = "$shown" ] || printf '%s\n' "$said"
		shown=$said
		case $said in
		*'Could not get lock'* | *'locked by another process'*) [ "$(date +%s)" -lt "$deadline" ] || return 1 ;;
		*) return 1 ;;
		esac
		sleep 1
	done
	printf '%s\n' "$said"
}

install() {
	# After a power loss apt does nothing until dpkg's journal is replayed.
	# A half-unpacked package makes that fail, and stops apt too, so dpkg itself unpacks it anew.
	[ -z "$(ls /var/lib/dpkg/updates)" ] || patiently dpkg --force-confdef --force-confold --configure -a || true
	for broken in $(dpkg-query -W -f '${db:Status-Eflag} ${Package}\n' | sed -n 's/^reinstreq //p'); do
		for file; do
			case ${file##*/} in "$broken".deb | "$broken"_*.deb) patiently dpkg --force-confdef --force-confold --unpack "$file" ;; esac
		done
	done
	patiently apt-get -q -y --no-install-recommends --no-remove --allow-change-held-packages --allow-downgrades \
		-o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold install "$@"
}

hold() {
	# shellcheck disable=SC2086
	patiently apt-mark hold $versioned
}

# Copies the installed packages' files, so that going back needs no repository.
# Configuration files are left out: dpkg must go on knowing which ones the user changed.
keep() {
	[ ! -d "$folder/previous" ] || return 0
	rm -rf "$folder/keeping"
	mkdir "$folder/keeping"
	for package in $versioned; do
		[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || continue
		tree=$folder/keeping/$package
		mkdir -p "$tree/DEBIAN"
		dpkg-query -W -f 'Package: ${Package}\nVersion: ${Version}\nArchitecture: ${Architecture}\nMaintainer: ${Maintainer}\nDepends: ${Depends}\nDescription: ${binary:Summary}\n' \
			"$package" | grep -v '^Depends: $' >"$tree/DEBIAN/control"
		dpkg-query -L "$package" | grep '^/' | grep -v '^/etc/' | while read -r file; do
			[ ! -f "$file" ] || cp -p --reflink=auto --parents "$file" "$tree"
		done
	done
	find "$folder/keeping" -type f -exec sync {} +
	mv "$folder/keeping" "$folder/previous"
}

case $verb in
add)
	shift 2
	[ $# -eq 0 ] || patiently apt-get -q -o Acquire::Languages=none update
	if [ "$folder" = - ]; then
		install "$@"
	else
		install "$@" "$folder"/*.deb
		hold
	fi
	;;
replace)
	keep
	trap hold EXIT # installing past a hold drops it, even when the install fails
	install "$folder"/*.deb
	;;
revert)
	[ -d "$folder/previous" ] || exit 0
	for tree in "$folder"/previous/*/; do dpkg-deb -Znone --build "$tree" "${tree%/}.deb"; done
	trap hold EXIT
	install "$folder"/previous/*.deb
	;;
crictl) install "$folder"/cri-tools_*.deb ;;
hold) hold ;;
esac
