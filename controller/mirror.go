package controller

import (
	"context"
	"errors"
	"maps"
	"slices"

	"kedge/agent/kubeadm"
	"kedge/plan"
	"kedge/playbooks"
	"kedge/spec"
)

// Mirror is what hosts with no internet must be able to get. With Problems, it is only a part of that.
type Mirror struct {
	Images       []string     `json:"images"`
	Repositories []Repository `json:"repositories"`
	// SystemPackages come from the hosts' own apt sources.
	SystemPackages []string       `json:"systemPackages"`
	Problems       []plan.Problem `json:"problems"`
}

// Repository is one of Kubernetes' apt repositories, and what is taken from it.
type Repository struct {
	URL      string   `json:"url"`
	Packages []string `json:"packages"`
}

// ToMirror observes the cluster for the hops, and asks each one's kubeadm for its images: they differ even between patches.
func ToMirror(ctx context.Context, want spec.Cluster, opts Options) (Mirror, error) {
	s := newSession(want, opts)
	defer s.close()
	facts, err := s.observe(ctx, s.loadSources(ctx))
	if err == nil && facts.APIError != "" {
		err = errors.New("the API does not answer: " + facts.APIError)
	}
	if err != nil {
		return Mirror{}, err
	}
	sources := playbooks.Mirror(want, facts)
	for ; !sources.Needs.Met(); sources = playbooks.Mirror(want, facts) {
		if err := s.observeNeeds(ctx, &facts, sources.Needs); err != nil {
			return Mirror{}, err
		}
	}
	mirror := Mirror{Images: sources.Images, SystemPackages: sources.Packages, Problems: sources.Refusals}
	for _, release := range sources.Releases {
		mirror.Repositories = append(mirror.Repositories, Repository{release.URL(), release.Packages()})
		if len(sources.Refusals) > 0 {
			continue
		}
		err := release.WithKubeadm(ctx, s.hosts[0], func(path string) error {
			release.Kubeadm.Path = path
			images, err := release.Kubeadm.Images(ctx, s.hosts[0])
			mirror.Images = slices.AppendSeq(mirror.Images, maps.Values(images))
			if err == nil && release.EtcdTag != "" {
				mirror.Images = append(mirror.Images, kubeadm.Retag(images[kubeadm.Etcd], release.EtcdTag))
			}
			return err
		})
		if err != nil {
			mirror.Problems = append(mirror.Problems, problemOf(err, s.nodes[0].SSH))
		}
	}
	slices.Sort(mirror.Images)
	mirror.Images = slices.Compact(mirror.Images)
	return mirror, nil
}
