package playbooks_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	proxyconfig "k8s.io/kube-proxy/config/v1alpha1"
	kubeletconfig "k8s.io/kubelet/config/v1beta1"
	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"

	"kedge/plan"
	"kedge/playbooks"
	"kedge/spec"
)

// The tables go by a field's path, in which a group's own place is left out and an entry of a list is [].

// steering has the fields that say how a run goes, and not what the cluster is. Each covers all below it.
var steering = map[string]string{
	"apiVersion":                    "names the file's format",
	"baseDir":                       "says where the file's other paths start",
	"group's name":                  "is what --limit and hooks go by",
	"ssh":                           "is how kedge reaches hosts",
	"hosts[].hostKey":               "is how kedge knows the host",
	"upgrade":                       "chooses who restarts the static pods in an upgrade",
	"maxUnavailable":                "sets the pace of a roll",
	"drain":                         "acts only in a drain",
	"hooks":                         "act only around a node's turn",
	"os.files[].restart":            "acts only when the file changes",
	"kubeadm.ignorePreflightErrors": "acts only in a join or an upgrade",
	"users[].groups":                "go into the certificate that `kedge kubeconfig --user` issues",
	"addons[].repository":           fetching,
	"addons[].version":              fetching,
	"addons[].username":             fetching,
	"addons[].password":             fetching,
	"addons[].wait":                 "says whether a run waits for the addon",
	"addons[].when":                 "says where in an upgrade the addon goes",
	"addons[].rehearse":             "acts only in a twin",
}

const fetching = "says how a chart is fetched; the plan goes by what the chart then holds, which `chart` tries"

const chart = "{name: one, chart: ./one}"

// beside has what a field needs around it to be valid, by its own path or else that of its parent.
// "PATH needs" is what stands around a key that has fields below it.
var beside = map[string]string{
	"os.files[]":                  "{path: /etc/motd, content: hello}",
	"taints[]":                    "{key: disk, value: slow, effect: PreferNoSchedule}",
	"addons[]":                    "{name: one, manifest: ./one.yaml}",
	"addons[].chart":              chart,
	"addons[].namespace":          chart,
	"addons[].valuesFiles":        chart,
	"addons[].values":             chart,
	"addons[].secretValues needs": chart,
	"addons[].secrets needs":      "{name: one, secrets: [{name: one, data: {}}]}",
	"addons[].secrets[]":          "{name: one, data: {a: {env: ONE}}}",
	"addons[].replace[]":          "{from: one, to: three}",
	"addons[].patches[]":          "{kind: Namespace, name: one, merge: {metadata: {labels: {a: b}}}}",
	"registries.*":                "{username: one, password: {env: ONE}}",
	"httpProxy":                   "{http: 'http://one:1', username: one, password: {env: ONE}}",
	"users[]":                     "{name: one, role: view}",
	"pki.ca":                      "{cert: ./ca.crt, key: {file: ./ca.key}}",

	"kubeadm.cluster.etcd.local.extraArgs[]":        "{name: v}",
	"kubeadm.cluster.apiServer.extraArgs[]":         "{name: v}",
	"kubeadm.cluster.controllerManager.extraArgs[]": "{name: v}",
	"kubeadm.cluster.scheduler.extraArgs[]":         "{name: v}",
	"kubeadm.cluster.etcd.external":                 "{endpoints: ['https://one:1']}",
}

// samples are for fields that do not take the plain values of their type. Each is a patch of the field's parent.
var samples = map[string]string{
	"kubernetes":                "{kubernetes: 1.31.5}",
	"endpoint":                  "{endpoint: api.example.com}",
	"virtualIP":                 "{virtualIP: 10.77.0.100}",
	"hosts[].ssh":               "{ssh: 10.77.0.14}",
	"hosts[].addresses":         "{addresses: [10.77.0.99]}",
	"network.pods":              "{pods: [10.200.0.0/16]}",
	"network.services":          "{services: [10.100.0.0/16]}",
	"kubelet.*":                 "{maxPods: 7}",
	"os.sysctl.*":               "{vm.swappiness: 1}",
	"os.files[].path":           "{path: /etc/issue}",
	"os.files[].source":         "{content: null, source: ./two.yaml}",
	"os.files[].mode":           "{mode: '0600'}",
	"repository.url":            "{url: 'https://example.com/{minor}/'}",
	"repository.key":            "{key: ./Release.key}",
	"registries.*.mirrors":      "{mirrors: ['https://example.com']}",
	"registries.*.password":     "{password: {env: TWO}}",
	"httpProxy.http":            "{http: 'http://two:2'}",
	"httpProxy.https":           "{https: 'http://two:2'}",
	"httpProxy.password":        "{password: {env: TWO}}",
	"kubeadm.patches":           "{patches: ./patches}",
	"joinToken":                 "{joinToken: {env: TOKEN}}",
	"addons[].secretValues.*":   "{a: {env: TWO}}",
	"addons[].secrets[].data.*": "{b: {env: TWO}}",
	"addons[].chart":            "{chart: ./two}",
	"addons[].values":           "{values: {a: b}}",
	"addons[].valuesFiles":      "{valuesFiles: [./two.yaml]}",
	"addons[].patches[].merge":  "{merge: {metadata: {labels: {a: c}}}}",
	"addons[].patches[].json":   "{merge: null, json: [{op: add, path: /metadata/labels, value: {c: d}}]}",
	"addons[].patches[].omit":   "{merge: null, omit: true}",
	"addons[].manifest":         "{manifest: ./two.yaml}",
	"addons[].content":          "{manifest: null, content: '{apiVersion: v1, kind: Namespace, metadata: {name: two}}'}",
	"addons[].sha256":           "{sha256: " + strings.Repeat("a", 64) + "}",
	"containerd.version":        "{version: 1.7.24}",
	"kubeadm.kubeProxy.mode":    "{mode: nftables}",
	"pki.ca.cert":               "{}",
	"pki.ca.key":                "{}",
}

