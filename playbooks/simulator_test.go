package playbooks_test

import (
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"kedge/agent/containerd"
	"kedge/agent/kubeadm"
	"kedge/agent/kubelet"
	"kedge/agent/packages"
	"kedge/agent/system"
	"kedge/cluster/access"
	"kedge/cluster/addons"
	"kedge/cluster/controlplane"
	"kedge/cluster/nodes"
	"kedge/cluster/settings"
	"kedge/plan"
	"kedge/playbooks"
	"kedge/spec"
)

// The simulator gives each action the effect that it has on a real cluster, and fails the test where
// that breaks a rule. It knows nothing of how the planner thinks.

// history is what has happened to a world that its facts do not show.
type history struct {
	// done has events, such as "h11 pulled 1.32.3".
	done map[string]bool
	// staged is by host, and rendered is the configuration that its static pods were last made from.
	staged   map[string]controlplane.Stage
	rendered map[string]spec.Object
	// cleared is the control plane that last saw all the others healthy, if none has restarted since.
	cleared string
	notes   []string
	// ghosts are etcd members whose host was wiped, and dismissed are hosts that etcd no longer has.
	ghosts, dismissed map[string]bool
	// handedOver is the control plane that last gave up the virtual IP, if none has restarted since.
	handedOver string
}

func newHistory() history {
	return history{
		done: map[string]bool{}, staged: map[string]controlplane.Stage{}, rendered: map[string]spec.Object{},
		ghosts: map[string]bool{}, dismissed: map[string]bool{},
	}
}

func (h history) remember(event ...any) { h.done[fmt.Sprintln(event...)] = true }
func (h history) did(event ...any) bool { return h.done[fmt.Sprintln(event...)] }

// moment is a point at which a run can be killed: in a step, after its action, or else after all of it.
type moment struct {
	host, step string
	inside     bool
}

// run takes a plan's tasks side by side as far as its windows allow, and yields each moment once it has come.
func (w *world) run(p plan.Plan) iter.Seq[moment] {
	return func(yield func(moment) bool) {
		w.cleared, w.notes = "", p.Notes
		for _, stage := range p.Stages {
			beats := make([]int, len(stage.Tasks)) // two to a step
			for busy := 1; busy > 0; {
				busy = 0
				for i, task := range stage.Tasks {
					if beats[i] == 2*len(task.Steps) || stage.Window > 0 && busy == stage.Window {
						continue
					}
					now := beat{w, task.Host, task.Steps[beats[i]/2]}
					inside := beats[i]%2 == 0
					if inside {
						now.begin()
					} else {
						now.end()
					}
					now.checkWindows()
					if !yield(moment{task.Host, now.step.ID, inside}) {
						return
					}
					busy, beats[i] = busy+1, beats[i]+1
				}
			}
		}
	}
}

// finish runs a whole plan, and counts its moments.
func (w *world) finish(p plan.Plan) (moments int) {
	for range w.run(p) {
		moments++
	}
	return moments
}

// beat is one step on one host.
type beat struct {
	*world
	name string
	step plan.Step
}

func (b beat) require(holds bool, rule string, args ...any) {
	if !holds {
		b.Fatalf("%s on %q breaks the rule that %s", b.step.ID, b.name, fmt.Sprintf(rule, args...))
	}
}

func (b beat) here() *playbooks.Host { return b.host(b.name) }

func (b beat) begin() {
	if b.step.Marker != "" {
		b.here().Markers[b.step.Marker] = true
	}
	if !b.byID() && !b.forCertificates() {
		b.do(b.step.Do)
	}
}

func (b beat) end() {
	b.pass(b.step.Gate)
	b.do(b.step.Then)
	if b.step.Marker != "" {
		delete(b.here().Markers, b.step.Marker)
	}
	if b.step.Impact == plan.Restart {
		b.remember(b.node().Group, "passed", b.step.ID)
	}
}

func (b beat) node() spec.Node {
	for _, node := range b.want.Nodes() {
		if nameOf(numberOf(node.SSH)) == b.name {
			return node
		}
	}
	return spec.Node{}
}

