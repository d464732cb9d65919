// Package backup writes the archive from which a control plane can be rebuilt.
package backup

import (
	"fmt"

	"kedge/plan"
	"kedge/spec"
)

// Dir holds a control plane's archives.
const Dir = plan.StateDir + "/backups"

// kept is how many archives stay there.
const kept = 3

// Format is the version of the archive's layout, which docs/upgrades.md describes.
const Format = 1

// Contents is the archive's first member, contents.json.
type Contents struct {
	Format     int          `json:"format"`
	Cluster    string       `json:"cluster"`
	CA         string       `json:"ca"` // the hash of its public key
	Kubernetes spec.Version `json:"kubernetes"`
	Nodes      []Node       `json:"nodes"`
}

// Node is one host in the archive.
type Node struct {
	Name         string `json:"name"`
	ControlPlane bool   `json:"controlPlane,omitempty"`
	// Packages has the installed versions, read when the archive is written.
	Packages map[string]string `json:"packages"`
}

// Path is where the archive of a hop goes.
func Path(from, to spec.Version) string {
	return fmt.Sprintf("%s/%s-before-%s.tar.gz", Dir, from, to)
}

// Take writes a hop's archive on the task's host, and prunes older ones.
func Take(contents Contents, to spec.Version) plan.Step {
	contents.Format = Format
	path := Path(contents.Kubernetes, to)
	return plan.Step{
		ID: to.String() + "/backup", Reason: "back up etcd, certificates and configuration",
		Diff: "+ " + path + "\n", Do: take{Contents: contents, Path: path},
	}
}
