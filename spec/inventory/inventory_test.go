package inventory

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"kedge/spec"
)

func options() Options {
	return Options{Defaults: spec.Cluster{Name: "kubernetes", Kubernetes: spec.VersionOf("1.37.2")}, Dir: "/cluster", Folder: "files"}
}

// inFolder moves to a new folder with files given as name, content, name, content.
func inFolder(t *testing.T, files ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for file := range slices.Chunk(files, 2) {
		if err := errors.Join(os.MkdirAll(filepath.Dir(file[0]), 0o700), os.WriteFile(file[0], []byte(file[1]), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
}

// hostsOf is a cluster's hosts and logins on one line.
func hostsOf(c spec.Cluster) string {
	describe := func(hosts []spec.Host) string {
		var words []string
		for _, host := range hosts {
			word := strings.TrimPrefix(host.Name+"="+host.SSH, "=")
			if len(host.Addresses) > 0 {
				word += fmt.Sprint(host.Addresses)
			}
			words = append(words, word)
		}
		return strings.Join(words, " ")
	}
	parts := []string{describe(c.ControlPlane.Hosts)}
	for _, workers := range c.Workers {
		parts = append(parts, workers.Name+": "+describe(workers.Hosts))
	}
	if c.SSH.User+c.SSH.Key != "" {
		parts = append(parts, strings.TrimSpace("as "+strings.TrimSpace(c.SSH.User+" "+c.SSH.Key)))
	}
	if jump := c.SSH.Jump; jump != nil {
		parts = append(parts, strings.TrimSpace("via "+jump.SSH+" "+jump.Key))
	}
	return strings.Join(parts, " | ")
}

// allOf is all that a draft shows or writes. It fails if the cluster file does not load.
func allOf(t *testing.T, draft Draft) string {
	t.Helper()
	text, err := spec.Format(draft.Cluster, draft.Notes)
	if err == nil {
		err = spec.Check(text)
	}
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return string(slices.Concat(append(slices.Collect(maps.Values(draft.Files)), text)...))
}

// In these, hunter2 is always a secret.
var examples = []struct {
	name, text, hosts string
	says              []string
}{
	{
		"ranges", "[masters]\ncp-[08:12:2].lan:2222\n[workers]\nr[a:b]n[:1]\n[fd00::1]:2200\nfd00::[2:3]",
		"cp-08.lan:2222 cp-10.lan:2222 cp-12.lan:2222 | workers: ran0 ran1 rbn0 rbn1 [fd00::1]:2200 fd00::2 fd00::3", nil,
	},
	{
		"quoting", `[masters] # and a comment
a ansible_host="10.0.0.1" ansible_user='ann'#b=c
[all:vars]
ansible_private_key_file = "~/my keys/a#1" # the key`, "a=10.0.0.1 | as ann ~/my keys/a#1", nil,
	},
	{
		"precedence", `[z:children]
masters
[z:vars]
ansible_user=parent
[masters]
a
b ansible_user=own
c
d ansible_ssh_user=older ansible_user=newer
[masters:vars]
ansible_user=child
[first]
c
[z:children]
first
[first:vars]
ansible_user=priority
ansible_group_priority=2
[all:vars]
ansible_user=all`, "child@a own@b priority@c older@d", nil,
	},
	{
		"YAML", `---
all:
  vars: &login {ansible_user: ann, kube_version: 1.30}
  children:
    kube_control_plane:
      hosts:
        Node_1: {<<: *login, ansible_host: 10.0.0.9, ansible_host: 10.0.0.1, ip: 10.1.0.1}
    kube_node:
      hosts:
        10.0.0.[2:3]:
        10.0.0.4: {node_taints: ["gpu=yes:NoSchedule"], node_labels: {gpu: true}}`,
		"node-1=10.0.0.1[10.1.0.1] | kube-node: 10.0.0.2 10.0.0.3 | kube-node-2: 10.0.0.4 | as ann",
		[]string{"kubernetes: 1.30.0", `gpu: "true"`, "{key: gpu, value: \"yes\", effect: NoSchedule}", "Renamed"},
	},
	{
		"ansible-inventory --list", `{"_meta": {"hostvars": {"a": {"ansible_host": {"__ansible_unsafe": "10.0.0.1"}, "ansible_port": 2222}}},
"all": {"children": ["ungrouped", "masters"]}, "masters": {"hosts": ["a"]}}`, "a=10.0.0.1:2222", nil,
	},
	{
		"secrets", `all:
  vars:
    ansible_password: hunter2
    ansible_become_pass: !vault hunter2
    ansible_user: "{{ db_password }}"
    db_password: hunter2
    ansible_ssh_private_key_file: "-----BEGIN OPENSSH PRIVATE KEY----- hunter2"
    ansible_ssh_common_args: -o ProxyCommand="sshpass -p hunter2 ssh -W %h:%p gate"
    control_plane_endpoint: https://ann:hunter2@api.lan:6443
masters: {hosts: a}`, "a",
		[]string{"login password was not copied", "sudo password", "work out their values: ansible_user", "is no path", "ProxyCommand", "endpoint: api.lan:6443"},
	},
	{
		"templates", `[bastion]
gate ansible_host=203.0.113.1
[masters]
a ip=10.0.0.1
[masters:vars]
ansible_host={{ ip }}
ansible_user={{ who | default('ann') }}
ansible_private_key_file={{ lookup('env', 'HOME') }}/{{ inventory_hostname }}
ansible_ssh_common_args='-o ProxyCommand="ssh -qW %h:%p {{ ansible_user }}@{{ hostvars[groups.bastion[0]].ansible_host }} -p2200 -i /gate"'`,
		"a=10.0.0.1[10.0.0.1] | as ann ~/a | via ann@203.0.113.1:2200 /gate", nil,
	},
	{
		"the bastion is a node", "[bastion]\ngate ansible_host=203.0.113.1\n[kube_control_plane]\na ansible_host=203.0.113.1\n[kube_node]\n10.0.0.2",
		"a=203.0.113.1 | kube-node: 10.0.0.2", []string{"Host 10.0.0.2\n  ProxyJump 203.0.113.1\nMatch all"},
	},
	{
		"other groups", "[K8s_Masters]\na\n[db_master]\nb\n[workers]\nc\n[gpu-workers]\nd\n[jenkins_agents]\ne\n[del-worker]\nf\n[nodes]\na\nc\nlb",
		"a | workers: c | gpu-workers: d", []string{"can name them: b, e, f, lb."},
	},
	{"Ansible's own machine", "[control]\nlocalhost\n[masters]\na", "a", nil},
	{"roles as variables", "a role=master\nb role=worker", "a | worker: b", nil},
	{
		"Terraform's unpaired lists", `{"master_ip": ["10.0.0.1", "fe80::1"], "workers": {"a": "203.0.113.2"}, "worker1_private_ip": "10.0.0.2"}`,
		"10.0.0.1 | worker: 10.0.0.2 | workers: 203.0.113.2", []string{"has already: 10.0.0.2."},
	},
	{"k3s", "[server]\na\n[agent]\nb", "a | agent: b", nil},
	{"no groups", "kmaster\nkworker1\nnfs", "kmaster | general: kworker1", []string{"can name them: nfs."}},
	{"some control planes work", "[masters]\na\nb\n[workers]\na", "a b", []string{"would let pods run on: a."}},
	{
		"a setting that cannot stand", "[masters]\na\n[all:vars]\npod_cidr=10.0.0.0/16\nservice_cidr=10.0.0.0/20\nnetwork_plugin=calico",
		"a", []string{"network were left out: 10.0.0.0/20 overlaps", "plugin: none"},
	},
	{
		"Vagrant", vagrantOutput, "cp1=cp1 | general: w1=w1",
		[]string{"Host cp1\n  HostName 127.0.0.1\n  User vagrant\n  Port 2222\n  IdentityFile \"/home/ann/my vms/cp1/private_key\"\n"},
	},
	{
		"Vagrant's names tell nothing", "Host lb\n LogLevel FATAL\nHost one\n LogLevel FATAL\nHost two\n LogLevel FATAL",
		"one=one | general: two=two", []string{"the first is taken"},
	},
	{"Lima", limaOutput, "lima-cp1", []string{"config: /Users/ann/.lima/cp1/ssh.config", "not running: old."}},
	{
		"Lima, several", limaOutput + `{"name":"w1","status":"Running","dir":"/lima/w1"}`, "lima-cp1 | general: lima-w1",
		[]string{"Include /Users/ann/.lima/cp1/ssh.config\n  Include /lima/w1/ssh.config\n", "user-v2"},
	},
	{
		"Terraform's lists", `{"k8s_master_public_ip": {"value": "203.0.113.1"}, "k8s_master_private_ip": {"value": "10.0.0.1"},
"worker_public_ips": {"value": ["203.0.113.2", "203.0.113.3"]}, "worker_nodes_private_ips": {"value": ["10.0.0.2", "10.0.0.3"]},
"all_ips": {"value": ["203.0.113.1", "203.0.113.2"]}, "master_subnet": {"value": "10.0.0.0/24"}, "master_lb_ip": {"value": "203.0.113.9"},
"ssh_user": {"value": "ubuntu"}, "ssh_private_key_path": {"value": "~/k"}, "ssh_private_key": {"value": "hunter2", "sensitive": true},
"master_password": {"value": "hunter2"}, "api_endpoint": {"value": "https://api.lan:6443"}}`,
		"203.0.113.1[10.0.0.1] | worker: 203.0.113.2[10.0.0.2] 203.0.113.3[10.0.0.3] | as ubuntu ~/k",
		[]string{"endpoint: api.lan:6443", "not carried over: master_password, master_subnet, ssh_private_key."},
	},
	{
		"Terraform's objects", `{"bastion_ip": {"value": "203.0.113.1"}, "nodes": {"value": [
{"name": "a", "role": "control-plane", "ip": "10.0.0.1/24", "gateway": "10.0.0.254"}, {"name": "b", "role": "worker", "ip": "10.0.0.2/24", "gateway": "10.0.0.254"}]}}`,
		"a=10.0.0.1 | worker: b=10.0.0.2 | via 203.0.113.1", nil,
	},
	{
		"Terraform's maps", `{"vm_ips": {"value": {"cp-1": "10.0.0.1", "worker-1": "10.0.0.2"}}, "login": {"value": "ssh -i ~/k ann@10.0.0.1"}}`,
		"ann@10.0.0.1 | general: 10.0.0.2", []string{"Host 10.0.0.1\n  IdentityFile ~/k"},
	},
	{
		"KubeOne", `{"kubeone_hosts": {"value": {"control_plane": {"public_address": ["203.0.113.1"], "private_address": ["10.0.0.1"], "ssh_user": "root", "ssh_port": "2222", "untaint": true}}},
"kubeone_static_workers": {"value": {"big": {"private_address": ["10.0.0.2"], "hostnames": ["w"], "ssh_user": "root", "bastion": "203.0.113.1", "labels": {"a": "b"}}}}}`,
		"203.0.113.1:2222[10.0.0.1] | big: w=10.0.0.2 | as root", []string{"taints: []", "a: b", "ProxyJump 203.0.113.1"},
	},
}

func TestExamples(t *testing.T) {
	for _, example := range examples {
		t.Run(example.name, func(t *testing.T) {
			windows, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(example.text, "\n", "\r\n"))
			for _, text := range []string{example.text, windows} {
				draft, err := Read("-", strings.NewReader(text), options())
				if err != nil {
					t.Fatal(err)
				}
				all := allOf(t, draft)
				if got := hostsOf(draft.Cluster); got != example.hosts || strings.Contains(all, "hunter2") {
					t.Fatalf("got  %s\nwant %s\n%s", got, example.hosts, all)
				}
				for _, words := range example.says {
					if !strings.Contains(all, words) {
						t.Fatalf("no %q in:\n%s", words, all)
					}
				}
			}
		})
	}
}

var faults = []struct{ text, says string }{
	{"# nothing\n", "empty"},
	{"[masters]\n", "has no hosts"},
	{"[masters]\na[1:999999999]", "input:2: the inventory has more than 10000 hosts"},
	{"[masters]\na[1:99999999999999999999999]", "more than 10000 hosts"},
	{"[masters]\na[1:999]a[1:999]b[1:999]", "more than 10000 hosts"},
	{"[masters]\na[01:100]", "different lengths"},
	{"[masters]\na[3:1]", "backwards"},
	{"[masters]\na[1-3]", "starts no range"},
	{"[masters]\na\n[masters:children]\nb\n[b:children]\nmasters", "among its own children"},
	{"[masters:children]\nmatsers", "input:2: the group matsers has no section"},
	{"[masters:var]", "no known type"},
	{"[my masters]", "not a section's header"},
	{"[masters]\na ansible_password=x hunter2", "word 3"},
	{"[masters]\na ansible_password='hunter2", "quote is not closed"},
	{"[masters]\na ansible_host=ann:hunter2@10.0.0.1", "not a plain user name"},
	{"[masters]\nann:hunter2@10.0.0.1", "user:password@host"},
	{"[masters]\na\n[all:vars]\nansible_password: hunter2", "input:4: expected key=value"},
	{"[masters]\na ansible_host=<IP>", `"<IP>", is not a host name`},
	{"[masters]\na ansible_host=10.0.0.300", "is not a host name"},
	{"[masters]\na ansible_port=0", "port of a"},
	{"[masters]\na ip=127.0.0.1", "input:2: a: other nodes cannot reach"},
	{"[masters]\na ansible_host={{a}} a={{a}}{{a}}", "only Ansible can fill in"},
	{"[masters]\n${ip}", "template"},
	{"[masters]\na ansible_host=h\nb ansible_host=H", "a and b both have the SSH address h:22"},
	{"[prod_masters]\na\n[test_masters]\nb", "different clusters: prod_masters, test_masters"},
	{"[web]\na\nb", "the groups with hosts are web"},
	{"all:\n  vars: {ansible_password: *hunter2}", "not valid YAML"},
	{"masters:\n  hosts:\n    a:\n    ansible_host: 10.0.0.1", "input:4: the host \"ansible_host\" has a value"},
	{"masters:\n  host: {a: }", `key "host"`},
	{"all: &a {children: {b: *a}}", "nested more than"},
	{"plugin: amazon.aws.aws_ec2", "ansible-inventory"},
	{"$ANSIBLE_VAULT;1.1;AES256\n3132", "Vault"},
	{"Host *\n User ann", "no Host line names a single machine"},
	{"Host work\n User ann\nHost home\n User ann", "--control-plane"},
	{"NAME STATUS SSH\na Running 127.0.0.1:1", "--json"},
	{`{"name": "a", "status": "Stopped"}`, "none of the instances is running"},
	{`master_ip = "10.0.0.1"`, "terraform output -json"},
	{"{}", "no Terraform outputs"},
	{"{\"a\":\n1,}", "input:2: this is not valid JSON"},
	{`{"bucket": {"value": "b"}}`, "the outputs are bucket"},
	{`{"kubeone_hosts": {"value": {"control_plane": {"public_address": ["a", "b"], "hostnames": ["a"]}}}}`, "2 hosts, and 1 entries in hostnames"},
}

func TestFaults(t *testing.T) {
	laughs := "all:\n vars:\n  a0: &a0 [x]\n"
	for i := range 9 {
		laughs += fmt.Sprintf("  a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	for _, fault := range append(faults, []struct{ text, says string }{
		{laughs, "more than 1000000 entries"},
		{strings.Repeat("#", maxMiB<<20+1), "larger than 16 MiB"},
	}...) {
		_, err := Read("-", strings.NewReader(fault.text), options())
		if _, ok := errors.AsType[spec.Errors](err); !ok || !strings.Contains(err.Error(), fault.says) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.100q: got %v, want %q", fault.text, err, fault.says)
		}
	}
}

func TestVariableFiles(t *testing.T) {
	inFolder(t,
		"prod/hosts.ini", "[kube_control_plane]\na\nb ansible_user=inline\nc ansible_user=inline\n[kube_control_plane:vars]\nansible_port=1\n[kube_node]\n",
		"prod/more.yml", "kube_node: {hosts: d}",
		"prod/README.md", "not an inventory",
		"prod/group_vars/all/1.yml", "ansible_port: 2\nansible_user: all\ncluster_name: prod.local\ndns_domain: '{{ cluster_name }}'",
		"prod/group_vars/all/2.yml", "ansible_port: 2222\nloadbalancer_apiserver: {address: 10.0.0.9, port: 8383}\nkube_version: v1.32.3\nmetallb_enabled: true",
		"prod/group_vars/all/2.yml.orig", "ansible_port: 3",
		"prod/group_vars/all/vault", "$ANSIBLE_VAULT;1.1;AES256\n3132",
		"prod/group_vars/kube_control_plane.yaml", "ansible_user: group",
		"prod/host_vars/c", "ansible_user: file",
	)
	const controlPlanes = "group@a:2222 inline@b:2222 file@c:2222"
	for path, want := range map[string]string{"prod/hosts.ini": controlPlanes, "prod": controlPlanes + " | kube-node: all@d:2222"} {
		draft, err := Read(path, nil, options())
		if err != nil {
			t.Fatal(err)
		}
		if got := hostsOf(draft.Cluster); got != want {
			t.Errorf("%s gives %s", path, got)
		}
		for _, words := range []string{"domain: prod.local", "endpoint: 10.0.0.9:8383", "kubernetes: 1.32.3", "Vault: prod/group_vars/all/vault", "not carried over: metallb_enabled."} {
			if all := allOf(t, draft); !strings.Contains(all, words) {
				t.Errorf("no %q in:\n%s", words, all)
			}
		}
	}
}

func TestTheUserChooses(t *testing.T) {
	const text = "[prod_masters]\na\n[prod_workers]\nb\n[test_masters]\nc\n[test_workers]\nd\n[spare]\ne"
	for _, test := range []struct{ controlPlane, workers, want string }{
		{"test_masters", "", "c | test-workers: d"},
		{"a", "spare d", "a | general: d | spare: e"},
		{"typo", "", `there is no machine "typo"`},
	} {
		opts := options()
		opts.ControlPlanes, opts.Workers = []string{test.controlPlane}, strings.Fields(test.workers)
		if draft, err := Read("-", strings.NewReader(text), opts); hostsOf(draft.Cluster) != test.want && !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%v gives %s, %v", test, hostsOf(draft.Cluster), err)
		}
	}
}

