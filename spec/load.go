package spec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
)

// The limits, all far above real use. docs/cluster-file.md states them.
const (
	maxFileMiB     = 4
	maxExpandedMiB = 16
	maxNamedMiB    = 64 // all the files that the cluster file names, together
	maxDepth       = 32
	maxValues      = 500_000
	maxHosts       = 10_000
	maxFindings    = 200
)

// Load reads a cluster file and the files and secrets that it names.
// The error is an Errors when the file is at fault.
func Load(path string) (Cluster, error) {
	data, err := readAtMost(path, maxFileMiB<<20)
	if err != nil {
		return Cluster{}, fmt.Errorf("read the cluster file: %w", err)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return Cluster{}, fmt.Errorf("find the cluster file's folder: %w", err)
	}
	r := reader{file: path, dir: dir}
	return r.read(data)
}

// reader gathers the findings of one Load.
type reader struct {
	file, dir  string
	findings   Errors
	namedBytes int
	keys       map[reflect.Type][]key
	// named is zero for a file, whose {secret: NAME} come from the environment.
	named namedSecrets
	// unknown has the fields that were postponed.
	unknown []string
}

func (r *reader) read(data []byte) (Cluster, error) {
	if len(data) > maxFileMiB<<20 {
		r.refuse(&value{}, fmt.Sprintf("the file is larger than %d MiB", maxFileMiB), "move long text into files of its own, named by manifest or source")
		return Cluster{}, r.failure()
	}
	return r.decode(r.parse(data))
}

// decode goes from a tree of values, if there is one, to the types, and then checks what the types cannot say.
func (r *reader) decode(top *value) (Cluster, error) {
	var cluster Cluster
	if top != nil {
		plain, err := json.Marshal(r.convert(top, reflect.TypeFor[Cluster]()))
		if err == nil {
			err = json.Unmarshal(plain, &cluster)
		}
		if err != nil {
			return Cluster{}, fmt.Errorf("decode %s: %w", cmp.Or(r.file, "the cluster"), err)
		}
		r.cluster(top, &cluster)
	}
	if err := r.failure(); err != nil {
		return Cluster{}, err
	}
	return cluster, nil
}

// failure is the findings, or nil.
func (r *reader) failure() error {
	if len(r.findings) == 0 {
		return nil
	}
	slices.SortStableFunc(r.findings, func(a, b Error) int { return cmp.Compare(a.Line, b.Line) })
	if r.isFull() {
		r.findings = append(r.findings, Error{File: r.file, Cause: fmt.Sprintf("stopped after %d findings", maxFindings), Remedy: "mend these and run again"})
	}
	return r.findings
}

// refuse records a finding, unless an earlier one covers the value.
func (r *reader) refuse(v *value, cause, remedy string) {
	if v.isSound() && !r.isFull() {
		r.findings = append(r.findings, Error{r.file, v.line, v.field(), cause, remedy})
	}
	v.faulty = true
}

func (r *reader) isFull() bool { return len(r.findings) >= maxFindings }
