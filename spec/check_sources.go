package spec

import (
	"bytes"
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"
)

const defaultRepositoryURL = "https://pkgs.k8s.io/core:/stable:/v{minor}/deb/"

// URLFor is the repository that holds a version's packages.
func (r Repository) URLFor(version Version) string {
	return strings.ReplaceAll(r.URL, "{minor}", version.Series())
}

func (r *reader) repository(v *value, repo *Repository) {
	repo.URL = cmp.Or(repo.URL, defaultRepositoryURL)
	url := repo.URLFor(Version{})
	if strings.ContainsAny(url, "{}$") {
		r.refuse(v.at("url"), "the URL has a placeholder other than {minor}", "write {minor} where X.Y goes, as in "+defaultRepositoryURL)
	}
	r.webURL(v.at("url"), url, "https", "http")
	if strings.HasPrefix(url, "http:") && !v.at("key").isGiven() {
		r.refuse(v.at("url"), "a signing key is never trusted over plain HTTP", "use https, or name a copy of the key in repository.key")
	}
	var ok bool
	if repo.Key, repo.KeyData, ok = r.localFile(v.at("key")); ok && !startsAsPublicKey(repo.KeyData) {
		r.refuse(v.at("key"), "the file is not an OpenPGP public key", "name the repository's Release.key, armoured or binary")
	}
}

// startsAsPublicKey catches the wrong file, such as a saved error page. apt judges the key itself.
func startsAsPublicKey(data []byte) bool {
	packetTags := []byte{0x98, 0x99, 0x9a, 0xc6} // a public key's, in RFC 4880's old and new formats
	return len(data) > 0 && slices.Contains(packetTags, data[0]) || bytes.Contains(data, []byte("-----BEGIN PGP PUBLIC KEY BLOCK-----"))
}

var sha256Pattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

func (r *reader) addons(v *value, addons []Addon) {
	names := claims{}
	for i := range addons {
		at, addon := v.item(i), &addons[i]
		r.dnsLabel(at.at("name"), addon.Name)
		r.unique(names, at.at("name"), "addon name", addon.Name)
		if r.exactlyOne(at, *addon) {
			r.addonSource(at, addon)
		}
		addon.SHA256 = strings.ToLower(addon.SHA256)
		if at.at("sha256").isGiven() && !sha256Pattern.MatchString(addon.SHA256) {
			r.refuse(at.at("sha256"), quote(addon.SHA256)+" is not a SHA-256 sum", "give the 64 hex digits that sha256sum prints")
		}
		addon.Wait, addon.When = cmp.Or(addon.Wait, new(true)), cmp.Or(addon.When, "after")
	}
}

func (r *reader) addonSource(v *value, addon *Addon) {
	manifest := v.at("manifest")
	addon.ManifestAsWritten = addon.Manifest
	switch {
	case !manifest.isGiven():
		if strings.TrimSpace(addon.Content) == "" {
			r.refuse(v.at("content"), "the addon is empty", "write its objects here, after `content: |`")
		}
	case strings.Contains(addon.Manifest, "://"):
		r.webURL(manifest, addon.Manifest, "https")
	default:
		addon.Manifest = r.localPath(manifest)
		if _, err := os.Stat(addon.Manifest); err != nil {
			r.refuseUnreadable(manifest, err)
		}
	}
}
