package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"filippo.io/age"

	"kedge/lab"
	"kedge/plan"
)

const (
	allowRestore   = "--allow=restore=lab"
	upgradeArchive = "h11:/var/lib/kedge/backups/" + lab.OldVersion + "-before-" + lab.NewVersion + ".tar.gz"
)

func (c *cluster) restore(args ...string) outcome {
	c.Helper()
	return c.tryCommand("restore", nil, args...)
}

func (c *cluster) backUp(name string, args ...string) string {
	c.Helper()
	path := filepath.Join(c.dir, name)
	out, status := c.kedge(append([]string{"backup", path}, args...)...)
	if c.Log(out); status != 0 {
		c.FailNow()
	}
	return path
}

// objects lists every object with its UID, but for those that a running cluster makes and deletes by itself.
func (c *cluster) objects() []string {
	c.Helper()
	return strings.Split(c.on(11, `export KUBECONFIG=/etc/kubernetes/admin.conf
		kinds=$(kubectl api-resources --verbs=list -o name | grep -Ev '^(events|leases|pods|componentstatuses)(\.|$)' | paste -sd,)
		kubectl get "$kinds" -A -o jsonpath='{range .items[*]}{.kind} {.metadata.namespace}/{.metadata.name} {.metadata.uid}{"\n"}{end}'`), "\n")
}

func (c *cluster) hasAll(objects []string) {
	c.Helper()
	now := c.objects()
	c.equal("missing objects", slices.DeleteFunc(slices.Clone(objects), func(o string) bool { return slices.Contains(now, o) }), []string{})
	if c.Logf("compared %d objects", len(objects)); len(objects) < 200 {
		c.Error("that is too few to be all")
	}
}

// writes makes a ConfigMap, and returns the revision at which it did.
func (c *cluster) writes(name string) int64 {
	c.Helper()
	revision, err := strconv.ParseInt(c.kubectl("create configmap %s -o jsonpath={.metadata.resourceVersion}", name), 10, 64)
	must(c, err)
	return revision
}

func (c *cluster) lacks(configMap string) {
	c.Helper()
	c.equal("a write after the backup", c.kubectl("get configmap %s --ignore-not-found", configMap), "")
}

// encryptSecrets puts the key on the hosts by hand, so that only the archive can bring it back.
func (c *cluster) encryptSecrets() {
	key := make([]byte, 32)
	_, _ = rand.Read(key)
	for _, host := range c.controlPlanes {
		c.on(host, `install -D -m 600 /dev/stdin /srv/keys/encryption.yaml <<<'{"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration",
			"resources": [{"resources": ["secrets"], "providers": [{"aescbc": {"keys": [{"name": "first", "secret": "%s"}]}}]}]}'`, base64.StdEncoding.EncodeToString(key))
	}
	c.file.Set("kubeadm.cluster.apiServer.extraArgs", flags("encryption-provider-config", "/srv/keys/encryption.yaml"))
	c.file.Set("kubeadm.cluster.apiServer.extraVolumes", []any{map[string]any{"name": "keys", "hostPath": "/srv/keys", "mountPath": "/srv/keys", "readOnly": true}})
}

