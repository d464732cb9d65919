package playbooks

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"kedge/agent/containerd"
	"kedge/agent/kubeadm"
	"kedge/agent/kubelet"
	"kedge/agent/packages"
	"kedge/agent/reset"
	"kedge/cluster/addons"
	"kedge/cluster/backup"
	"kedge/cluster/certs"
	"kedge/cluster/controlplane"
	"kedge/cluster/nodes"
	"kedge/cluster/restore"
	"kedge/cluster/settings"
	"kedge/plan"
	"kedge/remote/kube"
	"kedge/spec"
)

// Recovery is what a restore observes in place of the API, which may be gone or may hang.
type Recovery struct {
	// Archive is nil until there is one to read.
	Archive *backup.Archive `json:",omitempty"`
	// Survivor is the control plane that --from-member names, if any.
	Survivor string `json:",omitempty"`
	// Records and Identities are by host.
	Records    map[string]*restore.Record `json:",omitempty"`
	Identities map[string]string          `json:",omitempty"`
	// Etcd is what the members that run say of themselves, and Roster has the name of each that they know of, by address.
	Etcd   []kube.Member     `json:",omitempty"`
	Roster map[string]string `json:",omitempty"`
}

// restoration is one restore being planned.
type restoration struct {
	*comparison
	Recovery
	record  restore.Record
	resumed bool
	// changed are the hosts that the restore does more to than wait for.
	changed []*node
}

// Restore plans the way back to an archive. No member starts until all have stopped and been replaced,
// so there is never an old and a new cluster at once.
func Restore(want spec.Cluster, have Facts, opts Options) Result {
	r := &restoration{comparison: glance(want, have, opts), Recovery: *have.Recovery}
	if !r.checkReach() || !r.checkArchive() {
		return r.result()
	}
	r.imagine()
	r.findRecord()
	r.changed = where(r.scope(), r.changes)
	r.checkRestore()
	if want.VirtualIP.IsValid() {
		r.checkVirtualIPWorks()
	}
	if slices.ContainsFunc(r.servers, func(n *node) bool { return len(n.addresses) == 0 }) { // which has been refused
		return r.result()
	}
	return r.result([]plan.Stage{
		r.each("Prepare hosts", 0, r.due(r.changed, restore.Opened), r.prepare),
		r.each("Begin the restore", 0, r.due(r.changed, restore.Opened), func(n *node) []plan.Step { return []plan.Step{restore.Open(r.recordOf(n))} }),
		r.each("Stop every control plane", 0, r.due(r.servers, restore.Stopped), func(*node) []plan.Step { return []plan.Step{restore.Stop(r.record)} }),
		r.each("Replace data, files and packages", 0, r.due(r.changed, restore.Replaced), r.replace),
		r.each("Start every control plane", 0, r.due(r.servers, restore.Started), func(*node) []plan.Step { return []plan.Step{restore.Start(r.record)} }),
		r.each("Wait for control planes", 0, r.servers, r.serve),
		forCluster("Record the nodes", r.reconcile()),
		r.each("Bring back nodes", apiWindow, r.scope(), r.bringBack),
	}, approveServing(r.comparison), r.pin(), r.close())
}

// imagine sets the comparison to the cluster that is to be, as far as preparing a blank host needs it.
func (r *restoration) imagine() {
	r.from, r.exists = r.Archive.Kubernetes, false // no control plane joins another
	r.servers = where(r.nodes, (*node).IsControlPlane)
	if r.final = r.Archive.Configuration; len(r.final.Cluster) == 0 {
		r.final = settings.New(r.want, r.Archive.Endpoint)
	}
	r.stored = r.final
	r.pods, r.services = r.final.Ranges()
	r.proxyMode = r.final.ProxyMode()
	if len(r.pods) > 0 && (r.Archive.Flannel || r.want.Network.Plugin == addons.FlannelName) {
		r.network = []addons.Addon{addons.Flannel(r.pods, r.final.Kubeadm().ControlPlaneEndpoint)}
	}
	// With no Nodes to ask, each host chooses as a new one does, and prefers the address that it has had.
	blank := comparison{pods: r.pods, services: r.services}
	for _, n := range r.nodes {
		candidates := []netip.Addr{r.Archive.Servers[n.name].Address, n.Kubeadm.Endpoint.Addr(), n.Reached}
		preferred := append(slices.DeleteFunc(candidates, func(a netip.Addr) bool { return !n.has(a) }), n.Reached)[0]
		blank.nodes = append(blank.nodes, &node{Node: n.Node, observed: Host{System: n.System, Reached: preferred}})
	}
	blank.assignAddresses()
	for i, n := range r.nodes {
		n.addresses = blank.nodes[i].addresses
	}
}

