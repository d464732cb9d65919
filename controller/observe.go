package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"kedge/agent/containerd"
	"kedge/agent/keepalived"
	"kedge/agent/kubeadm"
	"kedge/agent/kubelet"
	"kedge/agent/packages"
	"kedge/agent/system"
	"kedge/cluster/access"
	"kedge/cluster/addons"
	"kedge/cluster/certs"
	"kedge/cluster/controlplane"
	"kedge/cluster/dns"
	"kedge/cluster/encryption"
	"kedge/cluster/nodes"
	"kedge/cluster/settings"
	"kedge/cluster/users"
	"kedge/plan"
	"kedge/playbooks"
	"kedge/remote"
	"kedge/remote/kube"
	"kedge/spec"
)

// hostWindow bounds how many hosts are being connected to and read at once.
const hostWindow = 64

// observe reads every host and the API, and changes nothing. The API is read while the hosts still are.
func (s *session) observe(ctx context.Context, sources playbooks.Facts) (playbooks.Facts, error) {
	facts := sources
	facts.Now, facts.Hosts = time.Now(), make([]playbooks.Host, len(s.hosts))
	count := len(s.want.ControlPlane.Hosts)
	var workers sync.WaitGroup
	workers.Go(func() { s.observeHosts(ctx, facts.Hosts, count, len(s.hosts)) })
	defer workers.Wait()
	ahead := s.readAhead(ctx, sources)
	defer ahead.drop()
	s.observeHosts(ctx, facts.Hosts, 0, count)
	s.externalEtcd = playbooks.ExternalEtcd(s.want, playbooks.Facts{Hosts: facts.Hosts[:count]})
	if s.beyondHosts != nil {
		workers.Wait()
		s.nameHosts(facts)
		err := s.beyondHosts(ctx, &facts)
		return facts, err
	}

	servers := facts
	servers.Hosts = facts.Hosts[:count]
	if !slices.ContainsFunc(servers.Hosts, playbooks.Host.Serves) {
		return facts, ctx.Err()
	}
	names := make([]string, count)
	for i := range names {
		names[i] = playbooks.Name(s.nodes[i], facts.Hosts[i])
	}
	s.name(names, func(i int) bool { return facts.Hosts[i].Serves() })
	if s.vitals != nil {
		return s.examineAPI(ctx, facts, servers), ctx.Err()
	}
	api, err := ahead.finish(ctx, servers)
	if err != nil && ctx.Err() == nil && (s.opts.APIOptional || plan.IsPassing(err) || playbooks.HasExpired(servers)) {
		facts.APIError, err = rootCause(err).Error(), nil
	}
	if facts.API = api; api != nil {
		s.externalEtcd = playbooks.ExternalEtcd(s.want, facts)
	}
	return facts, err
}

func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

func (s *session) observeHosts(ctx context.Context, into []playbooks.Host, from, to int) {
	var group errgroup.Group
	group.SetLimit(hostWindow)
	for i := from; i < to; i++ {
		group.Go(func() (err error) {
			if into[i], err = s.observeHost(ctx, i); err != nil {
				into[i] = playbooks.Host{Failure: new(problemOf(err, s.nodes[i].SSH)), Unreachable: errors.Is(err, remote.ErrUnreachable)}
			}
			return nil
		})
	}
	_ = group.Wait() // failures are facts
}

func (s *session) observeHost(ctx context.Context, i int) (facts playbooks.Host, err error) {
	if err := s.logInTo(ctx, i); err != nil {
		return facts, err
	}
	if s.vitals != nil {
		return s.examineHost(ctx, i)
	}
	return s.observeMachine(ctx, s.hosts[i], s.nodes[i])
}

// logInTo does not ask a host that has just refused.
func (s *session) logInTo(ctx context.Context, i int) error {
	if err := s.refusal(i); err != nil {
		return err
	}
	_, err := s.hosts[i].Login(ctx)
	s.remember(i, err)
	return err
}

