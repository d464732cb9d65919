package backup

import (
	"context"
	"io"
	"os"

	"filippo.io/age"

	"kedge/plan"
	"kedge/privatefile"
)

// Destination is a file on the operator's machine.
type Destination struct {
	Path string
	// Recipients, if any, are those for whom it is encrypted.
	Recipients []age.Recipient
}

// Check finds, before any host is asked, what would keep the file from being written.
func (d Destination) Check(overwrite bool) error {
	refuse := func(cause, remedy string) error {
		return plan.Problem{Name: "backup-file", Where: d.Path, Cause: cause, Remedy: remedy}
	}
	switch info, err := os.Lstat(d.Path); {
	case d.Path == "" || d.Path == "-":
		return refuse("a backup goes to a file, where it can appear only once it is whole", "Name one, such as prod.tar.gz.")
	case err == nil && !info.Mode().IsRegular():
		return refuse("this is a folder, a link or a device", "Name the file itself, such as prod.tar.gz.")
	case err == nil && !overwrite:
		return refuse("the file exists, and may be the only good backup", "Choose another name, or add --overwrite.")
	}
	if err := privatefile.Try(d.Path); err != nil {
		return refuse("cannot write there: "+err.Error(), "Choose a folder that exists and that you may write to.")
	}
	return nil
}

// replace leaves what was at the path unless write succeeds.
func (d Destination) replace(write func(io.Writer) error) error {
	return privatefile.Replace(d.Path, func(out io.Writer) error { return encrypted(out, d.Recipients, write) })
}

type save struct {
	Contents
	To Destination
}

func (s save) Do(ctx context.Context, env plan.Env) error {
	return s.To.replace(func(out io.Writer) error { return s.write(ctx, env, out, fromMember) })
}