var upstream = map[string]reflect.Type{
	"kubelet":           reflect.TypeFor[kubeletconfig.KubeletConfiguration](),
	"kubeadm.cluster":   reflect.TypeFor[v1beta4.ClusterConfiguration](),
	"kubeadm.kubeProxy": reflect.TypeFor[proxyconfig.KubeProxyConfiguration](),
}

// leaf is a field with nothing below it. In its path a number is a place in a list, and * any key.
type leaf struct {
	path    []string
	typ     reflect.Type
	choices string
}

var groupsPlace, listsPlace = regexp.MustCompile(`^(controlPlane|workers\[\])\.`), regexp.MustCompile(`\.\d+`)

func keyOf(path []string) string {
	key := listsPlace.ReplaceAllString(strings.Join(path, "."), "[]")
	if key == "workers[].name" {
		return "group's name"
	}
	return groupsPlace.ReplaceAllString(key, "")
}

func leaves(at leaf) (all []leaf) {
	below := func(step string, typ reflect.Type, choices string) []leaf {
		return leaves(leaf{append(slices.Clone(at.path), step), typ, choices})
	}
	if typ, isUpstream := upstream[keyOf(at.path)]; isUpstream && at.typ.Kind() == reflect.Map && at.path[0] != spec.ControlPlaneGroup {
		at.typ = typ // one group's kubelet settings stand for those of the others
	}
	for at.typ.Kind() == reflect.Pointer {
		at.typ = at.typ.Elem()
	}
	switch {
	case isScalar(at.typ):
	case at.typ.Kind() == reflect.Map:
		return below("*", at.typ.Elem(), "")
	case at.typ.Kind() == reflect.Slice && !isScalar(at.typ.Elem()):
		return below("0", at.typ.Elem(), "")
	case at.typ.Kind() == reflect.Struct:
		for field := range at.typ.Fields() {
			switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
			case field.Anonymous && name == "":
				if field.Name != "TypeMeta" { // kedge writes upstream's headers itself
					all = append(all, leaves(leaf{at.path, field.Type, ""})...)
				}
			case field.IsExported() && name != "-":
				all = append(all, below(name, field.Type, field.Tag.Get("choices"))...)
			}
		}
		return all
	}
	return []leaf{at}
}

