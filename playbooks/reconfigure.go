package playbooks

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"kedge/agent/kubeadm"
	"kedge/agent/kubelet"
	"kedge/cluster/certs"
	"kedge/cluster/controlplane"
	"kedge/cluster/dns"
	"kedge/cluster/settings"
	"kedge/pki"
	"kedge/plan"
)

// beforeStoring is the work that follows from a change of the stored settings, and that no restart would do.
// It comes first, so that a run that is killed finds the change still to be made, and does it again.
func (r roll) beforeStoring(documents settings.Documents, change settings.Change) []plan.Stage {
	if !r.hop.last {
		return nil
	}
	return slices.Concat(r.tryAhead(documents, change), r.certificateNames(), r.moveEndpoint(), r.moveAddonImages(documents))
}

// images has where each of kubeadm's images comes from, as far as the settings decide that.
func images(documents settings.Documents) (pods, proxy, dns string) {
	cluster := documents.Kubeadm()
	proxy = cmp.Or(cluster.ImageRepository, "registry.k8s.io")
	pods = proxy
	if etcd := cluster.Etcd.Local; etcd != nil {
		pods += " " + etcd.ImageRepository + " " + etcd.ImageTag
	}
	return strings.TrimSpace(pods), proxy, cmp.Or(cluster.DNS.ImageRepository, proxy) + " " + cluster.DNS.ImageTag
}

// tryAhead does for a change of settings what prepare does for a new version.
func (r roll) tryAhead(documents settings.Documents, change settings.Change) []plan.Stage {
	if r.hop.moves {
		return nil
	}
	pods, _, coreDNS := images(r.stored)
	newPods, _, newDNS := images(documents)
	return []plan.Stage{r.each("Try the settings", 0, where(r.scope(), (*node).Joined), func(n *node) (steps []plan.Step) {
		program := r.kubeadm(r.program(n).Path, r.hop.to, documents)
		if (pods != newPods || coreDNS != newDNS) && !r.hop.taking[n] {
			steps = append(steps, plan.Step{ID: r.hop.id("pull"), Reason: "pull the images", Do: kubeadm.Pull{Program: program, ControlPlane: n.IsControlPlane()}})
		}
		if n == r.lead() && change.ControlPlane && r.outdate(n) {
			steps = append(steps, r.validate(n, r.hop, program))
		}
		return steps
	})}
}

// moveAddonImages is for a hop in which kubeadm does not write its addons.
func (r roll) moveAddonImages(documents settings.Documents) []plan.Stage {
	_, proxy, coreDNS := images(r.stored)
	_, newProxy, newDNS := images(documents)
	set := settings.SetImages{
		Program: r.kubeadm(r.program(r.lead()).Path, r.hop.to, documents),
		Proxy:   proxy != newProxy && r.api.Settings.ProxyRuns,
		DNS:     coreDNS != newDNS && r.api.DNS.Runs && !documents.Kubeadm().DNS.Disabled,
	}
	if proxy != newProxy {
		r.note("Each node takes its sandbox image from %s at its next drain, in an upgrade to another minor.", newProxy)
	}
	if r.hop.moves || !set.Proxy && !set.DNS {
		return nil
	}
	gate := plan.All{r.proxyRolled()}
	if r.api.DNS.Ready {
		gate = append(gate, dns.Rolled{})
	}
	return []plan.Stage{on(r.lead(), "Change kubeadm's addons", plan.Step{
		ID: r.hop.id("images"), Reason: "give kube-proxy and CoreDNS their images", Impact: plan.Restart, Do: set, Gate: gate,
	})}
}

// checkAddonSettings refuses settings for an addon of kubeadm's that would never read them.
func (c *comparison) checkAddonSettings() {
	stored, final, runs := c.stored.Kubeadm(), c.final.Kubeadm(), c.api.Settings.ProxyRuns
	switch {
	case !runs && c.stored.Proxy == nil && len(c.want.Kubeadm.KubeProxy) > 0 && (!c.creating || final.Proxy.Disabled):
		c.refuse("cannot-change", "kubeadm.kubeProxy", "Take it out of the file, or install kube-proxy with `kubeadm init phase addon kube-proxy`.",
			"the cluster has no kube-proxy, and the file has settings for one")
	case stored.Proxy.Disabled != final.Proxy.Disabled && final.Proxy.Disabled == runs:
		remedy := "Install it first with `kubeadm init phase addon kube-proxy`, or leave proxy.disabled: true in the file."
		if runs {
			remedy = "Start what replaces it, and delete the DaemonSet kube-system/kube-proxy. The file can then say so."
		}
		c.refuse("cannot-change", "kubeadm.cluster.proxy.disabled", remedy,
			"the cluster has %v and the file asks for %v, but kedge neither installs nor removes kube-proxy", stored.Proxy.Disabled, final.Proxy.Disabled)
	}
	if stored.DNS.Disabled && !final.DNS.Disabled && !c.api.DNS.Runs {
		c.refuse("cannot-change", "kubeadm.cluster.dns.disabled", "Install it first with `kubeadm init phase addon coredns`, or leave dns.disabled: true in the file.",
			"the cluster has true and the file asks for false, but kedge does not add CoreDNS to a running cluster")
	}
}