// findRecord takes up the open restore if it is of this archive onto these control planes. Any other is begun anew.
func (r *restoration) findRecord() {
	open := r.Records[r.first().name]
	r.resumed = open != nil && r.restoreOpen() && open.Digest == r.Archive.Digest && len(open.Members) == len(r.servers) &&
		!slices.ContainsFunc(r.servers, func(n *node) bool { return r.Records[n.name] == nil || !r.Records[n.name].Began.Equal(open.Began) })
	if r.resumed {
		r.record = *open
		r.note("The restore that began at %s was interrupted, and goes on from there.", open.Began.UTC().Format(time.DateTime+" MST"))
		return
	}
	r.record = restore.Record{Archive: r.Archive.Name, Digest: r.Archive.Digest, Began: r.have.Now, Bump: restore.Bump(r.have.Now.Sub(r.Archive.Taken))}
	standIn := slices.Min(slices.Collect(maps.Keys(r.Archive.Servers)))
	for _, n := range r.servers {
		member := restore.Member{Name: n.name, Addresses: n.addresses, Model: standIn}
		if _, archived := r.Archive.Servers[n.name]; archived {
			member.Model = n.name
		}
		r.record.Members = append(r.record.Members, member)
	}
}

// recordOf is the host's own record of this restore, with no Phase if it has none yet.
func (r *restoration) recordOf(n *node) restore.Record {
	if own := r.Records[n.name]; r.resumed && own != nil && own.Began.Equal(r.record.Began) {
		return *own
	}
	record := r.record
	record.Phase, record.Rejoins = 0, isWorker(n) && (!n.Joined() || r.isStranger(n))
	return record
}

func (r *restoration) due(hosts []*node, phase restore.Phase) []*node {
	return where(hosts, func(n *node) bool { return r.recordOf(n).Phase < phase })
}

func (r *restoration) memberOf(n *node) restore.Member {
	return r.record.Members[slices.IndexFunc(r.record.Members, func(m restore.Member) bool { return m.Name == n.name })]
}

// archived finds the host among the archive's nodes of its role.
func (r *restoration) archived(n *node) (backup.Node, bool) {
	for _, archived := range r.Archive.Nodes {
		if (archived.Name == n.name || archived.Absent && archived.Name == n.SSH) && archived.ControlPlane == n.IsControlPlane() {
			return archived, true
		}
	}
	return backup.Node{}, false
}

// isStranger reports that the restored cluster would not know a node: it has joined since the backup,
// or its credentials are of a later CA, expired or half changed.
func (r *restoration) isStranger(n *node) bool {
	_, known := r.archived(n)
	ends := n.Certificates.Leaves[certs.KubeletClient].NotAfter
	lockedOut := isWorker(n) && !ends.IsZero() && ends.Before(r.have.Now)
	return n.Kubelet.Joined && (!known || n.Kubeadm.CA.Key != r.Archive.CA || lockedOut || pendingPass(n) > 0 || n.Markers[reset.Marker])
}

// changes is false for a worker that carries on as it is.
func (r *restoration) changes(n *node) bool {
	record := r.recordOf(n)
	if n.IsControlPlane() || record.Rejoins || record.Phase > 0 || n.Markers[restore.Marker] {
		return true
	}
	had, archived := r.Archive.Kubelets[n.name]
	reconfigured := archived && (had.DropIn != n.Kubelet.DropIn || !reflect.DeepEqual(had.Config, n.Kubelet.Config))
	return reconfigured || n.open || r.want.Kubernetes.Less(n.installed)
}

