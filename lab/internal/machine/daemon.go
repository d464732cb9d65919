package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Daemon is a process that outlives its starter, and that any later process can find and stop.
type Daemon struct {
	Name string
	Dir  string // holds its log and its identity
}

// LogPath returns the file that gets the daemon's output.
func (d Daemon) LogPath() string { return filepath.Join(d.Dir, d.Name+".log") }

func (d Daemon) identityPath() string { return filepath.Join(d.Dir, d.Name+".pid") }

// Start runs cmd as the daemon.
func (d Daemon) Start(cmd *exec.Cmd) error {
	log, err := os.Create(d.LogPath())
	if err != nil {
		return err
	}
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(cmd.Start(), log.Close()); err != nil {
		return err
	}
	identity := fmt.Appendln(nil, cmd.Process.Pid, startTime(cmd.Process.Pid))
	go func() { _ = cmd.Wait() }() // only to reap it: Running tells of its end
	return os.WriteFile(d.identityPath(), identity, 0o644)
}

// Running reports whether the daemon is alive.
func (d Daemon) Running() bool {
	_, alive := d.find()
	return alive
}

// Stop kills the daemon, if it is alive, and waits until it is gone.
func (d Daemon) Stop(ctx context.Context) error {
	pid, alive := d.find()
	if !alive {
		return nil
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil && !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return Poll(ctx, d.Name+" to stop", func() (bool, error) { return !d.Running(), nil })
}

// find compares start times, because a dead daemon's id may have passed to a stranger.
func (d Daemon) find() (pid int, alive bool) {
	identity, err := os.ReadFile(d.identityPath())
	if err != nil {
		return 0, false
	}
	var started string
	if _, err := fmt.Sscan(string(identity), &pid, &started); err != nil {
		return 0, false
	}
	return pid, startTime(pid) == started
}

// startTime returns "" for a process that has ended.
func startTime(pid int) string {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return ""
	}
	const state, started = 0, 19 // positions after the command's name; see proc(5)
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= started || fields[state] == "Z" {
		return ""
	}
	return fields[started]
}
