# List what an earlier cluster has left: the paths that exist, and the interfaces of pod networks.
for path in /etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist /etc/cni/net.d/*.json /var/lib/cni/networks/* /run/flannel/subnet.env \
	/var/lib/etcd/member /etc/kubernetes/manifests/etcd.yaml /etc/kubernetes/manifests/kube-controller-manager.yaml /etc/kubernetes/manifests/kube-scheduler.yaml; do
	case $path in
	*podman* | *nerdctl* | /var/lib/cni/networks/bridge) ;; # not a cluster's
	*) [ -e "$path" ] && printf '%s\n' "$path" ;;
	esac
done
for link in cni0 flannel.1 flannel-v6.1 vxlan.calico vxlan-v6.calico cilium_host cilium_vxlan weave antrea-gw0 kube-bridge kube-ipvs0; do
	[ -e "/sys/class/net/$link" ] && echo "$link"
done
true
