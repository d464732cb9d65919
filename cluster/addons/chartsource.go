package addons

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"kedge/cluster/helm"
	"kedge/plan"
	"kedge/spec"
)

func (l *loader) chart(ctx context.Context, want spec.Addon, field string) (*Chart, []plan.Problem) {
	var fromFiles map[string]any
	for i, path := range want.ValuesFiles {
		values, err := readValues(path)
		if err != nil {
			return nil, unreadable(fmt.Sprintf("%s.valuesFiles[%d]", field, i), err, "Name a file that holds a YAML mapping.")
		}
		fromFiles = helm.MergeValues(fromFiles, values)
	}
	secret := secretValues(want.SecretValues)
	values := helm.MergeValues(helm.MergeValues(fromFiles, want.Values), secret)
	c := &Chart{Namespace: want.Namespace, kubernetes: "v" + l.want.Kubernetes.String(), editor: newEditor(want), private: textsIn([]any{fromFiles, secret})}
	c.secret = strings.Split(strings.Join(textsIn(secret), "\n"), "\n")

	var err error
	if info, _ := os.Stat(want.Chart); want.Repository == "" && info != nil && info.IsDir() {
		if want.SHA256 != "" {
			return nil, mismatched(field, errors.New("a checksum is for an archive, and the chart is a folder"))
		}
		c.Chart, err = helm.Load(want.Chart, values)
	} else if archive, failure := l.archive(ctx, want); failure != nil {
		err = failure
	} else if err = verify([]source{archive}, want.SHA256); err != nil {
		return nil, mismatched(field, err)
	} else {
		c.Chart, err = helm.Unpack(archive.text, values)
	}
	if err == nil {
		err = c.loadCRDs()
	}
	if err != nil {
		return nil, unreadable(field+".chart", err, "Name a whole chart that this machine can read.")
	}
	return c, nil
}

func readValues(path string) (values map[string]any, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := yaml.Unmarshal(text, &values); err != nil { // its words may quote a secret value
		return nil, fmt.Errorf("%s is not a YAML mapping", strings.TrimSuffix(path+", "+yamlLine.FindString(err.Error()), ", "))
	}
	return values, nil
}

// textsIn lists the strings in some values.
func textsIn(value any) (texts []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			texts = append(texts, textsIn(item)...)
		}
	case map[string]any:
		for _, item := range value {
			texts = append(texts, textsIn(item)...)
		}
	}
	return texts
}

// archive fetches a packed chart. The login goes only to the host that the cluster file names.
func (l *loader) archive(ctx context.Context, want spec.Addon) (source, error) {
	location := want.Chart
	var login *url.Userinfo
	if want.Username != "" {
		login = url.UserPassword(want.Username, want.Password.Reveal())
	}
	if want.Repository != "" {
		index, err := l.download(ctx, strings.TrimSuffix(want.Repository, "/")+"/index.yaml", login)
		if err != nil {
			return source{}, err
		}
		if location, err = helm.Find(want.Repository, index.text, want.Chart, want.Version); err != nil {
			return source{}, err
		}
		if hostOf(location) != hostOf(want.Repository) {
			login = nil
		}
	}
	switch {
	case strings.HasPrefix(location, "oci://"):
		return l.pull(location, want.Version, login)
	case isURL(location):
		return l.download(ctx, location, login)
	}
	text, err := os.ReadFile(location)
	return source{location, text}, err
}

// pull uses plain HTTP only where the cluster file has the hosts do so for that very registry.
func (l *loader) pull(location, version string, login *url.Userinfo) (source, error) {
	host := hostOf(location)
	registry := helm.Registry{Client: l.client(), Username: login.Username()}
	registry.Password, _ = login.Password()
	registry.PlainHTTP = slices.ContainsFunc(l.want.Registries[host].Mirrors, func(mirror string) bool {
		return strings.TrimSuffix(mirror, "/") == "http://"+host
	})
	text, err := registry.Pull(location, version)
	if err != nil {
		err = fmt.Errorf("%s at %s: %w", location, version, err)
	}
	return source{location, text}, err
}

func hostOf(location string) string {
	parsed, err := url.Parse(location)
	if err != nil {
		return ""
	}
	return parsed.Host
}