func TestSSHConfigIsNamedAndItsIncludesFollowed(t *testing.T) {
	inFolder(t, "vm/ssh.config", "Host lima-vm\n Hostname 127.0.0.1\n Port 60022\n")
	dir, _ := os.Getwd()
	config := filepath.Join(dir, "config")
	if err := os.WriteFile(config, []byte("Match all\nInclude '"+dir+"/*/ssh.config' '"+config+"'"), 0o600); err != nil {
		t.Fatal(err)
	}
	draft, err := Read("config", nil, options())
	if err != nil || hostsOf(draft.Cluster) != "lima-vm=lima-vm" || draft.Cluster.SSH.Config != config || len(draft.Files) > 0 {
		t.Errorf("got %+v, %v", draft, err)
	}
}

// ssh -G only prints what the file means.
func TestSSHReadsWhatIsWritten(t *testing.T) {
	opts := options()
	opts.SSHConfig = os.DevNull
	draft, err := Read("-", strings.NewReader(`[masters]
a ansible_host=127.0.0.1 ansible_port=2222 ansible_private_key_file="my keys/a"
b ansible_host=127.0.0.1 ansible_port=2200 ansible_ssh_common_args="-J one,ann@two:2"`), opts)
	if err != nil || hostsOf(draft.Cluster) != "a=a:2222 b=b:2200" {
		t.Fatal(hostsOf(draft.Cluster), err)
	}
	inFolder(t, "config", string(draft.Files[draft.Cluster.SSH.Config]))
	for host, line := range map[string]string{"a": "identityfile /cluster/my keys/a\n", "b": "proxyjump one,ann@two:2\n"} {
		output, err := exec.CommandContext(t.Context(), "ssh", "-G", "-F", "config", host).CombinedOutput()
		if err != nil || !strings.Contains(string(output), line) || !strings.Contains(string(output), "hostname 127.0.0.1\n") {
			t.Errorf("%s: %v\n%s", host, err, output)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, example := range examples {
		f.Add(example.text)
	}
	for _, fault := range faults {
		f.Add(fault.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if len(includePatterns(decode([]byte(text)))) > 0 {
			t.Skip("it would read this machine's files")
		}
		draft, err := Read("-", strings.NewReader(text), options())
		if err == nil {
			allOf(t, draft)
		} else if _, ok := errors.AsType[spec.Errors](err); !ok {
			t.Errorf("an error with no place or remedy: %v", err)
		}
	})
}

func FuzzExpandPattern(f *testing.F) {
	for _, seed := range []string{"a[01:10:3]b[x:z]:22", "[::1]:22", "[1:999999999]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		names, _, err := expandPattern(pattern, place{})
		if err == nil && (len(names) == 0 || len(names) > maxHosts || strings.Contains(names[0], "[")) {
			t.Errorf("%d names from %q", len(names), pattern)
		}
	})
}

func FuzzSplitWords(f *testing.F) {
	f.Add(`a "b' #\`)
	f.Fuzz(func(t *testing.T, word string) {
		splitWords(word, true)
		quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(word) + `"`
		if words, closed := splitWords(quoted+" "+quoted+"#", true); !closed || !slices.Equal(words, []string{word, word}) {
			t.Errorf("%q came back as %q", word, words)
		}
	})
}
