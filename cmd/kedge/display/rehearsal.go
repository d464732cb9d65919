package display

import (
	"fmt"
	"slices"
	"time"

	"kedge/rehearsal"
	"kedge/remote"
)

// Rehearsal shows a report, with the verdict last.
func (s Screen) Rehearsal(r rehearsal.Report) error {
	stages := [][]string{{"STAGE", "TIME", ""}}
	for _, stage := range r.Stages {
		name, outcome := stage.Name, ""
		if stage.Rehearsed {
			name = "  " + name
		}
		if stage.Failed {
			outcome = "FAILED"
		}
		stages = append(stages, []string{name, duration(time.Duration(stage.Seconds * float64(time.Second))), outcome})
	}
	table := inColumns(stages)
	table[0] = s.paint(bold, table[0])

	var leftOut, notes, kept []string
	for _, text := range r.LeftOut {
		leftOut = append(leftOut, s.paragraph(plain, "  ", text)...)
	}
	if len(leftOut) > 0 {
		leftOut = slices.Insert(leftOut, 0, s.paint(bold, "Left out of the twin:"))
	}
	if len(r.Blocked) > 0 {
		notes = s.paragraph(plain, "Blocked in the twin: ", names(r.Blocked, false, oneLine))
	}
	for _, note := range r.Notes {
		notes = append(notes, s.paragraph(plain, "Note: ", note)...)
	}
	if r.Kept != nil {
		kept = []string{"The twin is kept until `kedge rehearse --destroy`."}
		if r.Kept.Kubeconfig != "" {
			kept = append(kept, "  export KUBECONFIG="+clean(remote.Quote(r.Kept.Kubeconfig)))
		}
		kept = append(kept, "  kedge status -f "+clean(remote.Quote(r.Kept.File)), "  ssh -F "+clean(remote.Quote(r.Kept.SSHConfig))+" "+r.Machines[0].Name)
	}
	return s.print(append([]string{""}, spaced(table, slices.Concat(downtime("The API", r.API), downtime("DNS", r.DNS)), leftOut, notes, kept, s.verdict(r))...))
}

func downtime(service string, d *rehearsal.Downtime) []string {
	switch {
	case d == nil:
		return nil
	case d.Failed == 0:
		return []string{fmt.Sprintf("%s answered all %d probes.", service, d.Probes)}
	}
	return []string{fmt.Sprintf("%s was down for %.1f s, at most %.1f s at a time: %d of %d probes failed.", service, d.Seconds, d.Longest, d.Failed, d.Probes)}
}

func (s Screen) verdict(r rehearsal.Report) []string {
	work := fmt.Sprintf("upgrading %s from %s to %s", r.Cluster, r.From, r.To)
	switch {
	case r.From.IsZero():
		work = fmt.Sprintf("creating %s at %s", r.Cluster, r.To)
	case r.From == r.To && r.Steps == 0 && r.Passed:
		work = fmt.Sprintf("building %s at %s, with no change that a twin can show", r.Cluster, r.To)
	case r.From == r.To:
		work = fmt.Sprintf("changing %s at %s", r.Cluster, r.To)
	}
	if !r.Passed {
		return s.paragraph(alarm, "", "The rehearsal failed: "+work+".")
	}
	return s.paragraph(green, "", "The rehearsal passed: "+work+".")
}
