# Read a Kubernetes repository, and list or download its packages.
# Usage: URL KEYFILE list | URL KEYFILE fetch FOLDER PACKAGE...
# KEY holds the signing key in base64; without it the key comes from URL. `list` prints it first.
# PROXY holds apt's configuration for the cluster's proxy, which the host may not have been given yet.
# apt gets a state of its own, so the host's sources, lists and locks play no part.
set -eu
url=$1 keyfile=$2 verb=$3
shift 3

state=$(mktemp -d /run/kedge-apt.XXXXXX)
trap 'rm -rf "$state"' EXIT
chmod 755 "$state" # apt verifies as its own user
mkdir -p "$state/lists/partial" "$state/none"

(
	umask 077
	exec >"$state/apt.conf"
	# The host's own hooks expect its own lists.
	printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success
	# Whatever the host lets other repositories get away with, this one is verified.
	printf '%s "false";\n' Acquire::AllowInsecureRepositories Acquire::AllowWeakRepositories APT::Get::AllowUnauthenticated
	printf 'Acquire::https::%s "true";\n' Verify-Peer Verify-Host
	[ ! -e /etc/apt/apt.conf.d/99kedge-proxy ] || printf '#clear Acquire::%s::Proxy;\n' http https
	printf %s "${PROXY:-}"
)
unset PROXY

if [ -n "${KEY:-}" ]; then
	printf %s "$KEY" | base64 -d >"$state/$keyfile"
else
	# apt follows no redirect from HTTPS to HTTP.
	/usr/lib/apt/apt-helper -q -c "$state/apt.conf" download-file "${url}Release.key" "$state/$keyfile" >&2
fi
printf 'deb [signed-by=%s] %s /\n' "$state/$keyfile" "$url" >"$state/sources.list"

private() {
	program=$1
	shift
	"$program" -q -c "$state/apt.conf" -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts="$state/none" \
		-o Dir::Etc::Preferences="$state/none/none" -o Dir::Etc::PreferencesParts="$state/none" \
		-o Dir::State::Lists="$state/lists" -o Dir::State::Status=/dev/null \
		-o Dir::Cache::PkgCache= -o Dir::Cache::SrcPkgCache= -o Acquire::Languages=none "$@"
}

[ "$verb" != list ] || printf 'Key: %s\n' "$(base64 -w 0 "$state/$keyfile")"
private apt-get --error-on=any update >&2

case $verb in
list)
	private apt-cache madison kubeadm kubelet kubectl
	;;
fetch)
	folder=$1
	shift
	rm -rf "$folder.partial"
	mkdir -p "$folder.partial"
	cd "$folder.partial"
	private apt-get download "$@"
	cp "$state/$keyfile" .
	# The new kubeadm renders and checks before anything is installed.
	dpkg-deb --fsys-tarfile kubeadm_*.deb | tar -x --transform 's|.*/||' --wildcards '*usr/bin/kubeadm'
	sync ./*
	rm -rf "$folder"
	mv "$folder.partial" "$folder"
	;;
esac