// checkNewProxy is checkAddonSettings for a cluster that is yet to be made.
func (c *comparison) checkNewProxy() {
	if c.final.Kubeadm().Proxy.Disabled && len(c.want.Kubeadm.KubeProxy) > 0 {
		c.refuse("no-kube-proxy", "kubeadm.kubeProxy", "Take one of the two out of the file.",
			"the file has settings for kube-proxy, and kubeadm.cluster.proxy.disabled leaves it out")
	}
}

// checkFixedFlags refuses, as flags, what cannot change under its own key.
func (c *comparison) checkFixedFlags() {
	fixed := map[string][]string{
		kubeadm.APIServer:         {"service-cluster-ip-range", "advertise-address", "etcd-prefix"},
		kubeadm.ControllerManager: {"service-cluster-ip-range", "cluster-cidr"},
		kubeadm.Etcd:              {"data-dir", "name"},
	}
	stored, final := components(c.stored), components(c.final)
	for _, component := range kubeadm.Components() {
		for _, name := range fixed[component] {
			running, wanted := c.first().Kubeadm.Pods[component].Flag(name), argument(final[component], name)
			if wanted != argument(stored[component], name) && wanted != running {
				c.refuse("cannot-change", section(component)+".extraArgs", "Put the cluster's value back in the file, or create a new cluster and move the workloads.",
					"%s runs with --%s=%s and the file asks for %s, which kedge cannot change on a running cluster", component, name, running, cmp.Or(wanted, "the default"))
			}
		}
	}
}

// askedNames has the names that some settings put in each certificate, by its path.
func askedNames(documents settings.Documents) map[string][]string {
	cluster := documents.Kubeadm()
	asked := map[string][]string{certs.APIServer: cluster.APIServer.CertSANs}
	if endpoint := documents.Endpoint(); endpoint != "" {
		asked[certs.APIServer] = append(asked[certs.APIServer], hostOf(endpoint))
	}
	if etcd := cluster.Etcd.Local; etcd != nil {
		asked[certs.EtcdServer], asked[certs.EtcdPeer] = etcd.ServerCertSANs, etcd.PeerCertSANs
	}
	for _, names := range asked {
		for i, name := range names {
			names[i] = pki.Spell(name)
		}
	}
	return asked
}

// certifies reports whether a certificate with these names is valid for another, if need be by a wildcard.
func certifies(names []string, name string) bool {
	_, parent, _ := strings.Cut(name, ".")
	return slices.Contains(names, pki.Spell(name)) || slices.Contains(names, "*."+pki.Spell(parent))
}

// needsName reports whether kubeadm puts a name in a node's certificate unasked.
func (c *comparison) needsName(n *node, certificate, name string) bool {
	address, _ := netip.ParseAddr(name)
	if name == n.name || address == n.endpoint().Addr() {
		return true
	}
	if certificate != certs.APIServer {
		return name == "localhost" || address.IsLoopback()
	}
	return name == "kubernetes" || strings.HasPrefix(name, "kubernetes.default") || len(c.services) > 0 && address == c.services[0].Addr().Next()
}

// certificateNames adds the names that a certificate lacks, and drops only those that have left the cluster file.
func (c *comparison) certificateNames() []plan.Stage {
	wanted, former := askedNames(c.final), askedNames(c.api.Settings.Applied)
	former[certs.APIServer] = append(former[certs.APIServer], c.formerVirtualIP()...)
	return []plan.Stage{c.each("Reissue certificates", 1, c.servers, func(n *node) (steps []plan.Step) {
		for _, certificate := range n.Certificates.Paths(func(_ string, leaf certs.Leaf) bool { return len(leaf.Names) > 0 }) {
			leaf := n.Certificates.Leaves[certificate]
			rename, diff := certs.Rename{Path: certificate, Servers: names(c.serving())}, ""
			leaves := func(name string) bool {
				return slices.Contains(former[certificate], name) && !slices.Contains(wanted[certificate], name) && !c.needsName(n, certificate, name)
			}
			for _, name := range distinct(slices.Concat(wanted[certificate], former[certificate])) {
				switch {
				case slices.Contains(wanted[certificate], name) && !certifies(slices.DeleteFunc(slices.Clone(leaf.Names), leaves), name):
					rename.Add, diff = append(rename.Add, name), diff+"+ "+name+"\n"
				case leaves(name) && slices.Contains(leaf.Names, name):
					rename.Drop, diff = append(rename.Drop, name), diff+"- "+name+"\n"
				}
			}
			if len(rename.Drop) > 0 && !n.inScope {
				c.refuse("limit", "--limit", "Use --limit controlPlane.", "a name leaves the certificates of all control planes in one run")
			}
			if diff == "" || !n.inScope {
				continue
			}
			if !c.renewable(certificate, leaf) {
				c.refuse("external-ca", n.name, externalRemedy, "no control plane has the key to change the names in %s: %s", certificate, strings.Join(append(rename.Add, rename.Drop...), ", "))
			}
			file := strings.TrimPrefix(certificate, kubeadm.PKIDir+"/")
			steps = append(steps, plan.Step{ID: "names/" + file, Reason: "reissue " + file + " with the file's names", Diff: diff, Do: rename, Gate: certs.Served{}})
		}
		return steps
	})}
}

