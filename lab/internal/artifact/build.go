package artifact

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Set is all that one lab needs.
type Set struct {
	HostRoot   string   // a fresh host's disk
	SSHKey     string   // logs in to hosts
	ReleaseKey string   // verifies the Kubernetes repositories
	Server     string   // the program that serves Site
	CoreDNS    string   // the program that acts as the hosts' resolver
	Balancer   []string // the command that runs the API load balancer
	Site       *Site
}

// Build returns the set for hosts of a Debian suite and the given Kubernetes versions, building what is not cached.
// docker adds a repository of containerd.io.
func (s Store) Build(ctx context.Context, suite string, versions []string, docker bool) (Set, error) {
	minors, err := groupByMinor(versions)
	if err != nil {
		return Set{}, err
	}
	key, err := s.signingKey(ctx, "kubernetes")
	if err != nil {
		return Set{}, err
	}
	set := Set{ReleaseKey: key.publicPath, Site: newSite()}
	if set.SSHKey, err = s.sshKey(ctx); err != nil {
		return Set{}, err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		root, mirror, err := s.hostRoot(ctx, suite, set.SSHKey)
		set.HostRoot = root
		set.Site.addLink("debian", mirror)
		if err != nil || !docker {
			return err
		}
		repository, err := s.dockerRepository(ctx, mirror)
		set.Site.addLink(DockerPath, repository)
		return err
	})
	group.Go(func() (err error) {
		set.Balancer, err = s.balancer(ctx)
		return err
	})
	group.Go(func() error {
		bin, err := s.compile(ctx, ownProgram("serve"))
		set.Server = filepath.Join(bin, "serve")
		return err
	})
	group.Go(func() error {
		bin, err := s.compile(ctx, clientPrograms())
		set.CoreDNS = filepath.Join(bin, "coredns")
		return err
	})
	for _, image := range []string{WebImage, flannelImage, flannelPluginImage, steppingEtcdImage} {
		group.Go(func() error { return s.addImage(ctx, set.Site, image, release{}) })
	}
	for minor, versions := range minors {
		group.Go(func() error { return s.addMinor(ctx, set.Site, minor, versions, key) })
	}
	if err := group.Wait(); err != nil {
		return Set{}, err
	}
	return set, nil
}

// addMinor puts the images and packages of some versions of one minor on the site.
func (s Store) addMinor(ctx context.Context, site *Site, minor string, versions []string, key signingKey) error {
	var releases []release
	for _, version := range versions {
		r, err := s.release(ctx, version)
		if err != nil {
			return err
		}
		for _, image := range r.images {
			if err := s.addImage(ctx, site, image, r); err != nil {
				return err
			}
		}
		releases = append(releases, r)
	}
	repository, err := s.repository(ctx, minor, releases, key)
	site.addLink(RepositoryPath(minor), repository)
	return err
}

func groupByMinor(versions []string) (map[string][]string, error) {
	wellFormed := regexp.MustCompile(`^1\.\d\d\.\d+$`)
	minors := map[string][]string{}
	for _, version := range slices.Compact(slices.Sorted(slices.Values(versions))) {
		if !wellFormed.MatchString(version) {
			return nil, fmt.Errorf("%q is not a Kubernetes version such as 1.32.3", version)
		}
		minors[Minor(version)] = append(minors[Minor(version)], version)
	}
	return minors, nil
}
