package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"kedge/agent/kubeadm"
	"kedge/agent/network"
	"kedge/agent/packages"
	"kedge/cluster/certs"
	"kedge/cluster/controlplane"
	"kedge/cluster/dns"
	"kedge/cluster/nodes"
	"kedge/plan"
	"kedge/playbooks"
	"kedge/remote/kube"
)

// observeNeeds adds to the facts what a plan has asked for.
func (s *session) observeNeeds(ctx context.Context, facts *playbooks.Facts, needs playbooks.Needs) error {
	indexes := make([]packages.Index, len(needs.Indexes))
	var health *playbooks.Health
	have := *facts
	group, ctx := errgroup.WithContext(ctx)
	for i, release := range needs.Indexes {
		read(group, &indexes[i], func() (packages.Index, error) { return packages.ObserveIndex(ctx, s.hosts[0], release) })
	}
	if needs.Pods {
		read(group, &facts.Pods, func() ([]certs.Pod, error) { return s.observePods(ctx, have) })
	}
	if needs.Health != nil {
		read(group, &health, func() (*playbooks.Health, error) { return s.observeHealth(ctx, have, *needs.Health) })
	}
	if needs.Network != nil {
		read(group, &facts.Network, func() (map[string]network.Facts, error) { return s.observeNetwork(ctx, needs.Network) })
	}
	if needs.Leaving != nil {
		read(group, &facts.Leaving, func() (*playbooks.Leaving, error) { return s.observeLeaving(ctx, *needs.Leaving) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	facts.Indexes = maps.Collect(maps.All(facts.Indexes))
	for i, release := range needs.Indexes {
		facts.Indexes[release.Version.Series()] = indexes[i]
	}
	if health != nil {
		facts.Health = health
	}
	return nil
}

func (s *session) observeHealth(ctx context.Context, have playbooks.Facts, needs playbooks.HealthNeeds) (*playbooks.Health, error) {
	client, err := s.reader(ctx, have)
	if err != nil {
		return nil, err
	}
	health := playbooks.Health{Unready: map[string]string{}, Edits: map[string][]controlplane.Edit{}, Resolves: map[string]bool{}, Scratch: map[string]kubeadm.Scratch{}}
	health.Differences = map[string][]controlplane.Difference{}
	var mu sync.Mutex
	note := func(change func()) {
		mu.Lock()
		defer mu.Unlock()
		change()
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(hostWindow)
	group.Go(func() error {
		etcd, err := s.Etcd(ctx)
		if err == nil {
			health.Etcd = etcd.Members(ctx, needs.ControlPlanes...)
		} else if errors.Is(err, plan.ErrExternalEtcd) {
			return nil
		}
		return err
	})
	read(group, &health.Resolvers, func() ([]string, error) { return dns.ObserveNodes(ctx, client) })
	read(group, &health.Workloads, func() (nodes.Workloads, error) { return nodes.ObserveWorkloads(ctx, client) })
	for _, name := range needs.ControlPlanes {
		group.Go(func() error {
			deprecated, err := s.observeServer(ctx, have, name, needs.Deprecated)
			note(func() {
				if health.Deprecated = append(health.Deprecated, deprecated...); err != nil {
					health.Unready[name] = rootCause(err).Error()
				}
			})
			return nil
		})
		group.Go(func() error {
			scratch, err := kubeadm.ObserveScratch(ctx, s.Peer(name))
			note(func() { health.Scratch[name] = scratch })
			return err
		})
	}
	for _, node := range needs.Compare {
		group.Go(func() error {
			edits, differences, err := s.observeEdits(ctx, node, needs)
			note(func() {
				if health.Edits[node.Name] = edits; differences != nil {
					health.Differences[node.Name] = differences
				}
			})
			return err
		})
	}
	if s.foreseeing { // only a gate comes of the answer, and no answer takes seconds
		needs.Restarted = nil
	}
	for _, name := range needs.Restarted {
		group.Go(func() error {
			resolves := needs.DNS.Ask(ctx, s.Peer(name)) == nil
			note(func() { health.Resolves[name] = resolves })
			return nil
		})
	}
	err = group.Wait()
	slices.SortFunc(health.Deprecated, func(a, b controlplane.DeprecatedAPI) int { return strings.Compare(a.Name, b.Name) })
	return &health, err
}

// observeEdits holds a control plane's manifests against the stored configuration and, if asked, against the cluster file.
func (s *session) observeEdits(ctx context.Context, node kubeadm.Node, needs playbooks.HealthNeeds) ([]controlplane.Edit, []controlplane.Difference, error) {
	host := s.Peer(node.Name)
	manifests, err := controlplane.ObserveManifests(ctx, host, needs.Kubeadm, node)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: comparing the static pods with kubeadm's: %w", node.Name, err)
	}
	if needs.Preview == nil {
		return manifests.Edits(), nil, nil
	}
	wanted, err := needs.Preview.Kubeadm.Preview(ctx, host, node, needs.Preview.Patches)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: rendering the static pods from the cluster file: %w", node.Name, err)
	}
	return manifests.Edits(), manifests.Differences(wanted), nil
}

// observeServer asks one API server whether it is ready and, if wanted, which deprecated APIs it has served.
func (s *session) observeServer(ctx context.Context, have playbooks.Facts, name string, deprecated bool) ([]controlplane.DeprecatedAPI, error) {
	connect := s.APIOn
	if lockedOut(have) {
		connect = func(ctx context.Context, name string) (*kube.Client, error) { return s.rescue(ctx, name) }
	}
	client, err := connect(ctx, name)
	if err != nil {
		return nil, err
	}
	if _, err := client.Get(ctx, "/readyz"); err != nil || !deprecated {
		return nil, err
	}
	return controlplane.ObserveDeprecated(ctx, client)
}
