// Package machine runs programs, takes locks and handles files on the machine that holds the lab.
package machine

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// Run runs a program to its end.
func Run(ctx context.Context, name string, args ...string) error {
	_, err := Output(exec.CommandContext(ctx, name, args...))
	return err
}

// Output runs cmd and returns its standard output, also when it fails.
// The error carries the command and the end of what it printed.
func Output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, Tail(stdout.String()+stderr.String()))
	}
	return stdout.String(), nil
}

// Tail returns as much of the end of a program's output as suits an error message.
func Tail(output string) string {
	const keep = 30
	lines := strings.Split(strings.TrimSpace(output), "\n")
	return strings.Join(lines[max(0, len(lines)-keep):], "\n")
}

// TailOfFile returns the Tail of a log, or why it cannot be read.
func TailOfFile(path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return Tail(string(text))
}
