# Have kubeadm render the static pods into a folder, changing nothing else.
# Usage: KUBEADM FOLDER, with kubeadm's configuration on standard input.
set -eu
kubeadm=$1 folder=$2
umask 077
work=$(mktemp -d /run/kedge-render.XXXXXX)
trap 'rm -rf "$work"' EXIT
cat >"$work/config"

# kubeadm copies *_proxy variables into the pods, so it gets none.
render() {
	mkdir "$work/$1"
	env -i PATH="$PATH" KUBEADM_INIT_DRYRUN_DIR="$work/$1" "$kubeadm" init phase "$1" "$2" --dry-run --config "$work/config"
}
render etcd local
render control-plane all

# Up to 1.31 kubeadm writes into a folder of its own below the one given.
rm -rf "$folder"
mkdir -p "$folder"
find "$work" -name '*.yaml' -exec cp -t "$folder" {} +
