package controller

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"kedge/cluster/adoption"
	"kedge/plan"
	"kedge/playbooks"
	"kedge/spec"
)

// Portrait is what it takes to build a cluster's like.
type Portrait struct {
	playbooks.Facts
	// Survey has the control planes and the first node of each group of workers. It is empty where there is no cluster.
	Survey adoption.Survey
	// Groups has the cluster file's group of each host in Survey, by the host's name.
	Groups map[string]string
}

// Portray reads the file's cluster, with no lock and no change.
func Portray(ctx context.Context, want spec.Cluster, opts Options) (Portrait, error) {
	s := newSession(want, opts)
	defer s.close()
	facts, err := s.observe(ctx, playbooks.Facts{})
	portrait := Portrait{Facts: facts, Groups: map[string]string{}}
	if err != nil {
		return portrait, err
	}
	servers := facts.Hosts[:len(want.ControlPlane.Hosts)]
	for _, host := range servers {
		if host.Failure != nil { // it may have a cluster that the others have not
			err = errors.Join(err, *host.Failure)
		}
	}
	first := slices.IndexFunc(servers, playbooks.Host.Serves)
	if err != nil || first < 0 {
		return portrait, err
	}
	if err := playbooks.CheckAdoption(s.nodes[first].SSH, playbooks.Facts{Hosts: servers[first:], API: facts.API, APIError: facts.APIError}); err != nil {
		return portrait, err
	}

	var sampled []int
	seen := map[string]bool{}
	for i, node := range s.nodes {
		if facts.Hosts[i].Joined() && (node.IsControlPlane() || !seen[node.Group]) {
			sampled, seen[node.Group] = append(sampled, i), true
		}
	}
	portrait.Survey = adoption.Survey{Settings: facts.API.Settings, Hosts: make([]adoption.Host, len(sampled))}
	group, ctx := errgroup.WithContext(ctx)
	for j, i := range sampled {
		name, host := playbooks.Name(s.nodes[i], facts.Hosts[i]), &portrait.Survey.Hosts[j]
		*host, portrait.Groups[name] = adoption.Host{Name: name, SSH: s.nodes[i].SSH, Node: facts.API.Nodes.Nodes[name]}, s.nodes[i].Group
		group.Go(func() error { return s.completeSurvey(ctx, i, host, facts.Hosts[i], facts.API) })
	}
	return portrait, group.Wait()
}

// Hostnames gives the name or address that ssh_config has for each host of the file. Nothing is dialled.
func Hostnames(want spec.Cluster) ([]string, error) {
	s := newSession(want, Options{})
	defer s.close()
	names := make([]string, len(s.hosts))
	var group errgroup.Group
	group.SetLimit(hostWindow)
	for i, host := range s.hosts {
		group.Go(func() (err error) {
			names[i], err = host.Hostname()
			return err
		})
	}
	return names, group.Wait()
}

// Visit is a set of connections to a cluster, apart from those of any run.
type Visit struct {
	Cluster plan.Cluster
	Facts   playbooks.Facts
	s       *session
}

// OpenVisit observes the cluster. Its hosts then go by their names in plans.
func OpenVisit(ctx context.Context, want spec.Cluster, opts Options) (Visit, error) {
	s := newSession(want, opts)
	facts, err := s.observe(ctx, playbooks.Facts{})
	if err == nil && facts.API == nil {
		err = plan.Problem{Name: "api-down", Cause: "no API server answers: " + facts.APIError}
	}
	if err != nil {
		s.close()
		return Visit{}, err
	}
	s.nameHosts(facts)
	return Visit{s, facts, s}, nil
}

// Close ends every connection.
func (v Visit) Close() { v.s.close() }
