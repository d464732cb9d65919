package spec

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"
)

func TestProxyLoginsStayTextAndNeverPrint(t *testing.T) {
	for _, proxy := range []string{
		"{https: 'http://p.example:3128/', username: me, password: {file: secret}}",
		"{https: 'http://me:" + escapeAll(marker) + "@p.example:3128'}",
	} {
		c := load(t, minimal+"httpProxy: "+proxy, "secret", marker+"\n")
		equal(t, c.HTTPProxy.URLs["https"].Reveal(), "http://me:s3cret%20%24%27%22%20%25s@p.example:3128")
		asJSON, err := json.Marshal(c)
		check(t, err)
		if shown := fmt.Sprintf("%s %+v", asJSON, c); strings.Contains(shown, "s3cret") {
			t.Errorf("the secret shows in %s", shown)
		}
	}
	if found := findings(t, minimal+"httpProxy: {http: 'http://me:s3cret /@p'}"); len(found) != 1 || strings.Contains(found.Error(), "s3cret") {
		t.Errorf("got %v", found)
	}
}

func TestBypasses(t *testing.T) {
	proxy := HTTPProxy{NoProxy: []string{".corp.example", "10.0.0.0/8"}}
	for host, want := range map[string]bool{"apt.corp.example": true, "10.1.2.3:8080": true, "corp.example.org": false} {
		equal(t, proxy.Bypasses(&url.URL{Scheme: "http", Host: host}), want)
	}
}

func TestLogins(t *testing.T) {
	const registries = minimal + `registries:
  docker.io: {mirrors: ["https://m.example/v2/hub", "http://own.example:5000"], username: hub, password: {file: secret}}
  own.example:5000: {username: own, password: {file: secret}}
`
	first, second := load(t, registries, "secret", "a"), load(t, registries, "secret", "b")
	users := map[string]string{}
	for host, login := range Logins(first.Registries) {
		users[host] = login.Username + ":" + login.Password.Reveal()
	}
	equal(t, users, map[string]string{"registry-1.docker.io": "hub:a", "m.example": "hub:a", "own.example:5000": "own:a"})
	equal(t, first.Digest(), second.Digest())
	onlyFinding(t, findings(t, registries+`  quay.io: {mirrors: ["https://m.example"], username: quay, password: {file: secret}}`, "secret", "a"),
		`registries["docker.io"].username`, "list m.example under registries")
}

func TestOfflineExampleLoads(t *testing.T) {
	t.Setenv("REGISTRY_TOKEN", marker)
	equal(t, Logins(load(t, contentOf(t, "../examples/offline.yaml")).Registries)["harbor.example.com"].Username, "robot$pull")
}
