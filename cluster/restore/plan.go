package restore

import (
	"fmt"
	"time"

	"kedge/agent/kubeadm"
	"kedge/agent/kubelet"
	"kedge/cluster/backup"
	"kedge/plan"
	"kedge/spec"
)

// workDir holds what is staged, until the restore has ended.
const workDir = plan.StateDir + "/restore"

// Bump is how far a revision must jump to pass any that a client has seen. It grows with the archive's age
// far faster than a cluster writes, so that a second restore also passes the jump of the first.
// The least jump stands for less time than a restore takes, so that no chain of restores gets ahead of the clock.
func Bump(age time.Duration) int64 { return 1e7 * int64(max(age, 10*time.Second)/time.Second) }

// Tool is the image and the program in it that restore a snapshot for an image of etcd. Kubernetes' own images,
// up to 3.6.4, have no etcdutl, and etcdctl restores only in 3.5.
func Tool(etcdImage string) (image, program string) {
	switch version := kubeadm.ImageVersion(etcdImage); {
	case version.Major == 3 && version.Minor < 6:
		return etcdImage, "etcdctl"
	case version.Major == 3 && version.Less(spec.Version{Major: 3, Minor: 6, Patch: 5}):
		return kubeadm.Retag(etcdImage, "3.6.5-0"), "etcdutl"
	}
	return etcdImage, "etcdutl"
}

// id is unique among a cluster's restores.
func (r Record) id() string { return r.Began.UTC().Format("20060102T150405.000Z") }

// KeptFiles is the folder in which a host keeps the files that the restore replaces.
func (r Record) KeptFiles() string { return plan.StateDir + "/replaced/" + r.id() }

// KeptData is where a member's former data goes: beside the new, since only a rename is sure to be whole.
func (r Record) KeptData(dataDir string) string { return dataDir + "/replaced-" + r.id() }

// At is the record of a host that has finished a phase.
func (r Record) At(phase Phase) Record {
	r.Phase = phase
	return r
}

// StageServer makes a control plane's files and etcd data ready, beside what runs.
func StageServer(archive *backup.Archive, record Record, member Member) []plan.Step {
	files := plan.Step{ID: "restore/files", Reason: "stage the archive's certificates and configuration", Do: stageServer{archive, member}}
	if from := archive.Servers[member.Model].Address; member.Model != member.Name || from != member.Addresses[0] {
		files.Diff = fmt.Sprintf("+ those of %s at %s, rewritten for %s at %s\n", member.Model, from, member.Name, member.Addresses[0])
	}
	return []plan.Step{files, {
		ID: "restore/etcd", Reason: "stage the snapshot as a new etcd member, its revision bumped and compacted", Do: stageEtcd{archive, record, member},
	}}
}

// StageWorker makes a worker's archived files ready.
func StageWorker(archive *backup.Archive, name string) plan.Step {
	return plan.Step{ID: "restore/files", Reason: "stage the archive's configuration", Do: stageWorker{archive, name}}
}

// Open leaves no moment at which the marker stands beside an earlier restore's record.
func Open(record Record) plan.Step {
	return plan.Step{
		ID: "restore/open", Reason: "record that the restore has begun",
		Do: plan.Sequence{plan.Remove{recordFile}, plan.Mark(Marker), record.At(Opened)},
	}
}

// Stop ends a control plane's pods, and a reboot does not bring them back.
func Stop(record Record) plan.Step {
	return plan.Step{
		ID: "restore/stop", Reason: "stop the API server, the controllers and etcd", Impact: plan.Restart,
		Do: plan.Sequence{plan.Remove{kubelet.StagedDir}, plan.Run{"mkdir", "-p", kubeadm.ManifestDir}, stop(record), record.At(Stopped)},
	}
}

// Start runs the archive's static pods.
func Start(record Record) plan.Step {
	return plan.Step{
		ID: "restore/start", Reason: "start the archive's static pods", Impact: plan.Restart,
		Do: plan.Sequence{start{}, record.At(Started)},
	}
}

// Close ends the restore on a host.
func Close() plan.Step {
	return plan.Step{ID: "restore/close", Reason: "record that the restore is done", Do: plan.Sequence{plan.Remove{workDir}, plan.Unmark(Marker)}}
}