// byID covers steps whose inner work is another package's to test.
func (b beat) byID() bool {
	model := running().Hosts[0]
	switch id := b.step.ID; {
	case strings.HasPrefix(id, "os/file/"):
		return false
	case strings.HasPrefix(id, "os/") && id != "os/kept":
		b.here().System.Sysctl, b.here().System.SysctlFile = model.System.Sysctl, model.System.SysctlFile
	case strings.HasPrefix(id, "containerd/"):
		b.here().Containerd = model.Containerd
	case id == "packages":
		b.requireFetched(fmt.Sprint(b.step.Do))
		b.here().Packages.Installed = maps.Clone(model.Packages.Installed)
		install(b.here(), b.want.Kubernetes)
		fallthrough
	case id == "os-packages":
		for _, name := range b.node().OS.Packages {
			b.here().Packages.Installed[name] = packages.Package{Version: "1"}
		}
	case id == "addon/flannel":
		b.api.Addons = running().API.Addons
	case id == "dns/spread":
	case path.Base(id) == "corefile" || path.Base(id) == "corefile-kept":
		b.api.DNS.Guarded = as[bool](b.step.Do)
	case id == "dns/budget":
		b.api.DNS.Budgeted = true
	case id == "access/repair", id == "access/prove":
		b.api.Binding = access.Bound
	default:
		return false
	}
	return true
}

func (b beat) pass(gate plan.Gate) {
	switch gate := gate.(type) {
	case plan.All:
		for _, each := range gate {
			b.pass(each)
		}
	case controlplane.OthersHealthy:
		b.require(slices.Equal(slices.Sorted(slices.Values(gate.Members)), b.servers()), "the gate asks all of %v, not %v", b.servers(), gate.Members)
		b.cleared = gate.Name
	case nodes.Silent:
		b.remember(string(gate), "is silent")
	case nodes.Reporting:
		b.require(gate.Version.IsZero() || gate.Version == b.api.Nodes.Nodes[gate.Name].Kubelet, "a gate can pass")
	}
}

func field[T any](action plan.Action, name string) T {
	return reflect.ValueOf(action).FieldByName(name).Interface().(T)
}

func as[T any](action plan.Action) T {
	return reflect.ValueOf(action).Convert(reflect.TypeFor[T]()).Interface().(T)
}

func (b beat) do(action plan.Action) {
	switch a := action.(type) {
	case nil, access.RefreshCopy, kubelet.DropFlags:
	case plan.Sequence:
		for _, each := range a {
			b.do(each)
		}
	case plan.Await:
		b.pass(a.Gate)
	case plan.Mark:
		b.here().Markers[string(a)] = true
	case plan.Unmark:
		delete(b.here().Markers, string(a))
	case plan.Run:
		if keep := kubelet.Keep().(plan.Run); slices.Equal(a[:min(len(a), len(keep))], keep) {
			b.here().Markers[kubelet.TurnMarker] = true
		}
	case plan.Write:
		for _, file := range a {
			b.write(file.Path, string(file.Data))
		}
	case plan.Remove:
		b.write(a[0], "")
	case kubeadm.Pull:
		b.requireProgram(a.Program)
		b.remember(b.name, "pulled", a.Version)
	case kubeadm.SetSandbox:
		b.requireProgram(a.Program)
	case controlplane.Validate:
		b.requireProgram(a.Program)
	case kubeadm.Renew:
		b.requireProgram(a.Program)
		b.remember(b.name, "renewed", a.Version)
		b.renewWithKubeadm()
	case controlplane.Operation:
		b.require(b.did("backed up for", a.To), "the backup comes before the record")
		b.here().Operation = &a
	case controlplane.Stage:
		b.requireProgram(a.Program)
		b.require(settings.Compare(settings.Documents{Cluster: a.Cluster}, settings.Documents{Cluster: b.api.Settings.Stored.Cluster}).Diff == "",
			"pods are rendered from what is stored")
		b.staged[b.name] = a
	case kubelet.UseLocalServer:
		b.remember(b.name, "uses its own server")
	case controlplane.Preflight:
		b.do(a.CheckCluster())
	case packages.Watched:
		b.do(a.Action)
	case containerd.Change:
		b.require(b.api.Nodes.Nodes[b.name].Drained || len(b.notes) > 0 && b.here().Markers[containerd.TurnMarker], "containerd changes inside a drain")
		b.here().Containerd.SystemdCgroup = !a.Cgroupfs
	case kubelet.Restart:
		if slices.Contains(a.Meanwhile, "runtime") {
			b.require(a.AllPods, "containerd changes version with no pod running")
			b.hold(a.Meanwhile[len(a.Meanwhile)-1])
			break
		}
		b.restart(a)
	case nodes.Hook:
		b.remember(b.name, "ran", a.Run, strings.Split(b.step.ID, "/")[0])
	case nodes.Drain:
		for _, hook := range b.node().Hooks.BeforeDrain {
			b.require(b.api.Nodes.Nodes[a.Name].Drained || b.did(b.name, "ran", hook.Run, path.Dir(b.step.ID)), "hooks run before a drain")
		}
		b.editNode(a.Name, func(n *nodes.Node) { n.Cordoned, n.Drained = true, true })
	case nodes.Uncordon:
		b.editNode(string(a), func(n *nodes.Node) { n.Cordoned, n.Drained = false, false })
	case nodes.Record:
		b.record(a.Nodes)
	case nodes.Init:
		b.api = copyOf(running().API)
		b.api.Nodes, b.api.Addons, b.api.DNS.Budgeted = nodes.Facts{Nodes: map[string]nodes.Node{}}, addons.Facts{}, false
		b.api.Settings.Applied = settings.Documents{}
		b.api.Settings.Stored = settings.Documents{Cluster: a.Configuration[0], Kubelet: a.Configuration[1], Proxy: a.Configuration[2]}
		b.register(a.Node)
	case nodes.Join:
		b.require(b.api.Settings.Stored.Version() == b.want.Kubernetes, "a node joins a cluster of its own version")
		b.register(a.Node)
	default:
		if !b.doLeaving(action) && !b.doAddon(action) && !b.virtualIP(action) && !b.reconfigure(action) {
			b.doPrivate(action)
		}
	}
}

