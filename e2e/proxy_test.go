package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"kedge/lab"
)

const (
	marker = "zqMARKERqz"
	// awkward means something to every shell, unit, URL and configuration file on the way.
	awkward = ` 'a' "b" $HOME %h %41 \n ; # @ : / & ` + "`id`"
)

// behindProxy starts a proxy and a registry that both want a password. The lab resolves no name, so they are the only way to lab.test.
func (c *cluster) behindProxy(proxyPassword, registryPassword string) (proxy string) {
	site := c.site()
	secure := c.serveTLS(func(w http.ResponseWriter, r *http.Request) {
		wanted, private := map[string]string{"mirror.lab.test": "puller", "private.lab.test": "owner"}[r.Host]
		if user, password, _ := r.BasicAuth(); private && (user != wanted || password != registryPassword) {
			w.Header().Set("WWW-Authenticate", `Basic realm="lab"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		site.ServeHTTP(w, r)
	})
	for _, host := range c.hosts() {
		c.put(host, "/etc/apt/sources.list", "deb http://debian.lab.test/debian/ /\n")
	}
	return "http://" + c.serve(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("a user:"+proxyPassword)):
			w.WriteHeader(http.StatusProxyAuthRequired)
		case !strings.HasSuffix(r.URL.Hostname(), ".lab.test"):
			w.WriteHeader(http.StatusForbidden)
		case r.Method != http.MethodConnect:
			site.ServeHTTP(w, r)
		default:
			server, err := c.lab.DialContext(r.Context(), "tcp", secure)
			if err != nil {
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			client, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
			_, _ = io.Copy(client, server)
			_ = client.Close()
		}
	})
}

// What any user of a host can see of its processes and units, each line once.
const sampler = `while [ ! -e /root/enough ]; do
		cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' '\n'; systemctl show 'kedge-*' containerd kubelet; sleep 0.1
	done | awk '!seen[$0]++' >/root/seen.part; mv /root/seen.part /root/seen`

// TestProxyAndSecrets builds a cluster that reaches nothing directly (pkg-09, pkg-10, cri-05), with a marker in every kind of secret (invariant 21).
func TestProxyAndSecrets(t *testing.T) {
	inSuite(t, "hosts")
	c := newCluster(t, 1, 1)
	secret := func(name string) (string, map[string]any) {
		text := name + marker + awkward
		return text, map[string]any{"file": c.write(name+` "$x" %y`, text+"\n")}
	}
	sudoPassword, sudoSecret := secret("sudo")
	proxyPassword, proxySecret := secret("proxy")
	registryPassword, registrySecret := secret("registry")
	certificate, key := c.authority()
	proxy := c.behindProxy(proxyPassword, registryPassword)
	for _, host := range c.hosts() {
		c.put(host, "/root/login", lab.User+":"+sudoPassword+"\n")
		c.on(host, `chpasswd </root/login; rm /root/login; sed -i s/NOPASSWD:// /etc/sudoers.d/ops
			echo https_proxy=http://10.77.0.1:9 >>/etc/environment; systemctl set-environment http_proxy=http://10.77.0.1:9`)
		c.put(host, "/root/sample", sampler)
		c.on(host, "systemd-run sh /root/sample")
	}
	const oddPath = `/etc/odd dir/'a' "b" $HOME %h *.conf`
	content := "file" + marker + "\n" + awkward + "\n"
	mirrored := map[string]any{"mirrors": []string{"https://mirror.lab.test"}, "username": "puller", "password": registrySecret}
	c.file.Set("ssh.sudoPassword", sudoSecret).
		Set("httpProxy", map[string]any{"http": proxy, "https": proxy, "username": "a user", "password": proxySecret}).
		Set("repository", map[string]any{"url": "https://packages.lab.test/core:/stable:/v{minor}/deb/"}).
		Set("registries", map[string]any{"registry.k8s.io": mirrored, "ghcr.io": mirrored, "private.lab.test": map[string]any{"username": "owner", "password": registrySecret}}).
		Set("pki.ca", map[string]any{"cert": c.write("ca.crt", certificate), "key": map[string]any{"file": c.write("ca.key", key)}}).
		Set("os.files", []any{map[string]any{"path": oddPath, "mode": "0600", "content": content}}).
		Set("kubeletArgs", map[string]any{"provider-id": "lab://" + awkward}).
		Set("addons", []any{map[string]any{"name": "app", "content": fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: app, namespace: default}, stringData: {password: addon%s}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: app, namespace: default}, spec: {selector: {matchLabels: {app: app}},
  template: {metadata: {labels: {app: app}}, spec: {containers: [{name: web, image: private.lab.test/lab/web:1}]}}}}`, marker)}})

	seen := map[string]string{}
	run := func(c *cluster, args ...string) string {
		c.Helper()
		out, status := c.kedge(args...)
		if seen["kedge "+args[0]] += out; status != 0 {
			c.Fatalf("kedge %s: %s", args, out)
		}
		return out
	}
	log, saved := filepath.Join(c.dir, "apply.log"), filepath.Join(c.dir, "saved.plan")
	workers := c.file["workers"]
	const containerdRun = "systemctl show containerd --property=InvocationID"

	c.step("create", func(c *cluster) {
		delete(c.file, "workers")
		run(c, "plan", "--json")
		run(c, "plan", "--verbose", "--out", saved)
		run(c, "apply", "--verbose", "--plan", saved, "--log", log)
		c.equal("the file", c.on(11, "cat /etc/odd*/*"), strings.TrimSpace(content))
		c.equal("its path", c.on(11, "find /etc/odd* -type f -printf '%m %p'"), "600 "+oddPath)
		c.equal("the kubelet's flag", c.kubectl("get node h11 -o jsonpath={.spec.providerID}"), "lab://"+awkward)
		c.equal("proxies in pods", c.kubectl("get pods -A -o yaml | grep -i 'https*_proxy' || true"), "")
	})
	c.step("a new node restarts no containerd", func(c *cluster) {
		before := c.on(11, containerdRun)
		c.file["workers"] = workers
		seen["events"] = fmt.Sprintf("%+v", c.apply())
		c.equal("containerd", c.on(11, containerdRun), before)
		c.equal("NO_PROXY", c.on(21, `tr '\0' '\n' </proc/$(pidof containerd)/environ | grep ^NO_PROXY=`),
			"NO_PROXY=localhost,127.0.0.1,::1,10.77.0.11,.svc,.cluster.local,10.244.0.0/16,10.96.0.0/12,10.77.0.11,10.77.0.21")
		c.on(21, "apt-get --error-on=any update")
		c.appliesNothing()
	})
	c.step("images", func(c *cluster) {
		var listed struct{ Images []string }
		must(c, json.Unmarshal([]byte(run(c, "images", "--json")), &listed))
		pulled := strings.Fields(c.on(11, `crictl images | awk 'NR > 1 { print $1 ":" $2 }'`))
		slices.Sort(pulled)
		c.equal("images", listed.Images, pulled)
		c.file.Set("kubernetes", lab.NewVersion)
		text := run(c, "images")
		c.contains(text, "# From https://packages.lab.test/core:/stable:/v1.32/deb/: kubeadm="+lab.NewVersion)
		c.contains(text, "\nregistry.k8s.io/kube-proxy:v"+lab.NewVersion+"\n")
		c.equal("leftovers", c.on(11, "ls -d /var/lib/kedge*"), "/var/lib/kedge")
		c.file.Set("kubernetes", lab.OldVersion)
	})
	c.step("no secret is to be seen", func(c *cluster) {
		c.write("proxy "+`"$x" %y`, "wrong"+marker)
		c.file.Set("kubernetes", lab.NewVersion)
		seen["a refusal"], _ = c.kedge("plan", "--verbose")
		c.contains(seen["a refusal"], "407")
		c.write("proxy "+`"$x" %y`, proxyPassword)
		c.file.Set("kubernetes", lab.OldVersion)
		for _, path := range []string{log, saved} {
			text, err := os.ReadFile(path)
			must(c, err)
			seen[path] = string(text)
		}
		keyLine := strings.Split(key, "\n")[1]
		for _, host := range c.hosts() {
			c.until(host, "touch /root/enough; test -e /root/seen")
			seen[fmt.Sprint("processes on ", host)] = c.on(host, "cat /root/seen")
			c.contains(seen[fmt.Sprint("processes on ", host)], "/run/kedge-setup/kubeadm.yaml") // the samples did catch kubeadm
			seen[fmt.Sprint("the journal on ", host)] = c.on(host, "journalctl --all --output=export")
			c.equal("files that others can read", c.on(host, `find /etc /run /tmp /var /home -path /var/lib/containerd -prune -o -path /run/containerd -prune -o -type f -perm /044 -print0 |
				xargs -0 grep -lsF -e %s -e %s || true`, marker, keyLine), "")
		}
		leak := regexp.MustCompile(`.{0,80}(` + marker + `|` + regexp.QuoteMeta(keyLine) + `|` + base64.RawStdEncoding.EncodeToString([]byte("addon"+marker)) + `|\b[a-z0-9]{6}\.[a-z0-9]{16}\b).{0,40}`)
		for where, text := range seen {
			for line := range strings.Lines(text) {
				if found := leak.FindString(line); found != "" {
					c.Errorf("%s: %s", where, found)
					break
				}
			}
		}
	})
	c.step("the proxy and the logins leave with their keys", func(c *cluster) {
		plain := c.lab.ClusterFile(lab.OldVersion, nil, nil)
		delete(c.file, "httpProxy")
		c.file.Set("registries", plain["registries"]).Set("repository", plain["repository"])
		c.apply()
		c.equal("left", c.on(21, `grep -rlsF %s /etc/apt /etc/containerd /var/lib/kedge /proc/$(pidof containerd)/environ || true`, marker), "")
	})
}
