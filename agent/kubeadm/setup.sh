# Run kubeadm init or join, and clear the marker that says it is unfinished.
# Usage: MARKER SECRETS ARGUMENT... The folder SECRETS goes whatever the outcome.
set -eu
marker=$1 secrets=$2
shift 2
trap 'rm -rf "$secrets"' EXIT
# What an earlier attempt left would be taken for a kubelet that has joined.
rm -f /etc/kubernetes/kubelet.conf /etc/kubernetes/bootstrap-kubelet.conf
systemctl enable --quiet --no-reload kubelet
kubeadm "$@"
rm -f "$marker"