// TestRestore covers INVARIANTS rows 8, 15, 19, 20 and 21.
func TestRestore(t *testing.T) {
	inSuite(t, "recovery")
	const password = "correct-horse-battery"
	c := newCluster(t, 3, 1, lab.OldVersion)
	c.encryptSecrets()
	c.apply()
	c.kubectl("create secret generic precious --from-literal password=" + password)
	c.kubectl("create deployment web --image %s", lab.WebImage)
	c.kubectl("rollout status --timeout=1m deployment/web")
	workload := c.on(21, "pgrep -x web")
	readsSecret := func(c *cluster) {
		c.Helper()
		c.equal("the Secret", c.kubectl("get secret precious -o jsonpath={.data.password} | base64 -d"), password)
	}

	key, err := age.GenerateX25519Identity()
	must(t, err)
	identity := "--identity=" + c.write("backup.key", "\ufeff# saved on Windows\r\n"+key.String()+"\r\n")
	objects := c.objects()
	archive := c.backUp("lab.tar.gz.age", "--recipient", key.Recipient().String())
	seen := c.writes("later")

	c.step("refusals", func(c *cluster) {
		before := c.fingerprint(c.hosts()...)
		plain := c.backUp("lab.tar.gz")
		info, err := os.Stat(plain)
		must(c, err)
		c.equal("the mode", info.Mode(), fs.FileMode(0o600))
		data, err := os.ReadFile(plain)
		must(c, err)
		flipped := bytes.Clone(data)
		flipped[len(data)/2] ^= 1
		c.fails(c.restore(c.write("flipped.tar.gz", string(flipped)), allowRestore), "archive-damaged")
		c.fails(c.restore(c.write("short.tar.gz", string(data[:len(data)-4])), allowRestore), "archive-damaged", "cut short")
		c.fails(c.restore(archive, allowRestore), "archive-key", "--identity")
		c.fails(c.restore(archive, identity), "restore", "restore=lab", "every write")
		c.fails(c.restore("--from-member=h11", allowRestore), "quorum-holds")
		c.fails(c.restore(otherClusters, allowRestore), "other-cluster", "h11") // of the same name, version and addresses
		c.equal("the hosts", c.fingerprint(c.hosts()...), before)
	})

	c.step("every control plane wiped", func(c *cluster) {
		for _, host := range c.controlPlanes {
			must(c, c.lab.Host(host).Wipe(c.Context()))
		}
		c.Logf("restored in %.0f s", timed(func() { c.succeeds(c.restore(archive, identity, allowRestore)) }))
		c.hasAll(objects)
		c.lacks("later")
		readsSecret(c)
		c.on(11, "grep -q k8s:enc:aescbc:v1:first /var/lib/etcd/member/snap/db; ! grep -q %s /var/lib/etcd/member/snap/db", password)
		c.equal("the workload's process", c.on(21, "pgrep -x web"), workload)
		if now := c.writes("restored"); now < seen+1e7 {
			c.Errorf("the revision is %d, and was %d", now, seen)
		}
		c.contains(c.kubectl("get --raw '/api/v1/configmaps?watch=1&timeoutSeconds=3&resourceVersion=%d'", seen), `"code":410`)
		c.isSettledAt(lab.OldVersion)
		c.reachesServiceByName(12, 21)
		log, err := os.ReadFile(filepath.Join(c.dir, "apply.log"))
		must(c, err)
		for _, secret := range []string{"PRIVATE KEY", "AGE-SECRET", "aescbc", "client-key-data", password} {
			c.equal(secret+" in the log", bytes.Contains(log, []byte(secret)), false)
		}
	})

	c.step("quorum lost", func(c *cluster) {
		c.writes("last")
		c.until(11, adminKubectl+"--server https://10.77.0.11:6443 get configmap last")
		for _, host := range c.controlPlanes {
			must(c, c.lab.Host(host).PowerOff(c.Context()))
		}
		must(c, c.lab.Start(c.Context(), 11)) // so its member serves nobody
		c.fails(c.restore("--from-member=h11", allowRestore, "--wait=0"), "unaccounted", "powered-off=10.77.0.12")
		c.Logf("recovered in %.0f s", timed(func() {
			c.succeeds(c.restore("--from-member=h11", allowRestore, "--allow=powered-off=10.77.0.12,powered-off=10.77.0.13"))
		}))
		c.kubectl("get configmap last")
		readsSecret(c)
		c.controlPlanes = []int{11}
		c.file.Set("controlPlane.hosts", []string{"10.77.0.11"})
		c.isSettledAt(lab.OldVersion)
	})

	c.step("onto other hosts", func(c *cluster) {
		c.controlPlanes = []int{11, 14}
		must(c, c.lab.Start(c.Context(), 14))
		c.file.Set("controlPlane.hosts", []string{"10.77.0.11", "10.77.0.14"})
		seen := c.writes("recovered")
		c.fails(c.restore(archive, identity, allowRestore), "unaccounted", "powered-off=h13")
		c.succeeds(c.restore(archive, identity, allowRestore, "--allow=powered-off=h12,powered-off=h13"))
		c.lacks("recovered")
		readsSecret(c)
		if now := c.writes("again"); now < seen {
			c.Errorf("the revision went back from %d to %d", seen, now)
		}
		c.contains(c.kubectl("get node h14 -o jsonpath={.spec.taints}"), "node-role.kubernetes.io/control-plane")
		c.isSettledAt(lab.OldVersion)
		c.equal("h11 in the files of h14", c.on(14, "grep -rlE 'h11|10.77.0.11' /etc/kubernetes/manifests /var/lib/kubelet/kubeadm-flags.env || true"), "")
	})
}

