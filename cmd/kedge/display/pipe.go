package display

import (
	"fmt"
	"strconv"
	"time"

	"kedge/plan"
)

const (
	firstReminder = 10 * time.Second
	nextReminder  = 30 * time.Second
)

// pipeView writes one plain line a step, and tells of a wait only when it lasts.
type pipeView struct{ Screen }

func (v pipeView) event(r *run, step *stepState, e plan.Event) []string {
	switch {
	case e.Type == plan.StageStarted:
		return []string{oneLine("== " + e.Stage)}
	case e.Type == plan.Notice:
		return []string{oneLine(about(e))}
	case step == nil:
		return nil
	}
	outcome, ok := map[plan.EventType]string{plan.StepDone: "done", plan.StepFailed: "FAILED", plan.StepUndone: "done"}[e.Type]
	if !ok {
		return nil
	}
	return []string{v.line(r, step, outcome+" after "+duration(e.Time.Sub(step.began)))}
}

func (v pipeView) tick(r *run, now time.Time) (lasting, passing []string) {
	for _, step := range r.busy {
		if step.waiting != "" && now.Sub(step.waitingSince) >= firstReminder && now.Sub(step.reminded) >= nextReminder {
			step.reminded = now
			lasting = append(lasting, v.line(r, step, "waiting for "+duration(now.Sub(step.waitingSince))+": "+step.waiting))
		}
	}
	return lasting, nil
}

func (pipeView) end(*run) []string { return nil }

func (pipeView) line(r *run, step *stepState, state string) string {
	digits := len(strconv.Itoa(r.total))
	return oneLine(fmt.Sprintf("[%*d/%d] %s: %s (%s)", digits, r.done, r.total, hostLabel(step.host), step.title(), state))
}
