// Package controller observes a cluster and runs plans on it. It decides
// nothing: it holds the lock, schedules steps, polls gates and reports events.
package controller

import (
	"cmp"
	"context"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"kedge/agent/kubeadm"
	"kedge/pki"
	"kedge/plan"
	"kedge/playbooks"
	"kedge/remote"
	"kedge/remote/kube"
	"kedge/spec"
)

// Options are the operator's choices for one run.
type Options struct {
	Allow  []string        // NAME or NAME=TARGET
	Limit  []string        // groups or hosts
	Saved  *SavedPlan      // the only steps that may run, if not nil
	Prompt remote.Prompter // nil without a terminal
	Log    io.Writer       // commands and their output; may be nil
	Wait   time.Duration   // how long an apply gives a host to boot
	Who    string          // user@machine, for the lock and the record
	// Partial is playbooks.Options.Partial, for a plan that is only shown.
	Partial bool
	// APIOptional takes any failure to read the API for its being down, for work that must go on in a broken cluster.
	APIOptional bool
	// Playbook takes the place of playbooks.Apply, for work that the cluster file does not describe.
	Playbook playbooks.Playbook
}

// session is the connections of one run. It is the plan.Cluster of every action.
type session struct {
	want  spec.Cluster
	opts  Options
	pool  *remote.Pool
	nodes []spec.Node
	hosts []*remote.Host // in the order of nodes
	// locked is set once the session holds the cluster's lock.
	locked bool
	// beyondHosts, if set, takes the place of reading the API, for work that must not depend on it.
	beyondHosts func(context.Context, *playbooks.Facts) error
	// vitals is set in a session that examines the cluster, and is filled as that is observed.
	vitals *playbooks.Vitals
	// externalEtcd is known once the cluster has been observed.
	externalEtcd bool
	// foreseeing is set in a session whose plans are never run.
	foreseeing bool
	// latest is what the last plan was made on.
	latest playbooks.Facts

	mu      sync.Mutex
	names   []string // as name was last given them
	byName  map[string]*remote.Host
	former  map[string]*remote.Host // nodes that the file no longer has
	servers []string                // the control planes' names, those that already serve first
	clients map[string]*kube.Client
	admin   *kube.Client
	// likelyAdmin is what adminOfAll last gave. observer is that too, if the last observation found nothing amiss with it.
	likelyAdmin, observer *kube.Client
	// refused has the hosts that have just failed to connect, so that none costs its timeout twice.
	refused map[int]error
}

func newSession(want spec.Cluster, opts Options) *session {
	keys := map[string]string{}
	key := func(field, path string, secret spec.Secret) string {
		if secret.Reveal() == "" {
			return path
		}
		keys[field] = secret.Reveal()
		return field
	}
	ssh := remote.Options{
		User: want.SSH.User, Key: key("ssh.key", want.SSH.Key, want.SSH.KeySecret), Keys: keys, Config: want.SSH.Config, KnownHosts: want.SSH.KnownHosts,
		HostKeyPolicy: want.SSH.HostKeyPolicy, SudoPassword: want.SSH.SudoPassword.Reveal(), Prompt: opts.Prompt, Log: opts.Log,
	}
	if jump := want.SSH.Jump; jump != nil {
		ssh.Jump = &remote.Target{Destination: jump.SSH, Key: key("ssh.jump.key", jump.Key, jump.KeySecret), HostKey: jump.HostKey}
	}
	return sessionOn(remote.NewPool(ssh), want, opts)
}

func sessionOn(pool *remote.Pool, want spec.Cluster, opts Options) *session {
	s := &session{want: want, opts: opts, pool: pool, nodes: want.Nodes(), clients: map[string]*kube.Client{}, refused: map[int]error{}}
	for _, node := range s.nodes {
		s.hosts = append(s.hosts, s.pool.Host(remote.Target{Destination: node.SSH, HostKey: node.HostKey}))
	}
	return s
}

func (s *session) close() { _ = s.pool.Close() }

func (s *session) remember(host int, err error) {
	if errors.As(err, new(*remote.Error)) || errors.As(err, new(plan.Problem)) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.refused[host] = err
	}
}

func (s *session) forget(host int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.refused, host)
}

func (s *session) refusal(host int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refused[host]
}

// name gives the hosts their names in the plan. serves says which already are control planes.
func (s *session) name(names []string, serves func(int) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.names, s.byName, s.servers, s.admin = names, map[string]*remote.Host{}, nil, nil
	var later []string
	for i, name := range names {
		s.byName[name] = s.hosts[i]
		if s.nodes[i].IsControlPlane() && serves(i) {
			s.servers = append(s.servers, name)
		} else if s.nodes[i].IsControlPlane() {
			later = append(later, name)
		}
	}
	s.servers = append(s.servers, later...)
}

func (s *session) Peer(name string) *remote.Host {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.byName[name], s.former[name])
}

func (s *session) controlPlanes() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.servers
}

// server is a control plane, with the name that errors give it.
type server struct {
	name string
	host *remote.Host
	// manifest, if set, has just been read, and so serves for the first dial.
	manifest []byte
}

func (s *session) serversNamed(names ...string) (servers []server) {
	for _, name := range names {
		servers = append(servers, server{name: name, host: s.Peer(name)})
	}
	return servers
}

