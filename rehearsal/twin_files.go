package rehearsal

import (
	"crypto/x509"
	"encoding/pem"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"kedge/cluster/encryption"
	"kedge/spec"
)

// dummyKubeconfig leads to a port on which nothing listens.
const dummyKubeconfig = `apiVersion: v1
kind: Config
clusters: [{name: dummy, cluster: {server: "https://127.0.0.1:9"}}]
users: [{name: dummy, user: {token: ` + dummy + `}}]
contexts: [{name: dummy, context: {cluster: dummy, user: dummy}}]
current-context: dummy
`

var (
	// plainFolders hold the settings of pulls and of the kernel.
	plainFolders = regexp.MustCompile(`^/etc/(apt|containerd|modprobe\.d|sysctl\.d|security/limits\.d)/|^/usr/share/keyrings/`)
	// plainGroups are those of the files that configure Kubernetes' own programs.
	plainGroups = regexp.MustCompile(`^(audit|apiserver|[a-z.-]+\.(config|admission))\.k8s\.io/`)
	// outwardKinds are those among them that only work with something outside the machine.
	outwardKinds = regexp.MustCompile(`^(EgressSelectorConfiguration|TracingConfiguration|CredentialProviderConfig)$`)
)

// disguise gives what the twin has in a file's place. Any file may hold a credential, so one that is not known to be plain stays out.
func disguise(file spec.File) (content string, has bool) {
	var document metav1.TypeMeta
	_ = yaml.Unmarshal([]byte(file.Content), &document) // most files are no YAML
	keys, err := encryption.Parse([]byte(file.Content))
	switch {
	case err == nil:
		return string(keys.StandIn()), true
	case document.Kind == "Config":
		return dummyKubeconfig, true
	case file.Secret.Reveal() != "", document.Kind == "EncryptionConfiguration", outwardKinds.MatchString(document.Kind):
		return "", false
	}
	return file.Content, plainGroups.MatchString(document.APIVersion) || plainFolders.MatchString(file.Path) || isOnlyCertificates(file.Content)
}

func isOnlyCertificates(text string) bool {
	block, rest := pem.Decode([]byte(text))
	if block == nil {
		return false
	}
	_, err := x509.ParseCertificate(block.Bytes)
	return err == nil && strings.HasPrefix(strings.TrimSpace(text), "-----") && (strings.TrimSpace(string(rest)) == "" || isOnlyCertificates(string(rest)))
}

func (d draft) findAbsent(actual spec.Cluster) {
	for _, node := range actual.Nodes() {
		for _, file := range node.OS.Files {
			if _, known := d.absent[file.Path]; !known {
				_, has := disguise(file)
				d.absent[file.Path] = !has || isKubeadms(file.Path)
			}
		}
	}
}

func (d draft) hostFiles(actual []spec.File, owner string) (files []spec.File) {
	for _, file := range actual {
		content, has := disguise(file)
		if !has || d.absent[file.Path] {
			d.leave("os.files: %s, which may hold a secret or start something", file.Path)
			continue
		}
		if content != file.Content || content == dummyKubeconfig {
			d.leave("os.files: the secrets in %s, which are dummies", file.Path)
		}
		files = append(files, spec.File{Path: file.Path, Source: d.keep(owner+file.Path, []byte(content)), Mode: file.Mode, Restart: slices.Clone(file.Restart)})
	}
	return files
}
