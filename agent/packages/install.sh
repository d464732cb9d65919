# Install or hold packages, with no question asked and no service restarted on the side.
# Usage: add FOLDER|- PACKAGE... | replace FOLDER | revert FOLDER | crictl FOLDER | hold - PACKAGE...
#        download - PACKAGE | runtime FOLDER PACKAGE
# FOLDER holds a release's packages. `replace` and `runtime` keep there what `revert` needs.
# A PACKAGE written NAME=X.Y.Z is installed at that release, and held.
set -eu
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 APT_LISTCHANGES_FRONTEND=none
verb=$1 folder=${2:--}
shift $(($# < 2 ? $# : 2))
versioned='kubeadm kubelet kubectl'
# Installing past a hold drops it, even when the install fails. The user's own holds are put back with kedge's.
holds=$(dpkg-query -W -f '${db:Status-Want} ${Package}\n' cri-tools kubernetes-cni containerd containerd.io 2>/dev/null | sed -n 's/^hold //p')

# Of apt's commands only `install` can wait for a lock by itself.
patiently() {
	deadline=$(($(date +%s) + 600)) shown=
	until said=$("$@" 2>&1 </dev/null); do
		[ "$said" = "$shown" ] || printf '%s\n' "$said"
		shown=$said
		case $said in
		*'Could not get lock'* | *'locked by another process'*) ;;
		*) return 1 ;;
		esac
		if [ "$(date +%s)" -ge "$deadline" ]; then
			printf '%s\n' "$said" | sed -n '/Could not get lock\|locked by another/s/^/Still locked: /p'
			trap - EXIT
			exit 1
		fi
		sleep 1
	done
	printf '%s\n' "$said"
}

# A dead source of somebody else's need not stop the install: apt uses no list that it could not verify.
update() { patiently apt-get -q -o Acquire::Languages=none update || true; }

is_installed() { [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]; }

# Turns NAME=X.Y.Z into the newest package of that release. X.Y.1 must not match X.Y.10.
exact() {
	offered=$(apt-cache madison "${1%=*}" | awk -F ' *[|] *' '$3 ~ /Packages$/ { print $2 }')
	for version in $offered; do
		case ${version#*:} in "${1#*=}" | "${1#*=}"[-~+]*)
			echo "${1%=*}=$version"
			return
			;;
		esac
	done
	offered=$(printf '%s\n' "$offered" | sed 's/^[0-9]*://; s/[-~+].*//' | uniq | head -n 8 | xargs)
	echo "Not offered: the host's apt sources have no ${1%=*} ${1#*=}. They have: ${offered:-none}" >&2
	return 1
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
	present=$(for package in $holds "$@"; do ! is_installed "$package" || echo "$package"; done)
	# shellcheck disable=SC2086
	[ -z "$present" ] || patiently apt-mark hold $present
}

# Copies the installed packages' files, so that going back needs no repository.
# Configuration files are left out: dpkg must go on knowing which ones the user changed.
keep() {
	[ ! -d "$folder/previous" ] || return 0
	rm -rf "$folder/keeping"
	mkdir -p "$folder/keeping"
	for package; do
		is_installed "$package" || continue
		tree=$folder/keeping/$package
		mkdir -p "$tree/DEBIAN"
		dpkg-query -W -f 'Package: ${Package}\nVersion: ${Version}\nArchitecture: ${Architecture}\nMaintainer: ${Maintainer}\nDepends: ${Depends}\nProvides: ${Provides}\nConflicts: ${Conflicts}\nReplaces: ${Replaces}\nDescription: ${binary:Summary}\n' \
			"$package" | grep -v ': $' >"$tree/DEBIAN/control"
		dpkg-query -L "$package" | grep '^/' | grep -v '^/etc/' | while read -r file; do
			[ ! -f "$file" ] || cp -p --reflink=auto --parents "$file" "$tree"
		done
	done
	find "$folder/keeping" -type f -exec sync {} +
	mv "$folder/keeping" "$folder/previous"
}

case $verb in
add)
	update
	# What is there is not named, since apt would upgrade it, past a hold too.
	wanted=
	for package; do
		case $package in
		*=*) wanted="$wanted $(exact "$package")" holds="$holds ${package%=*}" ;;
		*) is_installed "$package" || wanted="$wanted $package" ;;
		esac
	done
	set --
	if [ "$folder" != - ]; then
		set -- "$folder"/*.deb
		holds="$holds $versioned"
	fi
	trap hold EXIT
	# shellcheck disable=SC2086
	install $wanted "$@"
	;;
replace)
	# shellcheck disable=SC2086
	keep $versioned
	trap 'hold $versioned' EXIT
	install "$folder"/*.deb
	;;
download)
	update
	package=$(exact "$1")
	install --download-only "$package"
	;;
runtime)
	wanted=$(exact "$1")
	keep "${1%=*}"
	holds="$holds ${1%=*}"
	trap hold EXIT
	install "$wanted"
	;;
revert)
	[ -n "$(ls "$folder/previous" 2>/dev/null)" ] || exit 0
	for tree in "$folder"/previous/*/; do
		dpkg-deb -Znone --build "$tree" "${tree%/}.deb"
		holds="$holds $(basename "$tree")"
	done
	trap hold EXIT
	install "$folder"/previous/*.deb
	;;
crictl) install "$folder"/cri-tools_*.deb ;;
hold) hold "$@" ;;
esac