// doPrivate has the actions whose types are not exported.
func (b beat) doPrivate(action plan.Action) {
	switch kind := fmt.Sprintf("%T", action); kind {
	case "settings.restartProxy":
	case "packages.apt":
		b.hold(as[[]string](action)[2])
	case "packages.fetch":
		b.here().Packages.Fetched = append(b.here().Packages.Fetched, field[packages.Release](action, "Release").Version.String())
	case "packages.settle":
		version := field[packages.Release](action, "Release").Version
		b.require(b.here().Packages.Has(version), "only what is installed is pinned")
		b.pin(b.here(), version)
	case "settings.store":
		documents, change, stored := field[settings.Documents](action, "Documents"), field[settings.Change](action, "Change"), &b.api.Settings.Stored
		b.require(documents.Version() == stored.Version(), "only kubeadm moves the stored version")
		b.requireRecordFor(spec.VersionOf(path.Dir(b.step.ID)))
		for _, name := range b.servers() {
			if change.ControlPlane && b.rendered[name] == nil {
				b.rendered[name] = stored.Cluster
			}
		}
		*stored = copyOf(documents)
	case "settings.record":
		b.api.Settings.Applied = copyOf(as[settings.Documents](action))
	case "backup.take":
		for _, name := range b.servers() {
			b.require(b.host(name).Operation == nil, "no backup is taken while a record is open")
		}
		b.remember("backed up for", path.Dir(b.step.ID))
	case "nodes.marks":
		b.editNode(b.name, func(n *nodes.Node) {
			n.Labels, n.Taints = field[map[string]string](action, "Labels"), field[[]spec.Taint](action, "Taints")
			n.Annotations = field[map[string]string](action, "Annotations")
			n.Owned = nodes.Owned{Labels: slices.Sorted(maps.Keys(n.Labels)), Annotations: slices.Sorted(maps.Keys(n.Annotations))}
			for _, taint := range n.Taints {
				n.Owned.Taints = append(n.Owned.Taints, taint.Key+":"+taint.Effect)
			}
		})
	case "kubeadm.run":
		b.kubeadm(as[[]string](action))
	default:
		b.Fatalf("%s: the simulator does not know a %s", b.step.ID, kind)
	}
}

func (b beat) write(file, text string) {
	switch host := b.here(); {
	case file == system.RebootDuePath:
		host.System.RebootDue = true
	case file == kubelet.DropIn:
		host.Kubelet.DropIn = text
	case path.Base(file) == "kept.v1":
		host.System.KeptFile = text
	case path.Base(file) == "operation.json":
		host.Operation = nil
	case path.Dir(file) == kubeadm.PatchDir:
		if host.Kubeadm.Patches == nil {
			host.Kubeadm.Patches = map[string]string{}
		}
		if host.Kubeadm.Patches[path.Base(file)] = text; text == "" {
			delete(host.Kubeadm.Patches, path.Base(file))
		}
	}
}