// prepare does all that can fail for want of a package, an image or room, while the old cluster still runs.
func (r *restoration) prepare(n *node) (steps []plan.Step) {
	version := r.want.Kubernetes
	if release := r.release(version); !n.Joined() {
		steps = r.install(n)
	} else if !n.Packages.Has(version) {
		r.require(version)
		pull := kubeadm.Pull{Program: r.kubeadm(release.Kubeadm(), version, r.final)}
		steps = slices.Concat(packages.Fetch(release, n.Packages), packages.Crictl(release, n.Packages), []plan.Step{{ID: "pull", Reason: "pull the images", Do: pull}})
	}
	if isWorker(n) {
		if r.getsOwnFiles(n) {
			steps = append(steps, restore.StageWorker(r.Archive, n.name))
		}
		return steps
	}
	if n.Keepalived.Runs { // it must hear of a control plane that is new
		steps = append(steps, r.keepalivedSteps("virtual-ip", n, true)...)
	}
	member := r.memberOf(n)
	images := r.Archive.Servers[member.Model].Images
	tool, _ := restore.Tool(images[kubeadm.Etcd])
	pull := plan.Step{ID: "restore/pull", Reason: "pull the archive's images", Do: append(containerd.Pull(slices.Sorted(maps.Values(images))), tool)}
	return slices.Concat(steps, []plan.Step{pull}, restore.StageServer(r.Archive, r.record, member))
}

func (r *restoration) getsOwnFiles(worker *node) bool {
	archived, _ := r.archived(worker)
	return !r.recordOf(worker).Rejoins && !archived.Absent
}

// replace happens while no API server runs, so no kubelet is ever ahead of one.
func (r *restoration) replace(n *node) []plan.Step {
	record, version := r.recordOf(n), r.want.Kubernetes
	step := plan.Step{ID: "restore/replace", Reason: "put back the kubelet's files, and restart it", Impact: plan.Restart}
	// What a later run had begun is undone with the rest.
	var abandoned plan.Remove
	for _, marker := range []string{
		kubelet.TurnMarker, containerd.TurnMarker, nodes.HooksMarker, applyMarker, createMarker, kubeadm.InitMarker, kubeadm.JoinMarker,
		certs.PodsMarker, certs.KubeletMarker, certs.ExpiredMarker, reset.Marker,
		certs.Trust.Marker(), certs.Sign.Marker(), certs.Drop.Marker(),
	} {
		abandoned = append(abandoned, plan.MarkerPath(marker))
	}
	do := plan.Sequence{controlplane.CloseOperation(), abandoned}
	forget := plan.Sequence{}
	if r.isStranger(n) || record.Rejoins && n.Kubeadm.CA.Key != "" {
		forget, step.Diff, step.Impact = plan.Sequence{restore.Forget()}, "- its pods and credentials, which the restored cluster does not know\n", plan.Destroy
	}
	switch {
	case n.IsControlPlane():
		dataDir := r.Archive.Servers[r.memberOf(n).Model].DataDir
		step.Reason, step.Impact = "put the archive's etcd data, certificates and configuration in place", plan.Destroy
		step.Diff += "- etcd's data, kept as " + record.KeptData(dataDir) + "\n- the files, kept in " + record.KeptFiles() + "\n"
		do = append(do, forget, kubelet.Enable(), restore.Replace{Record: record, DataDir: dataDir, Clear: append(backup.NodeFiles(), kubeadm.PKIDir)})
	case record.Rejoins:
		// The marker has the join delete the restored Node of that name.
		if do = append(do, plan.Mark(kubeadm.JoinMarker), forget); len(forget) == 0 {
			step.Impact = plan.None
		}
		step.Reason = "make the host ready to join anew"
	case r.getsOwnFiles(n):
		do = append(do, restore.Replace{Record: record, Clear: backup.NodeFiles()})
	}
	// A blank host has had its packages from prepare.
	if n.fetches = n.fetches || !n.Packages.Has(version); !n.Packages.Has(version) && (n.Joined() || record.Phase > 0) {
		step.Diff += "+ kubeadm, kubelet and kubectl " + version.String() + "\n"
		do = append(do, packages.Watched{Action: kubelet.Restart{Meanwhile: r.release(version).Replace()}})
	} else if isWorker(n) && !record.Rejoins {
		do = append(do, kubelet.Restart{})
	}
	if n.IsControlPlane() && r.Archive.Expires.Before(r.have.Now.Add(24*time.Hour)) && r.Archive.Signs {
		step.Diff += "+ renewed certificates, as the archive's have less than a day left\n"
		do = append(do, kubeadm.Renew{Program: r.kubeadm(kubeadm.Installed, version, r.final), Which: "all"})
	}
	step.Do = append(do, record.At(restore.Replaced))
	return []plan.Step{step}
}