// moveEndpoint points all that kubeadm gave the old endpoint at the new one, once every node is seen to reach that.
// The old name stays in the certificates, so that kubeconfigs elsewhere go on working.
func (c *comparison) moveEndpoint() []plan.Stage {
	from, to := c.api.Settings.Stored.Endpoint(), c.final.Endpoint()
	if from == to {
		return nil
	}
	if left := where(c.nodes, func(n *node) bool { return !n.inScope && n.registered }); len(left) > 0 {
		c.refuse("limit", "endpoint", "Apply with no --limit, once every host answers.", "all nodes move to a new endpoint in one run, and this one leaves out %s", strings.Join(names(left), ", "))
	}
	for _, name := range slices.Sorted(maps.Keys(c.api.Nodes.Nodes)) {
		if !slices.Contains(names(c.nodes), name) {
			c.note("%s is not in the file, and its kubelet goes on using the old endpoint.", name)
		}
	}
	c.note("Kubeconfigs that were handed out still name the old endpoint. `kedge kubeconfig` prints one for %s.", to)

	joined := where(c.scope(), (*node).Joined)
	reach := c.each("Try the endpoint", apiWindow, joined, func(*node) []plan.Step {
		return []plan.Step{{ID: "endpoint/reach", Reason: "check that " + to + " leads to the cluster", Gate: controlplane.Reaches(to), Timeout: 30 * time.Second}}
	})
	point := c.each("Move to the endpoint", apiWindow, joined, func(n *node) []plan.Step {
		var do plan.Sequence
		use := kubelet.UseServer{Server: to}
		if n.IsControlPlane() {
			use.Kubeconfigs = []string{kubeadm.AdminConf, kubeadm.Dir + "/super-admin.conf"}
		}
		// A kubelet that uses the API server beside it, or a balancer of its host's, goes on doing so.
		server := cmp.Or(n.Kubelet.Server, from)
		viaServer := slices.ContainsFunc(c.servers, func(other *node) bool { return other.endpoint().String() == server })
		if server != to && server != n.endpoint().String() && (server == from || viaServer) {
			do, n.kubeletStale = append(do, plan.Mark(kubelet.ConfigMarker)), true
			use.Kubeconfigs = append(use.Kubeconfigs, kubeadm.KubeletConf)
		}
		if len(use.Kubeconfigs) == 0 {
			return nil
		}
		return []plan.Step{{ID: "endpoint/use", Reason: "name " + to + " in the host's kubeconfigs", Do: append(do, use)}}
	})
	publish := plan.Sequence{settings.Publish(to)}
	if lead := c.lead(); c.api.Settings.ProxyRuns {
		publish, lead.proxyStale = slices.Insert(publish, 0, plan.Action(plan.Mark(settings.ProxyMarker))), true
	}
	return []plan.Stage{reach, point, on(c.lead(), "Publish the endpoint", plan.Step{ID: "endpoint/publish", Reason: "name " + to + " in cluster-info and for kube-proxy", Do: publish})}
}

// checkLegacy holds a cluster that stays below the oldest managed minor to what changes nothing that runs.
func (c *comparison) checkLegacy(stages []plan.Stage) {
	if c.want.Kubernetes.Minor >= oldestMinor || len(c.hops) == 0 {
		return
	}
	changes := len(c.newcomers()) > 0
	for _, step := range plan.Of(nil, stages).Steps() {
		changes = changes || disrupts(step)
	}
	if changes {
		c.refuse("unsupported-version", "kubernetes", "Upgrade it first, or in the same apply, by asking for a release of 1.31.",
			"at %s kedge only adopts, heals and upgrades a cluster, and the file asks for more", c.want.Kubernetes.Series())
	}
}
