// Package packages is all that kedge knows of apt: the Kubernetes repository, exact versions, pins and holds.
package packages

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"kedge/remote"
	"kedge/spec"
)

// Facts is the state of the packages that kedge cares about.
type Facts struct {
	Installed map[string]Package `json:",omitempty"`
	// Files has kedge's source list, pin and key, by path.
	Files map[string]string `json:",omitempty"`
	// Fetched names the folders of downloaded releases.
	Fetched []string `json:",omitempty"`
}

// Package is a package that is fully installed.
type Package struct {
	Version string
	Held    bool `json:",omitempty"`
}

// Version is the release of an installed package, or zero.
func (f Facts) Version(name string) spec.Version { return spec.VersionOf(f.Installed[name].Version) }

// Observe reads dpkg's database for Kubernetes' packages, containerd's and the further ones named.
func Observe(ctx context.Context, host *remote.Host, further []string) (Facts, error) {
	facts := Facts{Installed: map[string]Package{}, Files: map[string]string{}}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		// dpkg-query fails if a name is unknown, and still prints the rest.
		query := []string{"dpkg-query", "-W", "-f", `${Package} ${Version} ${db:Status-Want} ${db:Status-Status}\n`}
		results, err := host.Query(ctx, slices.Concat(query, versioned(), tools(), runtimes(), further))
		if err != nil {
			return err
		}
		for line := range strings.Lines(string(results[0].Stdout)) {
			if field := strings.Fields(line); len(field) == 4 && field[3] == "installed" {
				facts.Installed[field[0]] = Package{Version: field[1], Held: field[2] == "hold"}
			}
		}
		return nil
	})
	group.Go(func() error {
		files, err := host.ReadFiles(ctx, sourceList, pinFile, keyrings+armouredKey, keyrings+binaryKey)
		for path, file := range files {
			facts.Files[path] = digestOfKey(path, file.Data)
		}
		return err
	})
	group.Go(func() error {
		folders, err := host.List(ctx, releases)
		for _, folder := range folders {
			facts.Fetched = append(facts.Fetched, folder.Name())
		}
		return err
	})
	err := group.Wait()
	return facts, err
}

// Index is what a repository offers of one minor.
type Index struct {
	// Versions has the releases with all three of kubeadm, kubelet and kubectl, oldest first.
	Versions []spec.Version `json:",omitempty"`
	// Error is apt's word on why the repository cannot be used.
	Error string `json:",omitempty"`
}

// ObserveIndex reads and verifies a minor's repository as the host sees it.
func ObserveIndex(ctx context.Context, host *remote.Host, release Release) (Index, error) {
	args, env := release.repository("list")
	out, err := host.Exec(ctx, remote.Command{Args: args, Env: env})
	if failure := new(remote.ExitError); errors.As(err, &failure) {
		return Index{Error: aptErrors(failure.Output)}, nil
	}
	return parseIndex(string(out), release.Version), err
}

func parseIndex(madison string, minor spec.Version) Index {
	offered := map[spec.Version]map[string]bool{}
	for line := range strings.Lines(madison) {
		field := strings.Split(line, "|")
		if len(field) < 2 || strings.Contains(field[1], "~") { // a pre-release
			continue
		}
		version := spec.VersionOf(strings.TrimSpace(field[1]))
		if offered[version] == nil {
			offered[version] = map[string]bool{}
		}
		offered[version][strings.TrimSpace(field[0])] = true
	}
	var index Index
	for version, names := range offered {
		if version.Series() == minor.Series() && len(names) == len(versioned()) {
			index.Versions = append(index.Versions, version)
		}
	}
	slices.SortFunc(index.Versions, spec.Version.Compare)
	return index
}

// aptErrors keeps apt's errors and warnings, without its progress.
func aptErrors(output string) string {
	var kept []string
	for line := range strings.Lines(output) {
		if strings.HasPrefix(line, "E: ") || strings.HasPrefix(line, "W: ") {
			kept = append(kept, strings.Join(strings.Fields(line[3:]), " "))
		}
	}
	if len(kept) == 0 {
		return strings.TrimSpace(output)
	}
	return kept[0]
}
