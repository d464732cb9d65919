package plan

import "time"

// Event is one thing that happened in a run.
type Event struct {
	Time  time.Time `json:"time"`
	Type  EventType `json:"type"`
	Stage string    `json:"stage,omitempty"`
	Host  string    `json:"host,omitempty"`
	Step  string    `json:"step,omitempty"` // the step's ID
	// Text is the step's reason or, for StepWaiting and Notice, the message.
	Text string `json:"text,omitempty"`
	// Seconds is how long the step took, once it has ended.
	Seconds float64  `json:"seconds,omitempty"`
	Problem *Problem `json:"problem,omitempty"`
}

// EventType tells events apart.
type EventType string

// A step starts, may wait, and is then done or has failed. A failed one may go on to be undone.
const (
	StageStarted EventType = "stage"
	StepStarted  EventType = "started"
	StepWaiting  EventType = "waiting"
	StepDone     EventType = "done"
	StepFailed   EventType = "failed"
	StepUndoing  EventType = "undoing"
	StepUndone   EventType = "undone"
	Notice       EventType = "notice"
)