func isScalar(typ reflect.Type) bool {
	pointer := reflect.PointerTo(typ)
	return !slices.Contains([]reflect.Kind{reflect.Struct, reflect.Map, reflect.Slice}, typ.Kind()) || typ == reflect.TypeFor[spec.Secret]() || typ == reflect.TypeFor[spec.Tree]() ||
		pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// tries are patches of the field's parent, of which one must be valid and tell.
func (l leaf) tries() (patches []string) {
	if sample, given := samples[keyOf(l.path)]; given {
		return []string{sample}
	}
	values := []string{"example", "true", "false", "7", "7m", "2030-01-01T00:00:00Z"}
	if l.choices != "" {
		values = strings.Split(l.choices, ",")
	}
	for _, value := range values {
		if l.typ.Kind() == reflect.Slice {
			value = "[" + value + "]"
		}
		patches = append(patches, "{"+strings.Replace(l.path[len(l.path)-1], "*", "example", 1)+": "+value+"}")
	}
	return patches
}

// patchAt merges a patch into the mapping at a path, and makes the way there.
func patchAt(value any, path []string, text string) any {
	if host, isShort := value.(string); isShort {
		value = map[string]any{"ssh": host}
	}
	if len(path) == 0 {
		var changes any
		check(yaml.Unmarshal([]byte(text), &changes))
		return merge(value, changes)
	}
	if i, err := strconv.Atoi(path[0]); err == nil {
		list, _ := value.([]any)
		if len(list) == 0 {
			list = []any{nil}
		}
		list[i] = patchAt(list[i], path[1:], text)
		return list
	}
	table, _ := value.(map[string]any)
	table, key := maps.Collect(maps.All(table)), strings.Replace(path[0], "*", "example.com", 1)
	table[key] = patchAt(table[key], path[1:], text)
	return table
}

// TestNoFieldIsIgnored sets each field of the cluster file in turn, on a cluster that is as the rest of the file says.
// The plan must change or refuse. A field that is added to the file's types, kedge's or upstream's, is tried unasked.
func TestNoFieldIsIgnored(t *testing.T) {
	s := script{t: t}
	s.start("running")
	s.play("host all {System: {modules: {example: loadable}, swap: {active: [/swap]}}}")
	s.play("file {os: {swap: keep}}")
	t.Setenv("ONE", "one")
	t.Setenv("TWO", "two")
	t.Setenv("TOKEN", "abcdef.0123456789abcdef")
	ca, key := selfSignedCA(t)
	for name, text := range map[string]string{
		"one.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: one}}", "two.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: two}}",
		"Release.key": "-----BEGIN PGP PUBLIC KEY BLOCK-----", "patches/etcd.yaml": "{metadata: {labels: {a: b}}}", "ca.crt": ca,
		"one/Chart.yaml": "{apiVersion: v2, name: one, version: 1.0.0}", "two/Chart.yaml": "{apiVersion: v2, name: two, version: 1.0.0}",
		"ca.key": key,
	} {
		s.play("write " + name + " " + text)
	}
	// told is the plan for a file, less the steps that only keep kedge's records.
	told := func(file any) (plan.Plan, error) {
		path := filepath.Join(s.dir, "kedge.yaml")
		check(os.WriteFile(path, must(json.Marshal(file)), 0o644))
		var err error
		if s.want, err = spec.Load(path); err != nil {
			return plan.Plan{}, err
		}
		result := s.plan(playbooks.Options{})
		for _, stage := range result.Stages {
			for i, task := range stage.Tasks {
				stage.Tasks[i].Steps = slices.DeleteFunc(task.Steps, func(step plan.Step) bool { return strings.HasPrefix(step.Reason, "record ") })
			}
		}
		return plan.Of(result.Refusals, result.Stages), nil
	}

	if base := must(told(s.file)); !base.Empty() || len(base.Refusals) > 0 {
		t.Fatalf("with no field set, the plan is %+v", base)
	}
	all, steers := leaves(leaf{typ: reflect.TypeFor[spec.Cluster]()}), map[string]bool{}
	for _, field := range all {
		name, parent := keyOf(field.path), field.path[:len(field.path)-1]
		if i := slices.IndexFunc(slices.Sorted(maps.Keys(steering)), func(above string) bool { return strings.HasPrefix(name+".", above+".") }); i >= 0 {
			steers[slices.Sorted(maps.Keys(steering))[i]] = true
			continue
		}
		file, before := copyOf[any](s.file), plan.Plan{}
		for depth := 1; depth < len(field.path); depth++ {
			around := beside[keyOf(field.path[:depth])]
			if own, has := beside[name]; has && depth == len(parent) {
				around = own
			} else if own, has := beside[keyOf(field.path[:depth+1])+" needs"]; has {
				around = own
			}
			if around != "" {
				file = patchAt(file, field.path[:depth], around)
				if before = must(told(file)); !reflect.DeepEqual(before, must(told(file))) {
					t.Fatalf("%s: one file gives two plans, so a difference would tell nothing", name)
				}
			}
		}
		verdict := errors.New("no value of it changes the plan")
		for _, try := range field.tries() {
			after, err := told(patchAt(copyOf(file), parent, try))
			fixed := slices.ContainsFunc(after.Refusals, func(p plan.Problem) bool { return p.Name == "cannot-change" })
			if fixed || (!after.Empty() || len(after.Refusals) > 0) && !reflect.DeepEqual(after, before) || err != nil && refusedAsKey.MatchString(err.Error()) {
				verdict = nil
				break
			}
			verdict = errors.Join(verdict, err)
		}
		if verdict != nil {
			t.Errorf("%s: %v\nMake the plan change or refuse. Or give the field a valid sample, or a reason under `steering`.", strings.Join(field.path, "."), verdict)
		}
	}
	if len(all) < 400 || len(steers) != len(steering) {
		t.Errorf("%d fields were found, and of those that steer only %v", len(all), slices.Sorted(maps.Keys(steers)))
	}
}

// refusedAsKey matches what the file's reader says of a key that takes no value, or only the one that it has.
var refusedAsKey = regexp.MustCompile(`not supported yet|has its own key for this|no longer has this key|(staticPodPath|certificatesDir|cgroupDriver).* is not supported`)

func selfSignedCA(t *testing.T) (certificate, key string) {
	t.Helper()
	private := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	signed := must(cert.NewSelfSignedCACert(cert.Config{CommonName: "other"}, private))
	return string(must(cert.EncodeCertificates(signed))), string(must(keyutil.MarshalPrivateKeyToPEM(private)))
}
