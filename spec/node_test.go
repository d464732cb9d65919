package spec

import (
	"strings"
	"testing"
	"time"
)

func TestNodes(t *testing.T) {
	c := load(t, minimal+`
kubelet: {maxPods: 100}
kubeletArgs: {a: top, b: top}
drain: {emptyDir: refuse}
hooks: {ready: [one]}
os: {modules: [m1], files: [{path: /a, content: top}, {path: /b, content: top}]}
workers:
  - name: pool
    hosts: [{ssh: w1, labels: {x: host}}, w2]
    labels: {x: group, y: group}
    taints: []
    kubelet: {failSwapOn: false}
    kubeletArgs: {b: group}
    drain: {timeout: 1m}
    hooks: {ready: [two, {run: one, timeout: 1s}]}
    os: {swap: keep, modules: [m2, m1], files: [{path: /a, content: group}]}
`)
	dir := c.Hooks.Ready[0].Dir
	top := Settings{
		KubeletArgs: map[string]string{"a": "top", "b": "top"},
		OS:          OS{Swap: "disable", Modules: []string{"m1"}, Files: c.OS.Files},
		Drain:       Drain{10 * time.Minute, "refuse"},
		Hooks:       c.Hooks,
	}
	pool := Settings{
		Kubelet:     Object{"failSwapOn": false},
		KubeletArgs: map[string]string{"a": "top", "b": "group"},
		OS:          OS{Swap: "keep", Modules: []string{"m1", "m2"}, Files: []File{{Path: "/a", Content: "group", Mode: 0o644}, c.OS.Files[1]}},
		Drain:       Drain{time.Minute, "refuse"},
		Hooks:       Hooks{Ready: []Hook{{Run: "one", Timeout: time.Second, Dir: dir}, {Run: "two", Timeout: 5 * time.Minute, Dir: dir}}},
	}
	equal(t, c.Nodes(), []Node{
		{Host{SSH: "cp1"}, top, "controlPlane.hosts[0]", ControlPlaneGroup, nil, nil},
		{Host{SSH: "w1", Labels: map[string]string{"x": "host", "y": "group"}}, pool, "workers[0].hosts[0]", "pool", []Taint{}, nil},
		{Host{SSH: "w2", Labels: map[string]string{"x": "group", "y": "group"}}, pool, "workers[0].hosts[1]", "pool", []Taint{}, nil},
	})
}

func TestWindow(t *testing.T) {
	for written, want := range map[string]int{"": 1, "3": 3, "1%": 1, "25%": 2, "100%": 10} {
		equal(t, Workers{MaxUnavailable: written, Group: Group{Hosts: make([]Host, 10)}}.Window(), want)
	}
}

func TestDigest(t *testing.T) {
	const text = minimal + `
ssh: {key: id, sudoPassword: {file: password}}
hooks: {ready: [{local: a}]}
kubeadm: {patches: p}
addons: [{name: a, manifest: p/etcd.yaml}]
workers: [{name: a, hosts: [w1], os: {files: [{path: /a, source: a}]}}]
`
	digest := func(text string, changed ...string) string {
		c := load(t, text, append([]string{"password", "one", "a", "\xff", "p/etcd.yaml", "a: b"}, changed...)...)
		first := c.Digest()
		equal(t, c.Digest(), first)
		return first
	}
	want := digest(text)
	equal(t, digest("# in another folder\n"+text, "password", "two"), want)
	for name, other := range map[string]string{
		"version":  digest(strings.Replace(text, "1.32.3", "1.32.4", 1)),
		"taints":   digest(strings.Replace(text, "[cp1]", "[cp1], taints: []", 1)),
		"manifest": digest(strings.Replace(text, "p/etcd.yaml", "p", 1)),
		"source":   digest(text, "a", "\xfe"),
		"patch":    digest(text, "p/etcd.yaml", "a: c"),
	} {
		if other == want {
			t.Errorf("the digest misses a change of %s", name)
		}
	}
}
