package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"kedge/lab"
	"kedge/lab/runbook"
)

// cluster is some lab hosts and the cluster file that describes them.
type cluster struct {
	testing.TB
	lab                    *lab.Lab
	controlPlanes, workers []int
	file                   lab.ClusterFile
	dir                    string
}

// newCluster boots blank hosts in a lab of their own, which goes when the test ends.
func newCluster(t testing.TB, controlPlanes, workers int, versions ...string) *cluster {
	t.Helper()
	return newClusterIn(t, lab.Config{Versions: versions}, controlPlanes, workers)
}

func newClusterIn(t testing.TB, config lab.Config, controlPlanes, workers int) *cluster {
	t.Helper()
	config.Log = t.Output()
	l, err := lab.Up(t.Context(), config)
	must(t, err)
	c := &cluster{TB: t, lab: l, controlPlanes: []int{11, 12, 13}[:controlPlanes], workers: []int{21, 22, 23}[:workers], dir: t.TempDir()}
	t.Cleanup(func() {
		if t.Failed() && os.Getenv("KEDGE_KEEP") != "" {
			must(t, os.CopyFS(filepath.Join(os.Getenv("KEDGE_KEEP"), filepath.Base(t.Name())), os.DirFS(c.dir)))
			must(t, l.Keep())
			os.Exit(1) // the next test would need the lab
		}
		must(t, l.Down(context.Background()))
	})
	must(t, l.Start(t.Context(), c.hosts()...))
	c.file = l.ClusterFile(lab.OldVersion, c.controlPlanes, c.workers).Set("drain.timeout", "2m") // so that a stuck test ends soon
	return c
}

// step runs part of a story on the same cluster, and ends the story if it fails.
func (c *cluster) step(name string, body func(c *cluster)) {
	c.Helper()
	passed := c.TB.(*testing.T).Run(name, func(t *testing.T) {
		part := *c
		part.TB = t
		body(&part)
	})
	if !passed {
		c.FailNow()
	}
}

func (c *cluster) hosts() []int { return slices.Concat(c.controlPlanes, c.workers) }

func (c *cluster) runbook() runbook.Cluster {
	return runbook.Cluster{Lab: c.lab, ControlPlanes: c.controlPlanes, Workers: c.workers}
}

// on runs a script as root on a host, and gives its output without the last newline.
func (c *cluster) on(host int, script string, args ...any) string {
	c.Helper()
	if len(args) > 0 {
		script = fmt.Sprintf(script, args...)
	}
	out, err := c.lab.Host(host).Run(c.Context(), script)
	must(c, err)
	return strings.TrimSpace(out)
}

const adminKubectl = "kubectl --kubeconfig /etc/kubernetes/admin.conf "

func (c *cluster) kubectl(command string, args ...any) string {
	c.Helper()
	return c.on(c.controlPlanes[0], adminKubectl+command, args...)
}

// write puts a file beside the cluster file.
func (c *cluster) write(name, text string) string {
	c.Helper()
	path := filepath.Join(c.dir, name)
	must(c, os.MkdirAll(filepath.Dir(path), 0o755))
	must(c, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// api is a client with what `kedge kubeconfig` prints, which goes through the cluster's endpoint.
func (c *cluster) api() kubernetes.Interface {
	c.Helper()
	out, status := c.kedge("kubeconfig")
	if status != 0 {
		c.Fatalf("kedge kubeconfig: %s", out)
	}
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(out))
	must(c, err)
	config.Dial, config.QPS, config.WarningHandler = c.lab.DialContext, -1, rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(config)
	must(c, err)
	return client
}

// eventually polls a condition, and fails with its last complaint.
func (c *cluster) eventually(what string, check func() error) {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), 3*time.Minute)
	defer cancel()
	for err := check(); err != nil; err = check() {
		select {
		case <-ctx.Done():
			c.Fatalf("%s: %v", what, err)
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// until polls a script on a host until it succeeds.
func (c *cluster) until(host int, script string) {
	c.Helper()
	c.eventually(script, func() error { _, err := c.lab.Host(host).Run(c.Context(), script); return err })
}

func flags(pairs ...string) (args []any) {
	for pair := range slices.Chunk(pairs, 2) {
		args = append(args, map[string]any{"name": pair[0], "value": pair[1]})
	}
	return args
}
