package display

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"
	"unicode/utf8"

	"kedge/plan"
)

// play runs a short upgrade that fails, on synctest's clock.
func play(screen Screen) {
	drain, kubelet := step("drain the node", plan.Drain), step("restart the kubelet at 1.32.3", plan.Restart)
	fetch, access := step("fetch the 1.32.3 packages", plan.None), step("check admin access", plan.None)
	progress := NewProgress(screen)
	defer progress.Close()
	progress.Begin(plan.Plan{Stages: []plan.Stage{
		{Name: "Prepare", Tasks: append(on([]string{"w1"}, fetch), on([]string{""}, access)...)},
		{Name: "Workers", Tasks: on([]string{"w1"}, drain, kubelet)},
	}})
	after := func(seconds time.Duration, kind plan.EventType, host string, s plan.Step, text string) {
		time.Sleep(seconds*time.Second + time.Millisecond) // never at the moment of a tick
		if text == "" {
			text = s.Reason
		}
		progress.Event(plan.Event{Time: time.Now(), Type: kind, Host: host, Step: s.ID, Text: text})
	}
	progress.Event(plan.Event{Time: time.Now(), Type: plan.StageStarted, Stage: "Prepare"})
	after(0, plan.StepStarted, "w1", fetch, "")
	after(0, plan.StepStarted, "", access, "")
	after(0, plan.StepWaiting, "", access, "a short wait, which is not told")
	after(1, plan.StepDone, "", access, "")
	after(2, plan.StepDone, "w1", fetch, "")
	progress.Event(plan.Event{Time: time.Now(), Type: plan.StageStarted, Stage: "Workers"})
	after(0, plan.StepStarted, "w1", drain, "")
	after(1, plan.StepWaiting, "w1", drain, "3 pods are left")
	after(20, plan.StepWaiting, "w1", drain, "budget shop/web keeps pod web-1")
	after(45, plan.StepDone, "w1", drain, "")
	after(0, plan.Notice, "w1", plan.Step{}, "connected again")
	after(0, plan.StepStarted, "w1", kubelet, "")
	after(5, plan.StepFailed, "w1", kubelet, "")
	after(0, plan.StepUndoing, "w1", kubelet, "")
	after(3, plan.StepUndone, "w1", kubelet, "")
}

func TestPipe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		play(NewScreen(&out))
		golden(t, "pipe", out.String())
	})
}

func TestLiveLeavesALineAStage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		play(terminal(&out, 80, 24))
		var shown []string
		for _, line := range strings.SplitAfter(out.String(), "\n") {
			shown = shown[:len(shown)-strings.Count(line, eraseLineAbove)]
			line = strings.NewReplacer(eraseLine, "", eraseLineAbove, "").Replace(line)
			shown = append(shown, line)
		}
		golden(t, "live", strings.Join(shown, ""))
	})
}

func TestLiveFitsTheTerminal(t *testing.T) {
	now := time.Now()
	p := upgrade(200).Plan
	r := newRun(p, now)
	for _, task := range p.Stages[0].Tasks {
		r.record(plan.Event{Time: now, Type: plan.StepStarted, Host: task.Host, Step: task.Steps[0].ID, Text: task.Steps[0].Reason})
		r.record(plan.Event{Time: now, Type: plan.StepWaiting, Host: task.Host, Step: task.Steps[0].ID, Text: strings.Repeat("等待 a\n", 40)})
	}
	for _, size := range [][2]int{{80, 24}, {160, 50}, {20, 5}, {2, 3}} {
		_, lines := liveView{terminal(nil, size[0], size[1])}.tick(r, now)
		if len(lines) != size[1]-1 {
			t.Errorf("%v: %d lines", size, len(lines))
		}
		for _, line := range lines {
			if width(line) >= size[0] || strings.Contains(line, "\n") {
				t.Errorf("%v: %q does not fit", size, line)
			}
		}
	}
}

// FuzzHostText puts one text everywhere that text can go.
func FuzzHostText(f *testing.F) {
	for _, seed := range []string{"\x1b[2J", "a\rb\bc", "\x1b]0;title\a", "\u009b31m", "\x9b31m", "\u202egnp", "", "\n\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		problems := []plan.Problem{{Name: text, Where: text, Cause: text + "\n" + text, Remedy: text, Allow: text}}
		steps := []plan.Step{{ID: "id", Reason: text, Diff: text, Impact: plan.Impact(text)}}
		p := plan.Plan{Stages: []plan.Stage{{Name: text, Tasks: on([]string{text, "other"}, steps...)}}, Skipped: problems, Notes: []string{text}}
		var out strings.Builder
		screen := terminal(&out, 80, 24)
		_ = screen.Plan(Proposal{Plan: p, Cluster: text, File: text}, false)
		_ = screen.Errors(problems, false)
		_ = screen.Ask(text)
		for _, v := range []view{liveView{screen}, pipeView{screen}} {
			r := newRun(p, time.Now())
			for _, kind := range []plan.EventType{plan.StageStarted, plan.StepStarted, plan.StepWaiting, plan.Notice, plan.StepFailed, plan.StepUndoing, plan.StepUndone} {
				e := plan.Event{Time: time.Now(), Type: kind, Stage: text, Host: text, Step: "id", Text: text}
				_ = screen.print(v.event(r, r.record(e), e))
				lasting, passing := v.tick(r, e.Time.Add(time.Minute))
				_ = screen.print(append(lasting, passing...))
			}
			_ = screen.print(v.end(r))
		}
		if got := out.String(); !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("%q reached the screen in %q", text, got)
		}
	})
}