// otherClusters is the format's compatibility test.
var otherClusters, _ = filepath.Abs("../testdata/backups/format-1.tar.gz")

// TestUndoUpgrade covers INVARIANTS rows 5, 10 and 20.
func TestUndoUpgrade(t *testing.T) {
	inSuite(t, "recovery")
	c := newCluster(t, 1, 1)
	c.apply()
	c.writes("earlier")
	c.file.Set("kubernetes", lab.NewVersion)
	c.apply()
	c.writes("later")
	c.workers = []int{21, 22} // one that the archive does not know
	must(t, c.lab.Start(t.Context(), 22))
	c.file.Set("workers", []any{map[string]any{"name": "general", "hosts": []string{"10.77.0.21", "10.77.0.22"}}})
	c.apply()

	c.fails(c.restore(upgradeArchive, allowRestore), "restore-version", lab.OldVersion)
	c.file.Set("kubernetes", lab.OldVersion)
	if killed := c.tryCommand("restore", at(plan.StepDone, "h11", "restore/stop", kill), upgradeArchive, allowRestore); killed.ok || len(killed.problems) > 0 {
		t.Fatalf("kedge was not killed: %+v", killed.problems)
	}
	c.refuses(c.plan(), "restore-open")
	must(t, c.lab.Host(11).PowerOff(t.Context()))
	must(t, c.lab.Start(t.Context(), 11))
	c.equal("the static pods after a reboot", c.on(11, "ls /etc/kubernetes/manifests"), "")
	c.succeeds(c.restore(upgradeArchive, allowRestore))

	c.isSettledAt(lab.OldVersion)
	c.kubectl("get configmap earlier")
	c.lacks("later")
	for _, host := range c.hosts() {
		c.contains(c.on(host, "/proc/$(systemctl show --value -p MainPID kubelet)/exe --version"), lab.OldVersion)
		c.until(host, fmt.Sprintf("/proc/$(pgrep -x kube-proxy)/exe --version | grep %s", lab.OldVersion))
	}
	c.contains(c.on(11, "cat /var/lib/kedge/replaced/*/manifests/kube-apiserver.yaml"), "kube-apiserver:v"+lab.NewVersion)
	c.on(11, "grep -q configmaps/default/later /var/lib/etcd/replaced-*/member/snap/db; tar -tf /var/lib/kedge/replaced/*/files.tar | grep pki/ca.key")
	c.reachesServiceByName(21, 22)
}

// TestRestoreAcrossEtcdMinors restores with the one image that has no program for it, and then undoes the move to 3.6
// (INVARIANTS row 7). The certificates are short-lived, and so are renewed as expired ones would be.
func TestRestoreAcrossEtcdMinors(t *testing.T) {
	inSuite(t, "recovery")
	const before, after = "1.33.4", "1.34.0"
	c := newCluster(t, 1, 0, before, after)
	c.file.Set("kubernetes", before)
	c.apply()
	c.file.Set("kubernetes", after).Set("kubeadm.cluster.certificateValidityPeriod", "12h")
	c.apply()
	etcdRuns := func(series string) {
		c.until(11, `curl -s http://127.0.0.1:2381/metrics | grep 'etcd_cluster_version{cluster_version="`+series+`"} 1'`)
	}
	c.writes("upgraded")
	archive := c.backUp("lab.tar.gz.age", "--passphrase-file", c.write("passphrase", "open sesame\n"))
	ends := c.expiries()
	c.writes("later")

	c.succeeds(c.restore(archive, allowRestore, "--passphrase-file", c.write("on-windows", "\ufeffopen sesame\r\n")))
	c.kubectl("get configmap upgraded")
	c.lacks("later")
	c.expiriesMovedSince(ends)
	etcdRuns("3.6")
	c.isSettledAt(after)

	c.file.Set("kubernetes", before)
	delete(c.file["kubeadm"].(map[string]any), "cluster")
	c.succeeds(c.restore("h11:/var/lib/kedge/backups/"+before+"-before-"+after+".tar.gz", allowRestore))
	c.lacks("upgraded")
	etcdRuns("3.5")
	c.isSettledAt(before)
}
