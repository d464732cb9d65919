package addons

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kedge/plan"
	"kedge/spec"
)

const (
	downloadTimeout = 2 * time.Minute
	largestDownload = 64 << 20
	mostRedirects   = 10
)

// source is the text of one manifest. Its name is "" for inline content.
type source struct {
	name string
	text []byte
}

// Load fetches and parses every source. The addons are whole only if there is no problem.
func Load(ctx context.Context, specs []spec.Addon) ([]Addon, []plan.Problem) {
	return load(ctx, http.DefaultTransport, specs)
}

func load(ctx context.Context, web http.RoundTripper, specs []spec.Addon) ([]Addon, []plan.Problem) {
	objects := make([][]*unstructured.Unstructured, len(specs))
	problems := make([][]plan.Problem, len(specs))
	var group sync.WaitGroup
	for i, want := range specs {
		group.Go(func() { objects[i], problems[i] = objectsOf(ctx, web, want, fmt.Sprintf("addons[%d]", i)) })
	}
	group.Wait()

	// Manifests often repeat one Namespace word for word. It belongs to the first that is applied.
	seen := map[string]bool{}
	repeats := func(object *unstructured.Unstructured) bool {
		sum := hash(object.Object)
		repeated := seen[sum]
		seen[sum] = true
		return repeated
	}
	addons := make([]Addon, len(specs))
	for _, before := range []bool{true, false} {
		for i, want := range specs {
			if (want.When == "before") == before {
				addons[i] = newAddon(want.Name, slices.DeleteFunc(objects[i], repeats))
				addons[i].Wait, addons[i].Before = want.Wait == nil || *want.Wait, before
			}
		}
	}
	return addons, slices.Concat(problems...)
}

func objectsOf(ctx context.Context, web http.RoundTripper, want spec.Addon, field string) ([]*unstructured.Unstructured, []plan.Problem) {
	if want.Name == FlannelName {
		return nil, []plan.Problem{{
			Name: "addon-name", Where: field + ".name",
			Cause: FlannelName + " is the name of kedge's own network addon", Remedy: "Choose another name.",
		}}
	}
	sources, where := []source{{text: []byte(want.Content)}}, field+".content"
	if want.Manifest != "" {
		var err error
		where = field + ".manifest"
		if sources, err = read(ctx, web, want.Manifest); err != nil {
			return nil, []plan.Problem{{
				Name: "addon-source", Where: where, Cause: err.Error(),
				Remedy: "Name a manifest, a folder of manifests or an HTTPS URL that this machine can read.",
			}}
		}
	}
	if err := verify(sources, want.SHA256); err != nil {
		return nil, []plan.Problem{{
			Name: "addon-checksum", Where: field + ".sha256", Cause: err.Error(),
			Remedy: "Check that the source is the one that you mean, then correct sha256.",
		}}
	}

	var objects []*unstructured.Unstructured
	var problems []plan.Problem
	for _, source := range sources {
		parsed, errs := parse(source.text)
		objects = append(objects, parsed...)
		for _, err := range errs {
			problems = append(problems, plan.Problem{
				Name: "addon-manifest", Where: where, Remedy: "Correct the manifest.",
				Cause: strings.TrimPrefix(source.name+", "+err.Error(), ", "),
			})
		}
	}
	// An empty download must not read as a wish to delete everything.
	if len(objects) == 0 && len(problems) == 0 {
		problems = append(problems, plan.Problem{
			Name: "addon-empty", Where: where, Cause: "the source has no objects",
			Remedy: "Correct the source, or remove the addon to delete its objects.",
		})
	}
	return objects, problems
}

func verify(sources []source, want string) error {
	if want == "" {
		return nil
	}
	if len(sources) != 1 {
		return fmt.Errorf("a checksum is for one file, and the folder has %d manifests", len(sources))
	}
	sum := sha256.Sum256(sources[0].text)
	if got := hex.EncodeToString(sum[:]); !strings.EqualFold(got, want) {
		return fmt.Errorf("the SHA-256 of %s is %s", cmp.Or(sources[0].name, "the content"), got)
	}
	return nil
}

func read(ctx context.Context, web http.RoundTripper, location string) ([]source, error) {
	if !filepath.IsAbs(location) && strings.Contains(location, "://") {
		return download(ctx, web, location)
	}
	paths, err := manifestsAt(location)
	if err != nil {
		return nil, err
	}
	var sources []source
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		sources = append(sources, source{path, text})
	}
	return sources, nil
}

// manifestsAt gives the file itself, or the manifests directly in the folder by name.
func manifestsAt(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	var paths []string
	for _, entry := range entries {
		name := entry.Name()
		if slices.Contains([]string{"kustomization.yaml", "kustomization.yml", "Kustomization", "Chart.yaml"}, name) {
			return nil, fmt.Errorf("%s has a %s, which kedge does not render", path, name)
		}
		if !entry.IsDir() && name[0] != '.' && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) {
			paths = append(paths, filepath.Join(path, name))
		}
	}
	return paths, err
}

func download(ctx context.Context, web http.RoundTripper, location string) ([]source, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil || request.URL.Scheme != "https" {
		return nil, errors.New("this is not an HTTPS URL")
	}
	// The user and the query may be credentials, so no message quotes them.
	name := "https://" + request.URL.Host + request.URL.Path
	client := http.Client{Transport: web, Timeout: downloadTimeout, CheckRedirect: stayOnHTTPS}
	response, err := client.Do(request)
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		err = quoting.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", name, response.Status)
	}
	text, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, largestDownload))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return []source{{name, text}}, nil
}

func stayOnHTTPS(next *http.Request, via []*http.Request) error {
	if next.URL.Scheme != "https" {
		return errors.New("it redirects to a URL that is not HTTPS")
	}
	if len(via) >= mostRedirects {
		return errors.New("it redirects too many times")
	}
	return nil
}