func (b beat) register(node kubeadm.Node) {
	host, version, model := b.here(), b.want.Kubernetes, running().Hosts[0].Kubeadm
	b.require(host.Packages.Has(version) && b.did(b.name, "pulled", version), "a host is prepared before it joins")
	host.Kubelet.Joined, host.Kubelet.Node, host.Kubeadm.CA = true, node.Name, model.CA
	delete(host.Markers, kubeadm.JoinMarker)
	b.writeKubeletConfig()
	if node.Endpoint.IsValid() {
		b.require(len(b.ghosts) == 0, "etcd takes no member while one is dead")
		delete(b.dismissed, b.name)
		host.Kubeadm.Admin, host.Kubeadm.Endpoint = model.Admin, node.Endpoint
		setServer(host, version)
		setPods(host, shippedEtcd(version), kubeadm.Etcd)
	}
	b.api.Nodes.Nodes[node.Name] = nodes.Node{Kubelet: version, Addresses: node.Addresses, Ready: true}
}

func (b beat) writeKubeletConfig() {
	config := copyOf(b.api.Settings.Stored.Kubelet)
	for name, patch := range b.here().Kubeadm.Patches {
		if strings.HasPrefix(name, kubeadm.KubeletTarget) {
			check(json.Unmarshal([]byte(patch), &config))
		}
	}
	b.here().Kubelet.Config = config
}

var releaseFolder = regexp.MustCompile(`/releases/(\d+\.\d+\.\d+)`)

// requireFetched returns the release whose folder a command names.
func (b beat) requireFetched(command string) spec.Version {
	match := releaseFolder.FindStringSubmatch(command)
	if match == nil {
		return b.here().Packages.Version("kubeadm")
	}
	b.require(slices.Contains(b.here().Packages.Fetched, match[1]), "%s is fetched before it is used", match[1])
	return spec.VersionOf(match[1])
}

func (b beat) requireProgram(program kubeadm.Program) {
	b.require(b.requireFetched(program.Path).Minor == program.Version.Minor, "kubeadm is of the minor that it acts for")
}

// requireRecordFor holds for any change towards a version that the cluster has not reached.
func (b beat) requireRecordFor(version spec.Version) {
	for _, name := range b.servers() {
		open := b.host(name).Operation
		b.require(!b.api.Settings.Stored.Version().Less(version) || open != nil && open.To == version, "the hop is backed up and recorded on %s first", name)
	}
}

func (b beat) kubeadm(args []string) {
	command, version := strings.Join(args, " "), b.requireFetched(args[0])
	swaps := !strings.Contains(command, "control-plane") && !strings.Contains(command, "--etcd-upgrade=false")
	switch {
	case args[2] == "plan" || args[3] == "phase":
		b.remember("checked", version)
		return
	case args[2] == "node" && swaps:
		b.require(b.api.Settings.Stored.Version() == version, "the version is stored before `upgrade node` renders it")
	case args[2] == "apply" && !swaps:
		for _, name := range b.servers() {
			b.require(b.host(name).Kubeadm.Pods[kubeadm.APIServer].Version == version, "kube-proxy moves after every API server")
		}
	}
	if swaps {
		b.swap(controlplane.Stage{Program: kubeadm.Program{Version: version, Cluster: copyOf(b.api.Settings.Stored.Cluster)}})
	}
	if args[2] == "apply" {
		b.storeVersion(version)
	}
	b.writeKubeletConfig()
	b.checkSkew()
}

func (b beat) hold(exact string) {
	name, version, _ := strings.Cut(exact, "=")
	b.here().Packages.Installed[name] = packages.Package{Version: version, Held: true}
}

func (b beat) restart(restart kubelet.Restart) {
	b.require(b.step.Impact == plan.Restart && b.step.Gate != nil, "a restart is shown and gated")
	b.require(b.step.Undo != nil || strings.Contains(b.step.Reason, "no way back"), "a restart can go back, or says that it cannot")
	b.require(b.here().Markers[kubelet.TurnMarker], "the last good files are kept first")
	if restart.Pods {
		staged, ok := b.staged[b.name]
		b.require(ok, "pods are staged before they restart")
		b.require(!b.api.Settings.Stored.ExternalEtcd() || slices.Contains(restart.Spared, kubeadm.Etcd), "an external etcd is left alone")
		b.swap(staged)
		b.readKeys()
		delete(b.staged, b.name)
	}
	if restart.Meanwhile != nil {
		version, node := b.requireFetched(restart.Meanwhile[len(restart.Meanwhile)-1]), b.api.Nodes.Nodes[b.name]
		excused := slices.ContainsFunc(b.notes, func(note string) bool { return strings.HasPrefix(note, b.name+" is not drained") })
		b.require(b.did(b.name, "pulled", version), "images are pulled beforehand")
		b.require(!version.Less(node.Kubelet), "a kubelet is never lowered")
		b.require(version.Minor == node.Kubelet.Minor || node.Drained || excused, "a kubelet changes minor inside a drain")
		install(b.here(), version)
		b.editNode(b.name, func(n *nodes.Node) { n.Kubelet = version })
	}
	if group := b.node().Group; !b.did(group, "passed", b.step.ID) {
		b.require(!b.did(group, "tried", b.step.ID) || b.did(b.name, "tried", b.step.ID), "one node of a group goes first")
		b.remember(group, "tried", b.step.ID)
		b.remember(b.name, "tried", b.step.ID)
	}
	b.checkSkew()
}

