// Package helm renders charts and keeps their releases, through Helm's SDK.
//
// Helm runs the hooks and stores the revisions. Applying and deleting a
// release's own objects is left to the caller, who does so for manifests too.
package helm

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	"helm.sh/helm/v3/pkg/releaseutil"
	"k8s.io/client-go/rest"
)

// Chart is a chart and the values to install it with.
type Chart struct {
	// Title is the chart's name and version.
	Title string
	// Digest is of the chart's files.
	Digest string

	files  []*loader.BufferedFile
	values []byte // JSON
}

// Load reads a chart's folder.
func Load(dir string, values map[string]any) (Chart, error) {
	loaded, err := loader.LoadDir(dir)
	if err != nil {
		return Chart{}, err
	}
	return newChart(loaded, values)
}

// Unpack reads a chart's archive.
func Unpack(archive []byte, values map[string]any) (Chart, error) {
	loaded, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return Chart{}, fmt.Errorf("this is not a chart's archive: %w", err)
	}
	return newChart(loaded, values)
}

func newChart(loaded *chart.Chart, values map[string]any) (c Chart, err error) {
	c.Title = titleOf(loaded)
	if loaded.Metadata.Type == "library" {
		return c, fmt.Errorf("%s is a library, which cannot be installed", c.Title)
	}
	if err := action.CheckDependencies(loaded, loaded.Metadata.Dependencies); err != nil {
		return c, fmt.Errorf("%s lacks dependencies, which `helm dependency build` fetches: %w", c.Title, err)
	}
	sums := map[string][sha256.Size]byte{}
	for _, file := range loaded.Raw {
		c.files = append(c.files, &loader.BufferedFile{Name: file.Name, Data: file.Data})
		sums[file.Name] = sha256.Sum256(file.Data)
	}
	c.Digest = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, sums))) // fmt sorts the keys
	c.values, err = json.Marshal(MergeValues(nil, values))
	return c, err
}

func titleOf(c *chart.Chart) string { return c.Name() + " " + c.Metadata.Version }

// MergeValues lays one set of values over another, as Helm does with its files. A null stays, to remove the chart's default.
func MergeValues(under, over map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, under)
	for key, value := range over {
		if table, isTable := value.(map[string]any); isTable {
			earlier, _ := merged[key].(map[string]any)
			value = MergeValues(earlier, table)
		}
		merged[key] = value
	}
	return merged
}

// Values is a copy of the user's values, merged.
func (c Chart) Values() (values map[string]any) {
	_ = json.Unmarshal(c.values, &values) // newChart encoded them
	return values
}

// ValuesDigest changes with the values.
func (c Chart) ValuesDigest() string { return fmt.Sprintf("%x", sha256.Sum256(c.values)) }

// open gives copies, since Helm alters both.
func (c Chart) open() (*chart.Chart, map[string]any, error) {
	var values map[string]any
	if err := json.Unmarshal(c.values, &values); err != nil {
		return nil, nil, err
	}
	loaded, err := loader.LoadFiles(c.files)
	return loaded, values, err
}

// enabled is open without the subcharts that the values turn off.
func (c Chart) enabled() (*chart.Chart, map[string]any, error) {
	loaded, values, err := c.open()
	if err == nil {
		err = chartutil.ProcessDependenciesWithMerge(loaded, values)
	}
	return loaded, values, err
}

// CRDs is the text of the crds folders.
func (c Chart) CRDs() ([]byte, error) {
	loaded, _, err := c.enabled()
	if err != nil {
		return nil, err
	}
	var text []byte
	for _, crd := range loaded.CRDObjects() {
		text = fmt.Appendf(text, "---\n%s\n", crd.File.Data)
	}
	return text, nil
}

// Setting is all that a chart's templates see besides the values.
type Setting struct {
	Name, Namespace string
	// Last is the release so far.
	Last Release
	// Kubernetes is a version such as v1.32.3, and APIs has names such as apps/v1 and apps/v1/Deployment.
	Kubernetes string
	APIs       []string
	// Cluster answers the templates' lookups. Without it they find nothing.
	Cluster *rest.Config
}

func (s Setting) capabilities() (*chartutil.Capabilities, error) {
	version, err := chartutil.ParseKubeVersion(s.Kubernetes)
	if err != nil {
		return nil, err
	}
	return &chartutil.Capabilities{KubeVersion: *version, APIVersions: s.APIs, HelmVersion: chartutil.DefaultCapabilities.HelmVersion}, nil
}

// Render gives the manifest that the next revision would have, and apart from it the hooks.
func (c Chart) Render(s Setting) (manifest, hooks []byte, err error) {
	loaded, values, err := c.enabled()
	if err != nil {
		return nil, nil, err
	}
	capabilities, err := s.capabilities()
	if err != nil {
		return nil, nil, err
	}
	if suits := loaded.Metadata.KubeVersion; suits != "" && !chartutil.IsCompatibleRange(suits, s.Kubernetes) {
		return nil, nil, fmt.Errorf("it needs Kubernetes %s, and the cluster is to have %s", suits, s.Kubernetes)
	}
	all, err := chartutil.ToRenderValues(loaded, values, chartutil.ReleaseOptions{
		Name: s.Name, Namespace: s.Namespace, Revision: s.Last.Revision + 1, IsInstall: !s.Last.Installed, IsUpgrade: s.Last.Installed,
	}, capabilities)
	if err != nil {
		return nil, nil, err
	}
	var renderer engine.Engine
	if s.Cluster != nil {
		renderer = engine.New(s.Cluster)
	}
	files, err := renderer.Render(loaded, all)
	if err != nil {
		return nil, nil, err
	}
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	hooked, own, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	for _, document := range own {
		manifest = fmt.Appendf(manifest, "---\n# Source: %s\n%s\n", document.Name, document.Content)
	}
	for _, hook := range hooked {
		if !slices.Contains(hook.Events, "test") {
			hooks = fmt.Appendf(hooks, "---\n%s\n", hook.Manifest)
		}
	}
	return manifest, hooks, err
}
