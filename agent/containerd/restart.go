package containerd

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"kedge/plan"
	"kedge/remote"
)

const (
	// previousFile holds the files as they were, until containerd is known to work with the new ones.
	previousFile = plan.StateDir + "/containerd-previous.json"
	startTimeout = time.Minute
)

//go:embed validate.sh
var validateScript string

// activate writes the edited files, has containerd check them, restarts it and reads the result back.
func activate(ctx context.Context, env plan.Env, c *config, writes plan.Write, gone plan.Remove) error {
	paths := slices.Clone(gone)
	for _, file := range writes {
		paths = append(paths, file.Path)
	}
	if err := remember(ctx, env.Host, paths); err != nil {
		return err
	}
	if err := (plan.Sequence{writes, gone}).Do(ctx, env); err != nil {
		return err
	}
	// The files are checked in place, because they import one another by path.
	_, err := env.Host.Run(ctx, remote.Script(validateScript, configFile)...)
	if exit := new(remote.ExitError); errors.As(err, &exit) {
		rejected := plan.Problem{Name: "containerd-config", Cause: "containerd rejects its new config: " + exit.Output,
			Remedy: "Correct containerd.cri or " + configFile + ". containerd was not restarted."}
		if _, err := restore(ctx, env.Host); err != nil {
			return errors.Join(rejected, err)
		}
		return errors.Join(rejected, forget().Do(ctx, env))
	}
	if err != nil {
		return err
	}
	return plan.Sequence{
		plan.Run{"systemctl", "enable", unit}, // which reloads systemd
		plan.Run{"systemctl", "restart", unit},
		plan.Await{Gate: running{Settings: settingsOf(c.cri())}, Timeout: startTimeout},
	}.Do(ctx, env)
}

// goBack restarts containerd on the files that it had before.
type goBack struct{}

func (goBack) Do(ctx context.Context, env plan.Env) error {
	restored, err := restore(ctx, env.Host)
	if err != nil || !restored {
		return err
	}
	return plan.Sequence{startAgain(), forget()}.Do(ctx, env)
}

func startAgain() plan.Action {
	return plan.Sequence{
		plan.Run{"systemctl", "daemon-reload"},
		// A config that crashes containerd may have used up its allowance of starts.
		plan.Run{"systemctl", "reset-failed", unit},
		plan.Run{"systemctl", "restart", unit},
	}
}

// Return is the action of undoing a Change. It always restarts containerd, whose package may have gone back too.
type Return struct{}

// Do returns once the CRI answers.
func (Return) Do(ctx context.Context, env plan.Env) error {
	if _, err := restore(ctx, env.Host); err != nil {
		return err
	}
	return plan.Sequence{startAgain(), plan.Await{Gate: running{}, Timeout: startTimeout}, forget()}.Do(ctx, env)
}

// Commit is the action of ending a turn's Change, once the node is well on it.
func Commit() plan.Action { return plan.Sequence{forget(), plan.Unmark(TurnMarker)} }

// forget ends a change: the files and the running containerd agree again.
func forget() plan.Action {
	return plan.Sequence{plan.Remove{previousFile}, plan.Unmark(restartMarker)}
}

// previous has files by path, and nil for one that did not exist.
type previous map[string]*remote.File

func readPrevious(ctx context.Context, host *remote.Host) (previous, error) {
	files := previous{}
	data, err := host.ReadFile(ctx, previousFile)
	if errors.Is(err, fs.ErrNotExist) {
		return files, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &files)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", previousFile, err)
	}
	return files, nil
}

// remember keeps what an interrupted run remembered, which is the last that is known to work.
func remember(ctx context.Context, host *remote.Host, paths []string) error {
	files, err := readPrevious(ctx, host)
	if err != nil {
		return err
	}
	found, err := host.ReadFiles(ctx, paths...)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if _, known := files[path]; known {
			continue
		}
		files[path] = nil
		if old, exists := found[path]; exists {
			files[path] = &old
		}
	}
	data, err := json.Marshal(files)
	if err != nil {
		return err
	}
	return host.WriteFile(ctx, remote.File{Path: previousFile, Data: data, Mode: 0o600})
}

// restore reports whether there was anything to put back.
func restore(ctx context.Context, host *remote.Host) (bool, error) {
	files, err := readPrevious(ctx, host)
	for path, file := range files {
		if file == nil {
			err = errors.Join(err, host.Remove(ctx, path))
		} else {
			err = errors.Join(err, host.WriteFile(ctx, *file))
		}
	}
	return len(files) > 0, err
}
