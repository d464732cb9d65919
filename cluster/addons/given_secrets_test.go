package addons

import (
	"fmt"
	"testing"

	"kedge/spec"
)

func TestGivenSecrets(t *testing.T) {
	t.Setenv("TOKEN", "abcdef.0123456789abcdef")
	want, err := spec.Load(writeFile(t, t.TempDir(), "kedge.yaml", `{name: a, kubernetes: 1.32.3, controlPlane: {hosts: [a]}, joinToken: {env: TOKEN},
		addons: [{name: a, secrets: [{name: b, type: c, data: {d: {env: TOKEN}}, plain: {e: f}}]}]}`))
	must(t, err)
	loaded, problems := Load(t.Context(), want)
	equal(t, len(problems), 0)
	mentions(t, loaded[1].Objects[0], "bootstrap-token-abcdef", "kube-system", "bootstrap.kubernetes.io/token", "usage-bootstrap-authentication")
	omits(t, loaded[1].Objects[0], "expiration")
	mentions(t, loaded[0].Objects[0], "data:map[d:YWJjZGVmLjAxMjM0NTY3ODlhYmNkZWY= e:Zg==]", "namespace:default", "type:c")

	values := secretValues(map[string]spec.Secret{"a.b": want.JoinToken, `a.c\.d`: {}})
	equal(t, fmt.Sprint(values), "map[a:map[b:abcdef.0123456789abcdef c.d:]]")
}
