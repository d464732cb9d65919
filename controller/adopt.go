package controller

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"kedge/cluster/addons"
	"kedge/cluster/adoption"
	"kedge/playbooks"
	"kedge/remote"
	"kedge/spec"
)

// Draft is a cluster file read off a running cluster.
type Draft = adoption.Draft

// Adopt reads the cluster of one control plane and changes nothing. The draft's own files are to go in folder.
func Adopt(ctx context.Context, destination string, ssh spec.SSH, folder string, opts Options) (Draft, error) {
	first, api, err := observeFirst(ctx, destination, ssh, opts)
	if err != nil {
		return Draft{}, err
	}
	survey := adoption.Survey{Settings: api.Settings, AppliedBy: api.Nodes.Record.By}
	survey.Addons = slices.DeleteFunc(slices.Sorted(maps.Keys(api.Addons.Records)), func(name string) bool { return name == addons.FlannelName })
	all := spec.Cluster{SSH: ssh, Workers: make([]spec.Workers, 1)}
	for _, name := range slices.Sorted(maps.Keys(api.Nodes.Nodes)) {
		host := adoption.Host{Name: name, Node: api.Nodes.Nodes[name], SSH: destination}
		if name != playbooks.Name(spec.Node{}, first) {
			at := name
			if len(host.Node.Addresses) > 0 {
				at = host.Node.Addresses[0].String()
			}
			host.SSH = sibling(destination, cmp.Or(api.Nodes.Record.Nodes[name].SSH, at))
		}
		survey.Hosts, all.Workers[0].Hosts = append(survey.Hosts, host), append(all.Workers[0].Hosts, spec.Host{SSH: host.SSH})
	}

	s := newSession(all, opts)
	defer s.close()
	var group errgroup.Group
	group.SetLimit(hostWindow)
	for i := range survey.Hosts {
		group.Go(func() error {
			host := &survey.Hosts[i]
			err := s.surveyHost(ctx, i, host, first, api)
			if err != nil && host.SSH != destination {
				*host, err = adoption.Host{Name: host.Name, SSH: host.SSH, Node: host.Node, Failure: problemOf(err, host.SSH).Error()}, nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Draft{}, problemOf(err, destination)
	}
	return adoption.Plan(survey, folder), nil
}

func observeFirst(ctx context.Context, destination string, ssh spec.SSH, opts Options) (playbooks.Host, *playbooks.API, error) {
	want := spec.Cluster{SSH: ssh}
	want.ControlPlane.Hosts = []spec.Host{{SSH: destination}}
	s := newSession(want, opts)
	defer s.close()
	facts, err := s.observe(ctx, playbooks.Facts{})
	if err == nil {
		err = playbooks.CheckAdoption(destination, facts)
	}
	return facts.Hosts[0], facts.API, err
}

// sibling reaches another host as the user that the operator named for the first, and on that port, unless it has its own.
func sibling(destination, host string) string {
	if user, port := remote.UserAndPort(host); user+port != "" {
		return host
	}
	user, port := remote.UserAndPort(destination)
	if port != "" {
		host = net.JoinHostPort(host, port)
	}
	return strings.TrimPrefix(user+"@"+host, "@")
}

func (s *session) surveyHost(ctx context.Context, i int, host *adoption.Host, first playbooks.Host, api *playbooks.API) error {
	facts, err := s.observeHost(ctx, i)
	if err != nil {
		return err
	}
	if facts.Kubeadm.CA.Key != first.Kubeadm.CA.Key || playbooks.Name(spec.Node{}, facts) != host.Name {
		return errors.New("the machine there is not that node of this cluster")
	}
	return s.completeSurvey(ctx, i, host, facts, api)
}

func (s *session) completeSurvey(ctx context.Context, i int, host *adoption.Host, facts playbooks.Host, api *playbooks.API) error {
	host.System, host.Packages, host.Containerd, host.Kubeadm, host.Kubelet = facts.System, facts.Packages, facts.Containerd, facts.Kubeadm, facts.Kubelet
	return host.Observe(ctx, s.hosts[i], api.Settings.Stored)
}
