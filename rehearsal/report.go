package rehearsal

import (
	"slices"
	"time"

	"kedge/plan"
	"kedge/spec"
)

// Report is how a rehearsal went.
type Report struct {
	Cluster string `json:"cluster"`
	Twin    string `json:"twin"`
	Driver  string `json:"driver"`
	// From is zero where the creation was rehearsed.
	From     spec.Version `json:"from,omitzero"`
	To       spec.Version `json:"to"`
	Machines []Machine    `json:"machines"`
	Passed   bool         `json:"passed"`
	// Steps counts those of the rehearsed plan.
	Steps  int     `json:"steps"`
	Stages []Stage `json:"stages"`
	// API and DNS are nil where they were not probed.
	API     *Downtime `json:"api,omitempty"`
	DNS     *Downtime `json:"dns,omitempty"`
	Blocked []string  `json:"blocked"`
	LeftOut []string  `json:"leftOut"`
	Notes   []string  `json:"notes"`
	Kept    *Kept     `json:"kept,omitempty"`
}

// Stage is one of the rehearsal's own or, if Rehearsed, one of the plan's.
type Stage struct {
	Name      string  `json:"name"`
	Seconds   float64 `json:"seconds"`
	Rehearsed bool    `json:"rehearsed,omitempty"`
	Failed    bool    `json:"failed,omitempty"`

	began time.Time
}

// Kept has the paths of what --keep leaves. Kubeconfig is empty if the twin has no cluster.
type Kept struct {
	File       string `json:"file"`
	SSHConfig  string `json:"sshConfig"`
	Kubeconfig string `json:"kubeconfig,omitempty"`
}

func seconds(d time.Duration) float64 { return d.Round(100 * time.Millisecond).Seconds() }

// time takes in an event of the rehearsed plan. A stage lasts until the last of its steps has ended.
func (r *Report) time(event plan.Event) {
	if event.Type == plan.StageStarted {
		r.Stages = append(r.Stages, Stage{Name: event.Stage, Rehearsed: true, began: event.Time})
		return
	}
	for i, stage := range slices.Backward(r.Stages) {
		if stage.Rehearsed && stage.Name == event.Stage {
			r.Stages[i].Seconds, r.Stages[i].Failed = seconds(event.Time.Sub(stage.began)), stage.Failed || event.Type == plan.StepFailed
			return
		}
	}
}
