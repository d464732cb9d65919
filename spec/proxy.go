package spec

import (
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

// HTTPProxy is the hosts' way to repositories and registries.
type HTTPProxy struct {
	HTTP     string   `json:"http,omitempty"` // after Load, this and HTTPS hold no login
	HTTPS    string   `json:"https,omitempty"`
	NoProxy  []string `json:"noProxy,omitempty"`
	Username string   `json:"username,omitempty"`
	Password Secret   `json:"password,omitzero"`

	// URLs has each proxy with its login, by the scheme that it serves. It is empty where there is no proxy.
	URLs map[string]Secret `json:"-"`
}

// HasLogin reports whether URLs must be kept from other users.
func (p HTTPProxy) HasLogin() bool {
	return strings.Contains(p.URLs["http"].Reveal()+p.URLs["https"].Reveal(), "@")
}

// Bypasses reports whether NoProxy covers a server, as Go's programs and so containerd read it.
func (p HTTPProxy) Bypasses(server *url.URL) bool {
	const some = "http://proxy.invalid"
	through, _ := (&httpproxy.Config{HTTPProxy: some, HTTPSProxy: some, NoProxy: strings.Join(p.NoProxy, ",")}).ProxyFunc()(server)
	return through == nil
}

var noProxyEntry = nameRule{"name, address or range", ".example.com or 10.0.0.0/8", regexp.MustCompile(`^(\*|(\*?\.)?[A-Za-z0-9:\[][A-Za-z0-9_.:/\]-]*)$`)}

func (r *reader) httpProxy(v *value, p *HTTPProxy) {
	if !v.isGiven() {
		return
	}
	if p.HTTP == "" && p.HTTPS == "" {
		r.refuse(v.at("https"), "neither http nor https is given", "add one or both, such as http://proxy.example.com:3128")
	}
	r.names(v.at("noProxy"), noProxyEntry)
	r.login(v, p.Username, &p.Password)
	p.URLs = map[string]Secret{}
	p.HTTP, p.HTTPS = r.proxyURL(v.at("http"), "http", p.HTTP, p), r.proxyURL(v.at("https"), "https", p.HTTPS, p)
}

// proxyURL adds a proxy to URLs, and returns it without its login. It never shows the text.
func (r *reader) proxyURL(v *value, scheme, text string, p *HTTPProxy) string {
	if text == "" {
		return ""
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || !proxyHost.MatchString(parsed.Host) ||
		parsed.Port() != "" && !isPort(parsed.Port()) || strings.Trim(parsed.Path, "/")+parsed.RawQuery+parsed.Fragment != "" {
		r.refuse(v, "this is not the URL of an HTTP proxy", "write one such as http://proxy.example.com:3128, and put a login under username and password")
		return ""
	}
	user, password := p.Username, p.Password.Reveal()
	if parsed.User != nil {
		if user != "" {
			r.refuse(v, "the URL has a login, and username is given too", "take it out of the URL")
		}
		user = parsed.User.Username()
		password, _ = parsed.User.Password()
	}
	plain := parsed.Scheme + "://" + parsed.Host
	whole := plain
	if user != "" {
		whole = parsed.Scheme + "://" + escapeAll(user) + ":" + escapeAll(password) + "@" + parsed.Host
	}
	p.URLs[scheme] = Secret{value: &whole}
	return plain
}

var proxyHost = regexp.MustCompile(`^([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]+)?$`)

// escapeAll leaves no character that means anything to apt's configuration or to systemd's environment files.
func escapeAll(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// login reads a user name and password, which come together or not at all.
func (r *reader) login(v *value, username string, password *Secret) {
	switch given := v.at("password").isGiven(); {
	case given && username == "":
		r.refuse(v.at("username"), "there is a password and no username", "add it")
	case !given && username != "":
		r.refuse(v.at("password"), "there is a username and no password", "add it, as {env: NAME} or {file: PATH}")
	case strings.Contains(username, ":") || hasControl(username):
		r.refuse(v.at("username"), "HTTP has no way to send a user name with a colon or a control character", "give the name alone")
	}
	r.password(v.at("password"), password)
}
