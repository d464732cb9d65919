package plan

import (
	"context"
	"regexp"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"kedge/remote"
)

// Write is the action of putting files on the host, each atomically.
type Write []remote.File

// Do writes the files in order.
func (w Write) Do(ctx context.Context, env Env) error {
	for _, file := range w {
		if err := env.Host.WriteFile(ctx, file); err != nil {
			return err
		}
	}
	return nil
}

// Remove is the action of deleting files from the host.
type Remove []string

// Do ignores files that are already gone.
func (r Remove) Do(ctx context.Context, env Env) error { return env.Host.Remove(ctx, r...) }

// Run is the action of running one short command on the host.
type Run []string

// Do runs the command as root.
func (r Run) Do(ctx context.Context, env Env) error {
	_, err := env.Host.Run(ctx, r...)
	return err
}

var urlPassword = regexp.MustCompile(`(://[^/:@\s]*):[^/\s]*@`)

// Diff gives the changed lines under a title, with a line of context, for Step.Diff. Equal texts give "".
// A password in a URL is hidden.
func Diff(title, before, after string) string {
	if before == after {
		return ""
	}
	// The edits are made from these very texts, so they always apply.
	unified, _ := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, after), 1)
	sign := map[udiff.OpKind]string{udiff.Delete: "- ", udiff.Insert: "+ ", udiff.Equal: "  "}
	var out strings.Builder
	out.WriteString(" " + title + "\n")
	for i, hunk := range unified.Hunks {
		if i > 0 {
			out.WriteString("  ...\n")
		}
		for _, line := range hunk.Lines {
			out.WriteString(sign[line.Kind] + urlPassword.ReplaceAllString(strings.TrimSuffix(line.Content, "\n"), "$1:(hidden)@") + "\n")
		}
	}
	return out.String()
}
