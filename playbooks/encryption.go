package playbooks

import (
	"slices"

	"kedge/agent/kubeadm"
	"kedge/cluster/encryption"
	"kedge/plan"
	"kedge/spec"
)

// keysFile is the file of keys that the API servers are to have, or "".
func (c *comparison) keysFile() string {
	server := components(c.final)[kubeadm.APIServer]
	if inside := argument(server, encryption.Flag); inside != "" {
		return OnHost(server, inside)
	}
	if mentions(c.patchesOf(c.first(), kubeadm.APIServer), encryption.Flag) {
		return c.first().keysFile()
	}
	return ""
}

func (n *node) keysFile() string { return n.Kubeadm.Pods[kubeadm.APIServer].Inputs[encryption.Flag] }

// wantedKeys is not known where the file is the hosts' own.
func (c *comparison) wantedKeys() (keys encryption.Config, file spec.File, known bool) {
	path, files := c.keysFile(), c.first().OS.Files
	i := slices.IndexFunc(files, func(f spec.File) bool { return f.Path == path })
	if i < 0 {
		return nil, spec.File{Path: path}, path == ""
	}
	keys, err := encryption.Parse([]byte(files[i].Content))
	if err != nil {
		c.refuse("encryption-file", "os.files", "Mend it.", "%s cannot be the API server's --%s: %v", path, encryption.Flag, err)
	}
	return keys, files[i], err == nil
}

// keys is what comes ahead of the turns that give the API servers other keys: a pass that has all of them read with
// the key that any is about to write with, and the rewriting of what only a key that is about to go can read.
func (r roll) keys() []plan.Stage {
	restarts := r.hop.moves || slices.ContainsFunc(r.serversInScope(), func(n *node) bool { return n.podsStale || len(n.outdated) > 0 })
	if !r.hop.last || !restarts {
		return nil
	}
	wanted, file, known := r.wantedKeys()
	if !known {
		if file.Content == "" && slices.ContainsFunc(r.servers, func(n *node) bool { return n.keysFile() != file.Path }) {
			r.refuse("encryption-file", "os.files", "Put it under controlPlane.os.files, with its `source`.",
				"the API servers are to take their keys from %s, and kedge can bring in safely only keys that it knows", file.Path)
		}
		return nil
	}
	for _, n := range r.servers {
		if n.keysFile() != "" && n.Encryption == nil { // its file is lost or damaged, and is only put back
			n.Encryption = wanted
		}
	}
	if !slices.ContainsFunc(r.servers, func(n *node) bool { return !n.Encryption.Same(wanted) }) {
		return nil
	}
	stale := r.checkKeys(wanted)

	// An open turn may have written keys that its server has not read.
	behind := func(n *node) bool { return !n.Encryption.Reads(wanted) || n.open && !n.Encryption.Same(wanted) }
	var due []*node
	if file.Path != "" && slices.ContainsFunc(r.servers, behind) {
		due = r.inRestartOrder(where(r.serversInScope(), func(n *node) bool { return behind(n) || n.open }))
	}
	stages := []plan.Stage{r.each("Have every API server read the new keys", 1, due, func(n *node) []plan.Step {
		n.outdated, n.rereads = append(n.outdated, kubeadm.APIServer), distinct(append(n.rereads, file.Path))
		t := r.turn(n)
		t.widen = &encryption.Widen{From: n.keysFile(), File: file}
		steps := r.take(t)
		n.outdated, n.rereads, n.System.Files = []string{kubeadm.APIServer}, []string{file.Path}, nil
		return steps
	})}
	if len(stale) == 0 {
		r.note("What is stored keeps its key until it is next written. kedge rewrites it all when that key, or identity, leaves the file.")
		return stages
	}
	return append(stages, forCluster("Rewrite what is stored", plan.Step{
		ID: r.hop.id("rewrite"), Reason: "store every object anew, so that none needs a key that goes", Do: encryption.Rewrite(stale),
	}))
}

// checkKeys names the resources that must be rewritten before the wanted keys are all that is left.
func (r roll) checkKeys(wanted encryption.Config) (stale []string) {
	switch {
	case r.hop.moves:
		r.refuse("encryption-keys", "kubernetes", "Apply the one, and then the other.", "the keys for encryption at rest cannot change in the same run as the version")
	case len(r.serversInScope()) < len(r.servers):
		r.refuse("limit", "--limit", "Use --limit controlPlane.", "the keys for encryption at rest change on all control planes in one run")
	}
	for _, n := range r.servers {
		for _, loss := range n.Encryption.Losses(wanted) {
			if stale = append(stale, loss.Resource); loss.Writes {
				r.refuse("encryption-keys", loss.Resource, "Keep it after the provider that is to write, and apply. Then remove it and apply again, which rewrites the data first.",
					"they are stored with %s, which the API servers would no longer have", loss.Key)
			}
		}
	}
	return distinct(stale)
}
