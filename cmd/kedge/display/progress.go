package display

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"kedge/plan"
)

const (
	frameTime = 100 * time.Millisecond

	eraseLine      = "\r\x1b[K"
	eraseLineAbove = "\x1b[A\x1b[K"
)

// view words a run for one kind of screen.
type view interface {
	// event gives the lines that an event leaves for good. step is nil if it has none.
	event(r *run, step *stepState, e plan.Event) []string
	// tick gives the lines that the passing of time leaves for good, and those to draw below them until the next tick.
	tick(r *run, now time.Time) (lasting, passing []string)
	// end gives the last lines.
	end(r *run) []string
}

// Progress shows a run while it goes on: live on a terminal, and line by line
// elsewhere. It is safe for concurrent use, and a screen that fails never stops the run.
type Progress struct {
	screen Screen
	view   view
	closed chan struct{}

	mu    sync.Mutex
	run   *run // nil once closed
	drawn int  // passing lines now on the screen
}

// NewProgress starts to show that kedge is at work. Close ends it.
func NewProgress(s Screen) *Progress {
	p := &Progress{screen: s, view: pipeView{s}, closed: make(chan struct{}), run: newRun(plan.Plan{}, time.Now())}
	if s.size != nil {
		p.view = liveView{s}
	}
	go func() {
		for ticks := time.Tick(frameTime); ; {
			select {
			case <-p.closed:
				return
			case <-ticks:
				p.locked(func() { p.draw(p.view.tick(p.run, time.Now())) })
			}
		}
	}()
	return p
}

// Begin says which plan the coming events belong to.
func (p *Progress) Begin(approved plan.Plan) {
	p.locked(func() { p.run = newRun(approved, time.Now()) })
}

// Head ends the plan that is shown, and heads work that has none.
func (p *Progress) Head(activity string) {
	p.locked(func() {
		p.draw(append(p.view.end(p.run), p.screen.row(span{bold, "== " + activity})), nil)
		p.run = newRun(plan.Plan{}, time.Now())
		p.run.activity = activity
	})
}

// Event shows what has happened.
func (p *Progress) Event(e plan.Event) {
	p.locked(func() {
		if lines := p.view.event(p.run, p.run.record(e), e); len(lines) > 0 {
			reminders, passing := p.view.tick(p.run, e.Time)
			p.draw(append(lines, reminders...), passing)
		}
	})
}

// Hold gives use the screen to itself.
func (p *Progress) Hold(use func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.draw(nil, nil)
	use()
}

// Close takes the live lines off the screen. Later events are dropped.
func (p *Progress) Close() {
	p.locked(func() {
		p.draw(p.view.end(p.run), nil)
		p.run = nil
		close(p.closed)
	})
}

func (p *Progress) locked(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.run != nil {
		change()
	}
}

// draw replaces the passing lines in one write, which keeps them from
// flickering. It sets no terminal mode, so a kill leaves nothing to restore.
func (p *Progress) draw(lasting, passing []string) {
	var out strings.Builder
	if p.drawn > 0 {
		// Line by line, since tmux copies the screen into its history when all of it is erased at once.
		out.WriteString(eraseLine + strings.Repeat(eraseLineAbove, p.drawn))
	}
	for _, line := range append(lasting, passing...) {
		out.WriteString(line + "\n")
	}
	p.drawn = len(passing)
	if out.Len() > 0 {
		_, _ = io.WriteString(p.screen.out, out.String())
	}
}

// Finished says that every step of a run is done.
func (s Screen) Finished(p Proposal, took time.Duration) error {
	text := fmt.Sprintf("Done in %s: %s is at %s and matches %s.", duration(took), p.Cluster, p.To, p.File)
	if p.Work != "" {
		text = fmt.Sprintf("Done in %s.", duration(took))
	}
	if len(p.Limit) > 0 {
		text = fmt.Sprintf("Done in %s, limited to %s.", duration(took), strings.Join(p.Limit, ", "))
	}
	return s.print(s.paragraph(green, "", text))
}

// about puts the event's host, if it has one, before its text.
func about(e plan.Event) string {
	if e.Host == "" {
		return e.Text
	}
	return e.Host + ": " + e.Text
}
