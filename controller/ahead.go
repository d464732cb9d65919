package controller

import (
	"context"
	"slices"
	"sync"

	"kedge/agent/kubeadm"
	"kedge/plan"
	"kedge/playbooks"
	"kedge/remote/kube"
)

// reading is an observation of the API that began before the control planes had been read. It supposes what
// is so in most runs, that they all serve a finished cluster and that admin.conf is good, and counts only if so.
type reading struct {
	session *session
	cancel  context.CancelFunc
	done    sync.WaitGroup

	// used is the client that it read with, and due the one that admin.conf gives now. Either may be nil.
	used, due *kube.Client
	api       *playbooks.API
	err       error
}

func (s *session) readAhead(ctx context.Context, sources playbooks.Facts) *reading {
	r := &reading{session: s}
	ctx, r.cancel = context.WithCancel(ctx)
	s.mu.Lock()
	r.used, s.observer = s.likelyAdmin, nil
	s.mu.Unlock()
	// Logging in comes first, so that a host that refuses us is asked only once.
	if !s.readsAPIPlainly() || !s.logIn(ctx) {
		return r
	}
	due := sync.OnceValue(func() *kube.Client { return s.adminOfAll(ctx) })
	r.done.Go(func() { r.due = due() })
	r.done.Go(func() {
		if r.used == nil {
			r.used = due()
		}
		if r.used != nil {
			r.api, r.err = s.observeThrough(ctx, r.used, sources.Addons, false)
		}
	})
	return r
}

// finish gives what observeAPI would.
func (r *reading) finish(ctx context.Context, servers playbooks.Facts) (*playbooks.API, error) {
	idle := func(h playbooks.Host) bool { return !h.Serves() }
	supposed := !slices.ContainsFunc(servers.Hosts, idle) && !servers.Creating() && !lockedOut(servers)
	if !supposed {
		r.cancel()
	}
	switch r.done.Wait(); {
	case !supposed || r.due == nil || r.due != r.used:
		return r.session.observeAPI(ctx, servers)
	case kube.IsDenied(r.err):
		return r.session.observeRescued(ctx, servers)
	case r.err == nil:
		r.session.mu.Lock()
		defer r.session.mu.Unlock()
		r.session.observer = r.used
	}
	return r.api, r.err
}

func (r *reading) drop() {
	r.cancel()
	r.done.Wait()
}

func (s *session) readsAPIPlainly() bool { return s.beyondHosts == nil && s.vitals == nil }

// logIn reports whether every control plane lets us in.
func (s *session) logIn(ctx context.Context) bool {
	failures := make([]error, len(s.want.ControlPlane.Hosts))
	var all sync.WaitGroup
	for i := range failures {
		all.Go(func() { failures[i] = s.logInTo(ctx, i) })
	}
	all.Wait()
	return !slices.ContainsFunc(failures, func(err error) bool { return err != nil })
}

// adminOfAll is the client that API gives where every control plane serves, and needs no facts.
// It is nil after any failure, which API then meets and reports.
func (s *session) adminOfAll(ctx context.Context) *kube.Client {
	var servers []server
	for i := range s.want.ControlPlane.Hosts {
		servers = append(servers, server{name: s.nodes[i].SSH, host: s.hosts[i]})
	}
	var client *kube.Client
	if files, err := fromAny(ctx, servers[:1], kubeadm.AdminConf, kubeadm.ManifestPath(kubeadm.APIServer)); err == nil {
		servers[0].manifest = files[1]
		client, _ = s.connect(files[0], servers)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.likelyAdmin = client
	return client
}

// approachAPI opens the connection, which takes as many round trips as the lock.
func (s *session) approachAPI(ctx context.Context) {
	if client := s.adminOfAll(ctx); client != nil {
		_, _ = client.Get(ctx, "/version") // observing reports any failure
	}
}

// keepObserver spares a plan the reading of admin.conf, unless it has a step on a host, which may replace that file.
func (s *session) keepObserver(p plan.Plan) {
	for host := range p.Steps() {
		if host != "" {
			return
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.admin = s.observer
}