func (s *session) observeMachine(ctx context.Context, host *remote.Host, want spec.Node) (facts playbooks.Host, err error) {
	login, err := host.Login(ctx)
	if err != nil {
		return facts, err
	}
	facts.Reached = login.Address
	group, ctx := errgroup.WithContext(ctx)
	read(group, &facts.System, func() (system.Facts, error) { return system.Observe(ctx, host, want.OS) })
	read(group, &facts.Packages, func() (packages.Facts, error) {
		return packages.Observe(ctx, host, s.want.Repository, want.OS.Packages)
	})
	read(group, &facts.Containerd, func() (containerd.Facts, error) { return containerd.Observe(ctx, host, s.want.Registries) })
	group.Go(func() (err error) {
		if facts.Kubeadm, err = kubeadm.Observe(ctx, host); err == nil {
			facts.Encryption, err = encryption.Observe(ctx, host, facts.Kubeadm.Pods[kubeadm.APIServer].Inputs[encryption.Flag])
		}
		return err
	})
	read(group, &facts.Kubelet, func() (kubelet.Facts, error) { return kubelet.Observe(ctx, host) })
	read(group, &facts.Markers, func() (plan.Markers, error) { return plan.ObserveMarkers(ctx, host) })
	read(group, &facts.Certificates, func() (certs.Facts, error) { return certs.Observe(ctx, host) })
	if want.IsControlPlane() {
		read(group, &facts.Operation, func() (*controlplane.Operation, error) { return controlplane.ObserveOperation(ctx, host) })
		read(group, &facts.StaleCopy, func() (bool, error) { return access.ObserveCopy(ctx, host) })
	}
	if want.IsControlPlane() || want.Group == "" { // one that the file no longer has may be either
		read(group, &facts.Keepalived, func() (keepalived.Facts, error) { return keepalived.Observe(ctx, host) })
	}
	err = group.Wait()
	return facts, err
}

// read runs one observer in the group.
func read[T any](group *errgroup.Group, into *T, observe func() (T, error)) {
	group.Go(func() (err error) {
		*into, err = observe()
		return err
	})
}

// reader is the admin's client or, where the admin is locked out, a rescue one.
// Forbidden is thus never taken for "no cluster here".
func (s *session) reader(ctx context.Context, have playbooks.Facts) (*kube.Client, error) {
	if lockedOut(have) {
		return s.Rescue(ctx)
	}
	return s.API(ctx)
}

func lockedOut(have playbooks.Facts) bool {
	return have.API != nil && have.API.Binding != access.Bound ||
		slices.ContainsFunc(have.Hosts, func(h playbooks.Host) bool { return h.Serves() && h.Kubeadm.Admin.NotAfter.Before(have.Now) })
}

func (s *session) observeAPI(ctx context.Context, have playbooks.Facts) (*playbooks.API, error) {
	client, err := s.reader(ctx, have)
	if err != nil {
		return nil, err
	}
	api, err := s.observeThrough(ctx, client, have.Addons, have.Creating())
	if kube.IsDenied(err) {
		return s.observeRescued(ctx, have)
	}
	return api, err
}

func (s *session) observeRescued(ctx context.Context, have playbooks.Facts) (*playbooks.API, error) {
	client, err := s.Rescue(ctx)
	if err != nil {
		return nil, fmt.Errorf("admin.conf is Forbidden, and no other credential can be made: %w", err)
	}
	return s.observeThrough(ctx, client, have.Addons, have.Creating())
}

func (s *session) observeThrough(ctx context.Context, client *kube.Client, listed []addons.Addon, creating bool) (*playbooks.API, error) {
	var api playbooks.API
	var records map[string]addons.Record
	group, groupCtx := errgroup.WithContext(ctx)
	read(group, &api.Binding, func() (access.Binding, error) { return access.ObserveBinding(groupCtx, client) })
	read(group, &api.Settings, func() (settings.Facts, error) { return settings.Observe(groupCtx, client) })
	read(group, &api.Nodes, func() (nodes.Facts, error) { return nodes.Observe(groupCtx, client) })
	read(group, &api.DNS, func() (dns.Facts, error) { return dns.Observe(groupCtx, client) })
	read(group, &api.Users, func() (users.Facts, error) { return users.Observe(groupCtx, client, s.want.Users) })
	read(group, &api.Requests, func() ([]certs.Request, error) { return certs.ObserveRequests(groupCtx, client) })
	read(group, &records, func() (map[string]addons.Record, error) { return addons.ObserveRecords(groupCtx, client) })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var err error
	if api.Addons, err = addons.Observe(ctx, client, playbooks.Addons(s.want, listed, creating, records, api.Settings.Stored), records); err != nil {
		return nil, err
	}
	return &api, nil
}

// problemOf gives any error the form in which it is reported.
func problemOf(err error, where string) plan.Problem {
	problem := plan.Problem{Name: "failed", Cause: err.Error()}
	var refused *remote.Error
	if !errors.As(err, &problem) && errors.As(err, &refused) {
		problem = plan.Problem{Name: refused.Name, Cause: refused.Cause, Remedy: refused.Remedy}
	}
	if problem.Where == "" {
		problem.Where = where
	}
	return problem
}