// API keeps its client, unless admin.conf has expired and is about to be renewed.
func (s *session) API(ctx context.Context) (*kube.Client, error) {
	s.mu.Lock()
	admin := s.admin
	s.mu.Unlock()
	if admin != nil {
		return admin, nil
	}
	files, err := s.fromAnyServer(ctx, kubeadm.AdminConf)
	if err != nil {
		return nil, err
	}
	if admin, err = s.connect(files[0], s.serversNamed(s.controlPlanes()...)); err != nil {
		return nil, err
	}
	if parsed, err := pki.ParseKubeconfig(files[0]); err == nil && pki.Summarize(parsed.Client.Cert).NotAfter.After(time.Now()) {
		s.mu.Lock()
		s.admin = admin
		s.mu.Unlock()
	}
	return admin, nil
}

// APIOn reads admin.conf anew each time, so that a gate proves the file as it is now.
func (s *session) APIOn(ctx context.Context, name string) (*kube.Client, error) {
	kubeconfig, err := s.Peer(name).ReadFile(ctx, kubeadm.AdminConf)
	if err != nil {
		return nil, err
	}
	return s.connect(kubeconfig, s.serversNamed(name))
}

const rescueLife = 10 * time.Minute

func (s *session) Rescue(ctx context.Context) (*kube.Client, error) {
	return s.rescue(ctx, s.controlPlanes()...)
}

// rescue signs its credential in memory, so there is nothing to clear up.
func (s *session) rescue(ctx context.Context, servers ...string) (*kube.Client, error) {
	ca, err := s.fromAnyServer(ctx, kubeadm.CACert, kubeadm.CAKey)
	if err != nil {
		return nil, err
	}
	subject := pkix.Name{CommonName: "kedge-rescue", Organization: []string{"system:masters"}}
	client, err := pki.IssueClient(pki.Pair{Cert: ca[0], Key: ca[1]}, subject, time.Now(), rescueLife)
	if err != nil {
		return nil, err
	}
	kubeconfig, err := pki.Kubeconfig{Cluster: s.want.Name, User: subject.CommonName, Server: "https://unused", CA: ca[0], Client: client}.Bytes()
	if err != nil {
		return nil, err
	}
	return s.connect(kubeconfig, s.serversNamed(servers...))
}

func (s *session) Etcd(ctx context.Context) (*kube.Etcd, error) {
	if s.externalEtcd {
		return nil, plan.ErrExternalEtcd
	}
	const dir = kubeadm.PKIDir + "/etcd/"
	files, err := s.fromAnyServer(ctx, dir+"ca.crt", dir+"healthcheck-client.crt", dir+"healthcheck-client.key")
	if err != nil {
		return nil, err
	}
	members := map[string]kube.Dial{}
	for _, member := range s.serversNamed(append(s.formerNames(), s.controlPlanes()...)...) {
		members[member.name] = member.dialer(kubeadm.Etcd, kubeadm.Manifest.EtcdAddress)
	}
	return kube.NewEtcd(files[0], files[1], files[2], members)
}

// connect gives the same client, and so the same connections, for the same credential and hosts.
func (s *session) connect(kubeconfig []byte, servers []server) (*kube.Client, error) {
	key := string(kubeconfig)
	for _, server := range servers {
		key += fmt.Sprintf(" %p", server.host)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if client := s.clients[key]; client != nil {
		return client, nil
	}
	var dials []kube.Dial
	for _, server := range servers {
		dials = append(dials, server.dialer(kubeadm.APIServer, kubeadm.Manifest.APIAddress))
	}
	client, err := kube.Connect(kubeconfig, dials...)
	s.clients[key] = client
	return client, err
}

// dialer reaches a component from its own host, at the address that its manifest gives.
func (s server) dialer(component string, address func(kubeadm.Manifest) string) kube.Dial {
	var dialled atomic.Bool
	return func(ctx context.Context) (_ net.Conn, err error) {
		data := s.manifest
		if dialled.Swap(true) || data == nil {
			if data, err = s.host.ReadFile(ctx, kubeadm.ManifestPath(component)); err != nil {
				return nil, fmt.Errorf("%s: %w", s.name, err)
			}
		}
		manifest, err := kubeadm.ParseManifest(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
		return s.host.Dial(ctx, "tcp", address(manifest))
	}
}

// fromAnyServer reads files from the first control plane that has them all.
func (s *session) fromAnyServer(ctx context.Context, paths ...string) ([][]byte, error) {
	return fromAny(ctx, s.serversNamed(s.controlPlanes()...), paths...)
}

func fromAny(ctx context.Context, servers []server, paths ...string) ([][]byte, error) {
	var failure error
	for _, server := range servers {
		files, err := server.host.ReadFiles(ctx, paths...)
		if failure = errors.Join(failure, err); len(files) < len(paths) {
			continue
		}
		contents := make([][]byte, len(paths))
		for i, path := range paths {
			contents[i] = files[path].Data
		}
		return contents, nil
	}
	if failure != nil {
		return nil, failure
	}
	return nil, plan.Problem{Name: "missing-file", Cause: "no control plane has " + paths[len(paths)-1]}
}
