package display

import (
	"strings"
	"testing"

	"kedge/rehearsal"
	"kedge/spec"
)

func TestRehearsalSaysWhatWasTried(t *testing.T) {
	old, next := spec.VersionOf("1.31.4"), spec.VersionOf("1.32.3")
	for words, report := range map[string]rehearsal.Report{
		"passed: creating prod at 1.32.3":                     {Passed: true},
		"failed: upgrading prod from 1.31.4 to 1.32.3":        {From: old},
		"passed: changing prod at 1.32.3":                     {From: next, Steps: 3, Passed: true},
		"with no change that a twin can show":                 {From: next, Passed: true},
		"\n  Prepare hosts  3.6s  FAILED":                     {Stages: []rehearsal.Stage{{Name: "Prepare hosts", Seconds: 3.6, Rehearsed: true, Failed: true}}},
		"DNS answered all 9 probes":                           {DNS: &rehearsal.Downtime{Probes: 9}},
		"The API was down for 5.2 s, at most 4.0 s at a time": {API: &rehearsal.Downtime{Probes: 90, Failed: 26, Seconds: 5.2, Longest: 4}},
	} {
		report.Cluster, report.To = "prod", next
		var out strings.Builder
		if err := NewScreen(&out).Rehearsal(report); err != nil || !strings.Contains(out.String(), words) {
			t.Errorf("no %q in:\n%s", words, &out)
		}
	}
}
