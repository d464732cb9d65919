package e2e

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/repo"

	"kedge/lab"
)

// publish serves the folder "web", beside the cluster file, over HTTPS that kedge trusts. It gives the URL.
func (c *cluster) publish() string {
	certificate, key := c.authority()
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	must(c, err)
	c.Setenv("SSL_CERT_FILE", c.write("web.crt", certificate))
	return "https://" + c.serve(http.FileServer(http.Dir(filepath.Join(c.dir, "web"))).ServeHTTP, pair)
}

// publishChart makes a folder under "web" a chart repository.
func (c *cluster) publishChart(folder string, published *chart.Chart) {
	dir := filepath.Join(c.dir, "web", folder)
	_, err := chartutil.Save(published, dir)
	must(c, err)
	index, err := repo.IndexDirectory(dir, "")
	must(c, err)
	must(c, index.WriteFile(filepath.Join(dir, "index.yaml"), 0o600))
}

func (c *cluster) shopChart() string {
	path, err := filepath.Abs("../cluster/addons/testdata/shop")
	must(c, err)
	return path
}

// takesEverySource leaves out OCI, which chartLifeCycle has.
func (c *cluster) takesEverySource() {
	note := func(name string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {source: test}}}", name)
	}
	shop, err := loader.Load(c.shopChart())
	must(c, err)
	c.publishChart("charts", shop)
	web := c.publish()
	c.write("web/url.yaml", note("url"))
	c.write("folder/1.yaml", note("folder-1"))
	c.write("folder/2.yml", note("folder-2"))
	c.write("built/note.yaml", note("kustomization"))
	c.write("built/kustomization.yaml", "{resources: [note.yaml], namePrefix: built-}")
	download := addon{"name": "url", "manifest": web + "/url.yaml", "sha256": fmt.Sprintf("%x", sha256.Sum256([]byte("another text")))}
	c.addons(
		addon{"name": "content", "content": note("content")},
		addon{"name": "file", "manifest": c.write("file.yaml", note("file"))},
		addon{"name": "folder", "manifest": "folder"},
		addon{"name": "kustomization", "manifest": "built"},
		download,
		addon{"name": "local", "chart": c.shopChart(), "namespace": "local"},
		addon{"name": "listed", "chart": "shop", "repository": web + "/charts", "version": "1.0.0", "namespace": "listed"},
		addon{"name": "packed", "chart": web + "/charts/shop-1.0.0.tgz", "namespace": "packed"},
	)
	notes := func() string { return c.kubectl("get configmaps -l source=test -o jsonpath={..metadata.name}") }
	shops := func() string {
		return c.kubectl(`get deployments -A -l app=shop -o jsonpath='{range .items[*]}{.metadata.namespace}={.status.readyReplicas} {end}'`)
	}
	c.refuses(c.try(nil).plan, "addon-checksum", "addons[4].sha256")
	c.equal("what a refused run applied", notes()+shops(), "")

	download["sha256"] = fmt.Sprintf("%x", sha256.Sum256([]byte(note("url"))))
	c.converges()
	c.equal("ConfigMaps", notes(), "built-kustomization content file folder-1 folder-2 url")
	c.equal("the charts' ready pods", shops(), "listed=1 local=1 packed=1")
	c.addons()
	c.converges()
	c.equal("what is left", notes()+shops(), "")
}

// helm gives a function that runs the helm program, as the cluster's admin.
func (c *cluster) helm() func(args ...string) string {
	program, err := lab.Helm(c.Context(), c.Output())
	if errors.Is(err, exec.ErrNotFound) {
		c.Skip("left out: fetching helm needs micromamba")
	}
	must(c, err)
	kubeconfig := c.write("admin.conf", c.kubeconfig())
	return func(args ...string) string {
		c.Helper()
		cmd := c.lab.Command(c.Context(), program, args...)
		cmd.Env, cmd.Stderr = append(os.Environ(), "KUBECONFIG="+kubeconfig, "HOME="+c.dir), c.Output()
		out, err := cmd.Output()
		must(c, err)
		return string(out)
	}
}

func (c *cluster) sharesWithHelm() {
	helm := c.helm()
	listed := func() string {
		var releases []struct{ Namespace, Name, Revision, Status, Chart string }
		must(c, json.Unmarshal([]byte(helm("list", "--all-namespaces", "--output", "json")), &releases))
		return fmt.Sprint(releases)
	}
	greeting := func() string { return c.kubectl("-n store get deployment shop -o jsonpath={..env[0].value}") }
	store := addon{"name": "store", "chart": c.shopChart(), "namespace": "store", "wait": false}
	c.addons(store)
	c.converges()
	c.equal("helm list", listed(), "[{store store 1 deployed shop-1.0.0}]")

	store["values"] = addon{"greeting": "hi"}
	c.converges()
	c.equal("helm list", listed(), "[{store store 2 deployed shop-1.0.0}]")
	c.contains(helm("get", "values", "store", "--namespace", "store"), "greeting: hi")
	c.contains(helm("history", "store", "--namespace", "store"), "superseded")

	helm("rollback", "store", "1", "--namespace", "store")
	c.equal("the greeting after a rollback", greeting(), "hello")
	c.converges()
	c.equal("the greeting after an apply", greeting(), "hi")
	c.equal("helm list", listed(), "[{store store 4 deployed shop-1.0.0}]")

	c.addons()
	c.converges()
	c.equal("helm list", listed(), "[]")
}
