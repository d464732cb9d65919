package spec

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
)

// Digest is the SHA-256, in hex, of what is wanted. Files that Load read count by their content,
// and secrets and SSH credentials not at all, so it is the same from any folder and for any user.
func (c Cluster) Digest() string {
	wanted := struct {
		Cluster
		RepositoryKey, CA []byte
		Patches           map[string][]byte
	}{RepositoryKey: c.Repository.KeyData, Patches: c.Kubeadm.PatchFiles}
	if c.PKI.CA != nil {
		wanted.CA = c.PKI.CA.CertPEM
	}
	c.APIVersion, c.SSH, c.PKI, c.Repository.Key, c.Kubeadm.Patches = "", SSH{}, PKI{}, "", ""
	c.BaseDir, c.JoinToken = "", Secret{}
	c.HTTPProxy.Password, c.Registries = Secret{}, maps.Clone(c.Registries)
	for name, registry := range c.Registries {
		registry.Password = Secret{}
		c.Registries[name] = registry
	}
	c.OS.Files = byContent(c.OS.Files)
	c.ControlPlane.OS.Files = byContent(c.ControlPlane.OS.Files)
	c.Workers = slices.Clone(c.Workers)
	for i, workers := range c.Workers {
		c.Workers[i].OS.Files = byContent(workers.OS.Files)
	}
	c.Addons = slices.Clone(c.Addons)
	for i, addon := range c.Addons {
		c.Addons[i] = addon.withoutSources()
		c.Addons[i].Manifest = cmp.Or(addon.ManifestAsWritten, addon.Manifest)
		// What the values files hold is in the digest of the loaded addon.
		c.Addons[i].Chart, c.Addons[i].Password, c.Addons[i].ValuesFiles = cmp.Or(addon.ChartAsWritten, addon.Chart), Secret{}, nil
		c.Addons[i].Rehearse = false // it asks nothing of this cluster
	}
	wanted.Cluster = c
	text, _ := json.Marshal(wanted) // it cannot fail: Objects came from JSON
	return hash(text)
}

// byContent hashes the content, since JSON would lose bytes that are not UTF-8.
func byContent(files []File) []File {
	files = slices.Clone(files)
	for i, file := range files {
		files[i].Source, files[i].Content = "", hash([]byte(file.Content))
	}
	return files
}

func hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
