package main

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"kedge/cmd/kedge/display"
)

// terminal is where a person types answers to what the screen asks.
type terminal struct {
	in     *os.File
	screen display.Screen
}

// openTerminal returns nil unless a question can be both seen and answered.
func openTerminal(stdin io.Reader, stderr io.Writer) *terminal {
	if !display.IsTerminal(stdin) || !display.IsTerminal(stderr) {
		return nil
	}
	return &terminal{stdin.(*os.File), display.NewScreen(stderr)}
}

// readLine relies on a terminal's giving one line a read, so nothing meant for the next question is taken.
func (t *terminal) readLine() ([]byte, error) {
	line := make([]byte, 4096)
	n, err := t.in.Read(line)
	return line[:n], err
}

// prompter asks one question at a time, with the live display held back meanwhile.
type prompter struct {
	*terminal
	progress *display.Progress
	stop     <-chan struct{} // ends the open question and all later ones
}

// Confirm takes anything but yes for no.
func (p prompter) Confirm(question string) (bool, error) {
	answer, err := p.ask(question+" [y/N]", p.readLine)
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes", err
}

// Secret does not echo.
func (p prompter) Secret(question string) (string, error) {
	return p.ask(strings.TrimRight(question, ": ")+":", func() ([]byte, error) { return term.ReadPassword(int(p.in.Fd())) })
}

func (p prompter) ask(question string, read func() ([]byte, error)) (answer string, err error) {
	p.progress.Hold(func() { answer, err = p.askAlone(question, read) })
	return answer, err
}

func (p prompter) askAlone(question string, read func() ([]byte, error)) (string, error) {
	select {
	case <-p.stop:
		return "", context.Canceled
	default:
	}
	state, err := term.GetState(int(p.in.Fd()))
	if err != nil {
		return "", err
	}
	if err := p.screen.Ask(question); err != nil {
		return "", err
	}
	type reply struct {
		text []byte
		err  error
	}
	replies := make(chan reply, 1)
	go func() {
		text, err := read()
		replies <- reply{text, err}
	}()
	var r reply
	select {
	case r = <-replies:
	case <-p.stop: // the read cannot be cancelled, and may have turned echo off
		r.err = errors.Join(context.Canceled, term.Restore(int(p.in.Fd()), state))
	}
	if !strings.HasSuffix(string(r.text), "\n") { // the terminal echoed no line break
		_ = p.screen.Say("")
	}
	return string(r.text), r.err
}