func (r *restoration) serve(n *node) []plan.Step {
	return []plan.Step{{
		ID: "restore/serving", Reason: "wait for the control plane to serve",
		Gate: plan.All{controlplane.Serving{Name: n.name, Members: names(r.servers)}, controlplane.LeasesReleased{Hostname: n.System.Hostname}},
	}}
}

func (r *restoration) reconcile() plan.Step {
	reconcile := nodes.Reconcile{ControlPlanes: names(r.servers), Record: nodes.Record{Nodes: map[string]nodes.Identity{}, By: r.opts.Who}}
	for _, n := range r.scope() {
		reconcile.Record.Nodes[n.name] = n.machine()
	}
	step := plan.Step{ID: "restore/nodes", Reason: "record the hosts, and delete the Node of each control plane that is gone", Do: reconcile}
	for _, former := range r.formerServers() {
		if !slices.Contains(reconcile.ControlPlanes, former.name) {
			step.Diff += "- Node " + former.name + "\n"
		}
	}
	return step
}

// bringBack has a node join, or take up its restored Node, and proves that it has.
func (r *restoration) bringBack(n *node) (steps []plan.Step) {
	heard := nodes.Heard{Name: n.name, Since: r.record.Began.Add(n.System.ClockOffset), MachineID: n.System.MachineID}
	archived, known := r.archived(n)
	switch {
	case r.recordOf(n).Rejoins:
		steps = append([]plan.Step{{
			ID: "join", Reason: "join the cluster", Do: nodes.Join{Node: r.registration(n), From: r.first().name},
		}}, nodes.Label(n.name, n.Node, nodes.Node{})...)
	case n.IsControlPlane() && (!known || archived.Absent):
		steps = append([]plan.Step{{
			ID: "restore/mark", Reason: "mark the Node as a control plane",
			Do: plan.Sequence{plan.Await{Gate: heard}, nodes.MarkControlPlane(r.registration(n))},
		}}, nodes.Label(n.name, n.Node, nodes.Node{})...)
	}
	// Only kedge's own network is known to make a node Ready.
	reporting := nodes.Reporting{Name: n.name, Ready: len(r.network) > 0}
	if r.changes(n) {
		reporting.Version = r.want.Kubernetes
	}
	return append(steps, plan.Step{ID: "restore/node", Reason: "wait for the node to report to the restored cluster", Gate: plan.All{heard, reporting}})
}

// pin leaves apt at the archive's version on the hosts that were changed, and on those that an undone upgrade had only downloaded to.
func (r *restoration) pin() []plan.Stage {
	for _, n := range r.nodes {
		fetched := n.inScope && len(n.Packages.Fetched) > 0 && n.Packages.Has(r.want.Kubernetes)
		if n.installed = (spec.Version{}); fetched || slices.Contains(r.changed, n) {
			n.installed = r.want.Kubernetes
		}
	}
	return settle(r.comparison)
}

// close ends with the control planes, whose markers are what keeps the restore open.
func (r *restoration) close() []plan.Stage {
	closing := func(*node) []plan.Step { return []plan.Step{restore.Close()} }
	return []plan.Stage{r.each("End the restore on workers", 0, where(r.changed, isWorker), closing), r.each("End the restore", 0, r.servers, closing)}
}
