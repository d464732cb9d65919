// Package containerd looks after the container runtime: its config, its mirrors and its images.
package containerd

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"kedge/plan"
	"kedge/remote"
	"kedge/spec"
)

// Socket is the CRI endpoint.
const Socket = "unix:///run/containerd/containerd.sock"

const (
	unit       = "containerd.service"
	crictlFile = "/etc/crictl.yaml"
)

// otherRuntimes names the runtimes that kedge does not manage, by socket.
var otherRuntimes = map[string]string{"/run/crio/crio.sock": "CRI-O", "/run/cri-dockerd.sock": "cri-dockerd"}

//go:embed glob.sh
var globScript string

// Facts is how containerd is set up on a host, going by its files.
type Facts struct {
	Active        bool `json:"active"`
	Enabled       bool `json:"enabled"`
	SystemdCgroup bool `json:"systemdCgroup"`
	CRIDisabled   bool `json:"criDisabled,omitempty"`
	CrictlFile    bool `json:"crictlFile,omitempty"`
	// Outdated means that containerd 2 is given a version 1 config.
	Outdated bool `json:"outdated,omitempty"`
	// Socket is where containerd is set to listen.
	Socket   string   `json:"socket,omitempty"`
	Settings Settings `json:"settings"`
	// Originals has what the keys that the cluster file changed would be without it.
	Originals Settings `json:"originals,omitempty"`
	// Exposed means that other users can read a registry's login.
	Exposed bool       `json:"exposed,omitempty"`
	Proxy   ProxyFacts `json:"proxy,omitzero"`
	// Mirrors has the hosts in the hosts.toml of each registry asked about.
	Mirrors map[string][]string `json:"mirrors"`
	// OwnMirrors are the registries whose hosts.toml kedge wrote.
	OwnMirrors []string `json:"ownMirrors,omitempty"`
	// OtherRuntime names another CRI runtime whose socket is there.
	OtherRuntime string `json:"otherRuntime,omitempty"`
	// Fault is why the config cannot be read.
	Fault *plan.Problem `json:"fault,omitempty"`
}

// Observe reads containerd's files and its unit's state. containerd need not be installed.
func Observe(ctx context.Context, host *remote.Host, registries map[string]spec.Registry) (Facts, error) {
	var facts Facts
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		states, err := host.UnitStates(ctx, unit)
		facts.Active, facts.Enabled = states[unit].Active, states[unit].Enabled
		return err
	})
	group.Go(func() error { return facts.observeNeighbours(ctx, host) })
	group.Go(func() error {
		former, proxy, err := readOwnFiles(ctx, host)
		facts.Originals, facts.Proxy = former.written(show), proxy
		return err
	})
	group.Go(func() error {
		config, err := readConfig(ctx, host, false)
		if fault := new(plan.Problem); errors.As(err, fault) {
			facts.Fault = fault
			return nil
		}
		if err != nil {
			return err
		}
		facts.addConfig(config)
		return facts.observeMirrors(ctx, host, registries)
	})
	err := group.Wait()
	return facts, err
}

func (f *Facts) addConfig(c *config) {
	f.Settings, f.Outdated, f.Exposed = settingsOf(c.cri()), c.outdated(), len(c.exposed()) > 0
	f.SystemdCgroup, f.CRIDisabled, f.Socket = f.Settings.systemdCgroup(), c.criDisabled(), c.socket()
}

func readOwnFiles(ctx context.Context, host *remote.Host) (originals, ProxyFacts, error) {
	files, err := host.ReadFiles(ctx, originalsFile, proxyFile, proxyDropIn)
	var written Settings
	if record, exists := files[originalsFile]; exists && json.Unmarshal(record.Data, &written) != nil {
		err = plan.Problem{Name: "record-unreadable", Cause: originalsFile + " is damaged", Remedy: "Delete it. Keys that leave containerd.cri then stay as they are."}
	}
	return originalsOf(written, parseValue), proxyFactsOf(files[proxyFile], files[proxyDropIn]), err
}

func (f *Facts) observeNeighbours(ctx context.Context, host *remote.Host) error {
	results, err := host.Query(ctx, append([]string{"ls", "-d", crictlFile}, sortedKeys(otherRuntimes)...))
	if err != nil {
		return err
	}
	for found := range strings.FieldsSeq(string(results[0].Stdout)) {
		if found == crictlFile {
			f.CrictlFile = true
		} else {
			f.OtherRuntime = otherRuntimes[found]
		}
	}
	return nil
}

func (f *Facts) observeMirrors(ctx context.Context, host *remote.Host, registries map[string]spec.Registry) error {
	dir := f.Settings.hostDir()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		results, err := host.Query(ctx, []string{"grep", "-rlsxFZ", "--include=hosts.toml", "--", mirrorHeader, dir})
		if err != nil {
			return err
		}
		for _, file := range splitNames(results[0].Stdout) {
			if registry := path.Base(path.Dir(file)); path.Clean(file) == hostsFile(dir, registry) {
				f.OwnMirrors = append(f.OwnMirrors, registry)
			}
		}
		return nil
	})
	group.Go(func() error {
		var paths []string
		for registry := range registries {
			paths = append(paths, hostsFile(dir, registry))
		}
		files, err := host.ReadFiles(ctx, paths...)
		f.Mirrors = map[string][]string{}
		for registry := range registries {
			if file, ok := files[hostsFile(dir, registry)]; ok {
				f.Mirrors[registry] = parseMirrors(file.Data)
			}
		}
		return err
	})
	return group.Wait()
}

var firstRelease = regexp.MustCompile(`^\S+ \S+ v?1\.`)

// readConfig asks containerd for its release only to edit the files, or if their meaning depends on it.
func readConfig(ctx context.Context, host *remote.Host, toEdit bool) (*config, error) {
	c, err := loadConfig(configFile, func(pattern string) ([]remote.File, error) { return readMatches(ctx, host, pattern) })
	if err != nil || !toEdit && !c.dependsOnRelease() {
		return c, err
	}
	results, err := host.Query(ctx, []string{"containerd", "--version"})
	if err != nil {
		return nil, err
	}
	c.merges = results[0].Err == nil && !firstRelease.Match(results[0].Stdout)
	return c, nil
}

func readMatches(ctx context.Context, host *remote.Host, pattern string) ([]remote.File, error) {
	paths := []string{pattern}
	if strings.Contains(pattern, "*") {
		results, err := host.Query(ctx, remote.Script(globScript, pattern))
		if err != nil {
			return nil, err
		}
		paths = splitNames(results[0].Stdout)
	}
	found, err := host.ReadFiles(ctx, paths...)
	var files []remote.File
	for _, path := range sortedKeys(found) {
		files = append(files, found[path])
	}
	return files, err
}

// splitNames sorts names that each end with a zero.
func splitNames(output []byte) []string {
	return slices.Sorted(strings.FieldsFuncSeq(string(output), func(r rune) bool { return r == 0 }))
}