func (b beat) swap(staged controlplane.Stage) {
	b.require(b.cleared == b.name, "pods restart only once the other control planes are seen to be well")
	b.requireRecordFor(staged.Version)
	b.requireHandOver()
	b.cleared = ""
	host := b.here()
	had, etcd := host.Kubeadm.Pods[kubeadm.Etcd].Version, shippedEtcd(staged.Version)
	if local := (settings.Documents{Cluster: staged.Cluster}).Kubeadm().Etcd.Local; local != nil && local.ImageTag != "" {
		etcd = spec.VersionOf(local.ImageTag)
	}
	if b.api.Settings.Stored.ExternalEtcd() {
		b.require(!staged.EtcdOnly, "an external etcd is left alone")
		etcd = had
	}
	if staged.EtcdTag != "" {
		etcd = spec.VersionOf(staged.EtcdTag)
		b.require(!etcd.Less(had) || host.Markers[kubelet.TurnMarker] && etcd.Minor == had.Minor, "etcd is never lowered")
	}
	if etcd.Minor > had.Minor {
		floor := spec.VersionOf(map[int]string{6: "3.5.26", 7: "3.6.11"}[etcd.Minor])
		b.require(b.did("backed up for", staged.Version), "a backup precedes a new minor of etcd")
		b.require(staged.EtcdOnly, "etcd changes minor in a roll of its own")
		for _, name := range b.servers() {
			b.require(!b.host(name).Kubeadm.Pods[kubeadm.Etcd].Version.Less(floor), "every member is at %s before one moves to %s", floor, etcd)
		}
	}
	if had.Less(etcd) { // Stage keeps a newer one
		setPods(host, etcd, kubeadm.Etcd)
	}
	if staged.EtcdOnly {
		return
	}
	if server := host.Kubeadm.Pods[kubeadm.APIServer].Version; server != staged.Version {
		b.require(server.Less(staged.Version) && staged.Version.Minor <= server.Minor+1, "an API server moves up, by a minor at most")
		b.require(b.did(b.name, "renewed", staged.Version), "certificates are renewed before the swap")
		b.require(b.did("checked", staged.Version), "kubeadm's preflight runs before the swap")
	}
	setServer(host, staged.Version)
	b.rendered[b.name] = staged.Cluster
}

func (b beat) checkSkew() {
	servers := b.servers()
	for _, name := range servers {
		server := b.host(name).Kubeadm.Pods[kubeadm.APIServer].Version
		for _, other := range servers {
			b.require(b.host(other).Kubeadm.Pods[kubeadm.APIServer].Version.Minor <= server.Minor+1, "API servers are within a minor")
		}
		for other, node := range b.api.Nodes.Nodes {
			if other == name || !b.did(other, "uses its own server") {
				b.require(node.Kubelet.Minor <= server.Minor, "%s is not ahead of the API server on %s", other, name)
				b.require(node.Kubelet.Minor+3 >= server.Minor, "%s is within three minors of the API server on %s", other, name)
			}
		}
	}
}

func (b beat) checkWindows() {
	check := func(name string, hosts []spec.Host, window int) {
		for _, host := range hosts {
			if name := nameOf(numberOf(host.SSH)); b.host(name).Markers[kubelet.TurnMarker] || b.api != nil && b.api.Nodes.Nodes[name].Drained {
				window--
			}
		}
		b.require(window >= 0, "%s keeps its window", name)
	}
	check(spec.ControlPlaneGroup, b.want.ControlPlane.Hosts, 1)
	for _, group := range b.want.Workers {
		check(group.Name, group.Hosts, group.Window())
	}
}
