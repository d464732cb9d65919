package display

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"kedge/plan"
)

const (
	spinnerFrames = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
	widestBar     = 40
	widestHost    = 24
)

// liveView keeps a line for each busy host and a bar for the whole, and leaves one line for each stage.
type liveView struct{ Screen }

func (v liveView) event(_ *run, step *stepState, e plan.Event) []string {
	switch {
	case e.Type == plan.Notice:
		return v.paragraph(yellow, "! ", about(e))
	case step == nil:
		return nil
	case e.Type == plan.StepFailed:
		return v.paragraph(red, "✗ ", hostLabel(step.host)+": "+step.title())
	case e.Type == plan.StepUndone:
		return v.paragraph(yellow, "↩ ", hostLabel(step.host)+": undone: "+step.reason)
	case e.Type == plan.StepDone && !step.stage.running():
		return []string{v.stageEnd(span{green, "✓ "}, step.stage, "")}
	}
	return nil
}

func (v liveView) end(r *run) []string {
	var lines []string
	for _, stage := range r.stages {
		if !stage.running() {
			continue
		}
		mark, outcome := span{yellow, "■ "}, "stopped"
		if stage.failed {
			mark, outcome = span{red, "✗ "}, "failed"
		}
		lines = append(lines, v.stageEnd(mark, stage, fmt.Sprintf(", %s with %d of %s done", outcome, stage.done, count(stage.total, "step"))))
	}
	return lines
}

func (v liveView) stageEnd(mark span, stage *stageState, remark string) string {
	return v.row(mark, span{plain, stage.name}, span{faint, "  " + duration(stage.ended.Sub(stage.began)) + remark})
}

func (v liveView) tick(r *run, now time.Time) (lasting, passing []string) {
	frames := []rune(spinnerFrames)
	spinner := span{cyan, string(frames[max(now.Sub(r.began), 0)/frameTime%time.Duration(len(frames))]) + " "}
	if r.total == 0 {
		return nil, []string{v.row(spinner, span{plain, cmp.Or(r.activity, "Reading the hosts")}, span{faint, "  " + duration(now.Sub(r.began))})}
	}
	for _, stage := range r.stages {
		if stage.running() {
			passing = append(passing, v.row(span{cyan, "▸ "}, span{bold, stage.name}, span{faint, fmt.Sprintf("  %d/%d", stage.done, stage.total)}))
		}
		for _, step := range r.busy {
			if step.stage == stage {
				passing = append(passing, v.busy(r, step, spinner, now))
			}
		}
	}
	if r.done == r.total {
		passing = append(passing, v.row(spinner, span{plain, "Reading the hosts again"}))
	}
	// Lines that scroll off the top cannot be redrawn. The bar and the cursor take a row each.
	_, rows := v.size()
	if room := max(rows-2, 1); len(passing) > room {
		more := v.row(span{faint, fmt.Sprintf("  … and %d more", len(passing)-room+1)})
		passing = append(passing[:room-1], more)
	}
	return nil, append(passing, v.bar(r, now))
}

// busy puts the time before the words, so that a narrow terminal cuts only their end.
func (v liveView) busy(r *run, step *stepState, spinner span, now time.Time) string {
	column := min(r.hostWidth, widestHost)
	host := pad(truncate(oneLine(hostLabel(step.host)), column), column)
	elapsed := fmt.Sprintf(" %6s  ", duration(now.Sub(step.began)))
	title, waiting := oneLine(step.title()), ""
	if step.waiting != "" {
		waiting = " · " + oneLine(step.waiting)
		room := v.columns() - width("  "+spinner.text+host+elapsed)
		title = truncate(title, max(room-width(waiting), room*2/5))
	}
	return v.row(span{plain, "  "}, spinner, span{plain, host}, span{faint, elapsed}, span{plain, title}, span{faint, waiting})
}

func (v liveView) bar(r *run, now time.Time) string {
	length := min(widestBar, v.columns()/2)
	filled := length * min(r.done, r.total) / r.total
	return v.row(
		span{green, strings.Repeat("█", filled)},
		span{faint, strings.Repeat("░", length-filled)},
		span{plain, fmt.Sprintf("  %d/%d steps", r.done, r.total)},
		span{faint, "  " + duration(now.Sub(r.began))},
	)
}
