# Read a Kubernetes repository, and list or download its packages.
# Usage: URL KEYFILE list | URL KEYFILE fetch FOLDER PACKAGE...
# KEY holds the signing key in base64; without it the key comes from URL.
# apt gets a state of its own, so the host's sources, lists and locks play no part.
set -eu
url=$1 keyfile=$2 verb=$3
shift 3

state=$(mktemp -d /run/kedge-apt.XXXXXX)
trap 'rm -rf "$state"' EXIT
chmod 755 "$state" # apt verifies as its own user
mkdir -p "$state/lists/partial" "$state/none"
if [ -n "${KEY:-}" ]; then
	printf %s "$KEY" | base64 -d >"$state/$keyfile"
else
	/usr/lib/apt/apt-helper -q download-file "${url}Release.key" "$state/$keyfile" >&2
fi
printf 'deb [signed-by=%s] %s /\n' "$state/$keyfile" "$url" >"$state/sources.list"

private() {
	program=$1
	shift
	"$program" -q -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts="$state/none" \
		-o Dir::Etc::Preferences="$state/none/none" -o Dir::Etc::PreferencesParts="$state/none" \
		-o Dir::State::Lists="$state/lists" -o Dir::State::Status=/dev/null \
		-o Dir::Cache::PkgCache= -o Dir::Cache::SrcPkgCache= -o Acquire::Languages=none "$@"
}

# The host's own hooks expect its own lists.
printf '#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n' >"$state/apt.conf"
private apt-get -c "$state/apt.conf" --error-on=any update >&2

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
