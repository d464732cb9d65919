package runbook

import (
	"context"
	"fmt"
)

// Upgrade takes a cluster that Create made to a version at most one minor ahead.
func (c Cluster) Upgrade(ctx context.Context, version string) error {
	return c.follow(ctx, version, (*operator).upgrade)
}

func (o *operator) upgrade(ctx context.Context) {
	for _, host := range o.hosts() {
		node := o.Lab.Host(host).Name()
		o.addRepository(ctx, host)
		o.install(ctx, host, "kubeadm")
		if host == o.first() {
			o.on(ctx, host, "kubeadm upgrade apply -y "+skipPreflight+" v"+o.version)
		} else {
			// The previous node's kubelet may only now be restarting its API server; an operator tries again.
			o.on(ctx, host, fmt.Sprintf("%[1]s || %[1]s || %[1]s", "kubeadm upgrade node "+skipPreflight))
		}
		o.on(ctx, o.first(), "until "+kubectl+"get --raw /readyz >/dev/null 2>&1; do sleep 1; done")
		o.kubectl(ctx, "drain "+node+" --ignore-daemonsets --delete-emptydir-data")
		o.install(ctx, host, "kubelet", "kubectl")
		o.on(ctx, host, "systemctl daemon-reload; systemctl restart kubelet")
		o.kubectlUntilDone(ctx, "wait node/"+node+" --timeout=5m --for=jsonpath={.status.nodeInfo.kubeletVersion}=v"+o.version)
		o.awaitReady(ctx, "node/"+node)
		o.kubectlUntilDone(ctx, "uncordon "+node)
	}
}
