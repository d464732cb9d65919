package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kedge/lab"
)

const loadInterval = 50 * time.Millisecond

// tally is what a load saw.
type tally struct {
	sent     int
	failures []string
}

// load makes 20 requests a second, none of them repeated, until the returned function is called.
func (c *cluster) load(timeout time.Duration, request func(ctx context.Context, n int) error) (stop func() tally) {
	var seen tally
	var mu sync.Mutex
	var running sync.WaitGroup
	ticking, cancel := context.WithCancel(c.Context())
	running.Go(func() {
		ticker := time.NewTicker(loadInterval)
		defer ticker.Stop()
		for ; ticking.Err() == nil; <-ticker.C {
			n := seen.sent
			seen.sent++
			running.Go(func() {
				ctx, cancel := context.WithTimeout(c.Context(), timeout)
				defer cancel()
				if err := request(ctx, n); err != nil {
					mu.Lock()
					defer mu.Unlock()
					seen.failures = append(seen.failures, fmt.Sprintf("%s request %d: %v", time.Now().Format("15:04:05.0"), n, err))
				}
			})
		}
	})
	return func() tally {
		cancel()
		running.Wait()
		return seen
	}
}

func (c *cluster) noneFailed(what string, seen tally) {
	c.Helper()
	c.Logf("%s: %d requests, %d failed", what, seen.sent, len(seen.failures))
	if seen.sent < 100 || len(seen.failures) > 0 {
		c.Errorf("%s: %q", what, seen.failures[:min(10, len(seen.failures))])
	}
}

// useAPI reads and writes by turns through the endpoint. Its end checks that no request failed and no write was lost.
func (c *cluster) useAPI() (end func()) {
	c.kubectl("create namespace load")
	configMaps := c.api().CoreV1().ConfigMaps("load")
	var written sync.Map
	stop := c.load(30*time.Second, func(ctx context.Context, n int) error {
		if n%2 == 0 {
			_, err := configMaps.List(ctx, metav1.ListOptions{Limit: 1})
			return err
		}
		created, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("write-", n)}}, metav1.CreateOptions{})
		if err == nil {
			written.Store(created.Name, true)
		}
		return err
	})
	return func() {
		c.noneFailed("the API", stop())
		stored, err := configMaps.List(c.Context(), metav1.ListOptions{})
		must(c, err)
		for name := range written.Range {
			if !slices.ContainsFunc(stored.Items, func(item corev1.ConfigMap) bool { return item.Name == name }) {
				c.Errorf("the acknowledged write %s is lost", name)
			}
		}
	}
}

// watchAPI gives, at its end, for how long in all the API did not answer a read.
func (c *cluster) watchAPI() (end func() time.Duration) {
	reader := c.api().CoreV1().RESTClient()
	stop := c.load(2*time.Second, func(ctx context.Context, _ int) error {
		return reader.Get().Resource("namespaces").Name("default").MaxRetries(0).Do(ctx).Error()
	})
	return func() time.Duration { return time.Duration(len(stop().failures)) * loadInterval }
}

const webPort = 30080

// deployWeb runs a Service of some replicas under a budget.
func (c *cluster) deployWeb(replicas int, budget string) {
	c.Helper()
	c.kubectl(`apply -f - <<END
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: %d
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: %q, readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1}}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: NodePort, selector: {app: web}, ports: [{port: 8080, nodePort: %d}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {selector: {matchLabels: {app: web}}, %s}
END`, replicas, lab.WebImage, webPort, budget)
	c.kubectl("rollout status --timeout=2m deployment/web")
	c.kubectl("wait --for=jsonpath={.status.currentHealthy}=%d pdb/web", replicas)
}

// useWeb calls the Service through each node in turn. Its end checks that every request was answered.
func (c *cluster) useWeb() (end func()) {
	client := http.Client{Transport: &http.Transport{DialContext: c.lab.DialContext, DisableKeepAlives: true}}
	get := func(ctx context.Context, n int) error {
		url := fmt.Sprintf("http://%s:%d", c.lab.Host(c.hosts()[n%len(c.hosts())]).Address(), webPort)
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		if _, err := io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s, %w", url, response.Status, err)
		}
		return nil
	}
	for n := range c.hosts() {
		c.eventually("the Service", func() error { return get(c.Context(), n) })
	}
	stop := c.load(10*time.Second, get)
	return func() { c.noneFailed("the Service", stop()) }
}
