package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"sigs.k8s.io/yaml"

	"kedge/cmd/kedge/display"
	"kedge/controller"
	"kedge/plan"
	"kedge/privatefile"
	"kedge/spec"
)

// These follow log_file in the names of the files beside it.
const (
	commandsSuffix    = ".commands"
	clusterFileSuffix = ".yaml"
)

// journal is the controller's Operator for a plan that Terraform has approved. It writes what the command would print.
type journal struct {
	file, commands *os.File
	screen         display.Screen
	progress       *display.Progress
	verb           string
	began          time.Time
}

// openJournal also writes the cluster file, first, so that the command can look into a create that fails.
func (c cluster) openJournal(want spec.Cluster, verb string) (*journal, error) {
	path := c.LogFile.ValueString()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if err := c.writeClusterFile(want, path+clusterFileSuffix); err != nil {
		return nil, err
	}
	const appending = os.O_WRONLY | os.O_CREATE | os.O_APPEND
	file, err := os.OpenFile(path, appending, 0o600)
	if err != nil {
		return nil, err
	}
	commands, err := os.OpenFile(path+commandsSuffix, appending, 0o600)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	screen := display.NewScreen(file)
	j := &journal{file: file, commands: commands, screen: screen, progress: display.NewProgress(screen), verb: verb, began: time.Now()}
	return j, screen.Say(fmt.Sprintf("\n==== %s, %s", want.Name, j.began.UTC().Format(time.RFC3339)))
}

func (c cluster) writeClusterFile(want spec.Cluster, path string) (err error) {
	dir := want.BaseDir
	if dir == "" {
		if dir, err = absolute(c.BaseDir.ValueString()); err != nil {
			return err
		}
	}
	text, err := yaml.Marshal(with(dataOf(c.Spec), spec.Object{"baseDir": dir}))
	if err != nil {
		return err
	}
	return privatefile.Replace(path, func(file io.Writer) error {
		_, err := fmt.Fprintf(file, "# The spec of Terraform's last apply, for `kedge status -f` and the like. The next apply replaces it.\n%s", text)
		return err
	})
}

func (c cluster) logsNote() string {
	path := c.LogFile.ValueString()
	return fmt.Sprintf("The steps are in %s, and the commands' output in %s. `kedge status -f %s` examines the cluster.", path, path+commandsSuffix, path+clusterFileSuffix)
}

// Approve writes the plan down. A log that cannot be written stops no run.
func (j *journal) Approve(p controller.Proposal) (bool, error) {
	j.progress.Hold(func() { _ = j.screen.Plan(shown(p, j.verb), true) })
	j.progress.Begin(p.Plan)
	return true, nil
}

func (j *journal) Event(e plan.Event) { j.progress.Event(e) }

func (j *journal) conclude(p controller.Proposal, problems []plan.Problem) {
	if j.progress.Close(); len(problems) > 0 {
		_ = j.screen.Errors(problems, true)
	} else {
		_ = j.screen.Finished(shown(p, j.verb), time.Since(j.began))
	}
}

func (j *journal) close() { _, _ = j.file.Close(), j.commands.Close() } // nothing is buffered
