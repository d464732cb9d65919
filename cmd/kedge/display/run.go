package display

import (
	"slices"
	"time"

	"kedge/plan"
)

// run is how far a plan has got, as its events tell.
type run struct {
	began       time.Time
	stages      []*stageState
	stageOf     map[stepKey]*stageState // by step, since stages may share a name
	busy        []*stepState            // in the order in which they started
	done, total int
	hostWidth   int
	// activity names the work of a run that has no steps, unless that is reading the hosts.
	activity string
}

type stepKey struct{ host, id string }

type stageState struct {
	name         string
	done, total  int
	began, ended time.Time
	failed       bool
}

type stepState struct {
	stepKey
	stage   *stageState
	reason  string
	began   time.Time
	undoing bool
	// waiting is the last thing awaited. The wait dates from the first, as a gate's words change while it waits.
	waiting      string
	waitingSince time.Time
	reminded     time.Time
}

func newRun(p plan.Plan, now time.Time) *run {
	r := &run{began: now, stageOf: map[stepKey]*stageState{}}
	for _, stage := range p.Stages {
		state := &stageState{name: stage.Name}
		r.stages = append(r.stages, state)
		for _, task := range stage.Tasks {
			r.hostWidth = max(r.hostWidth, width(oneLine(hostLabel(task.Host))))
			state.total += len(task.Steps)
			for _, step := range task.Steps {
				r.stageOf[stepKey{task.Host, step.ID}] = state
			}
		}
		r.total += state.total
	}
	return r
}

// record takes in an event and returns its step, or nil if it is about none of the plan's.
func (r *run) record(e plan.Event) *stepState {
	key := stepKey{e.Host, e.Step}
	stage := r.stageOf[key]
	if stage == nil || e.Type == plan.Notice {
		return nil
	}
	if stage.began.IsZero() {
		stage.began = e.Time
	}
	stage.ended = e.Time
	i := slices.IndexFunc(r.busy, func(step *stepState) bool { return step.stepKey == key })
	if i < 0 {
		i = len(r.busy)
		r.busy = append(r.busy, &stepState{stepKey: key, stage: stage, reason: e.Text, began: e.Time})
	}
	step := r.busy[i]
	switch e.Type {
	case plan.StepWaiting:
		step.waiting = e.Text
		if step.waitingSince.IsZero() {
			step.waitingSince = e.Time
		}
		return step
	case plan.StepUndoing:
		step.undoing, step.waiting = true, ""
		return step
	case plan.StepDone:
		stage.done++
		r.done++
	case plan.StepFailed:
		stage.failed = true
	case plan.StepUndone:
	default:
		return step
	}
	r.busy = slices.Delete(r.busy, i, i+1)
	return step
}

func (s *stageState) running() bool { return !s.began.IsZero() && s.done < s.total }

// title is what the step is doing.
func (s *stepState) title() string {
	if s.undoing {
		return "undo: " + s.reason
	}
	return s.reason
}
