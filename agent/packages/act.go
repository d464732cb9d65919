package packages

import (
	"context"
	"errors"
	"io/fs"

	"kedge/plan"
	"kedge/remote"
)

type fetch struct{ Release }

func (f fetch) Do(ctx context.Context, env plan.Env) error {
	args := []string{"fetch", f.folder()}
	for _, name := range versioned() {
		args = append(args, name+"="+f.Version.String()+"-*") // the dash keeps 1.32.1 from matching 1.32.10
	}
	command, vars := f.repository(append(args, tools()...)...)
	return env.Host.RunUnit(ctx, remote.Unit{Name: "fetch", Args: command, Env: vars})
}

// apt is the arguments of install.sh. It has one unit name, so that two runs never meet.
type apt []string

func (a apt) Do(ctx context.Context, env plan.Env) error {
	return env.Host.RunUnit(ctx, remote.Unit{Name: "apt", Args: remote.Script(installScript, a...)})
}

type settle struct {
	Release
	Hold bool
}

func (s settle) Do(ctx context.Context, env plan.Env) error {
	key, err := s.key(ctx, env)
	if err != nil {
		return err
	}
	files := append(plan.Write{{Path: keyrings + s.keyFile(), Data: key, Mode: 0o644}}, s.aptFiles()...)
	if err := files.Do(ctx, env); err != nil {
		return err
	}
	if s.Hold {
		if err := (apt{"hold"}).Do(ctx, env); err != nil {
			return err
		}
	}
	// Renamed first, so that a half-deleted release is never taken for a fetched one.
	_, err = env.Host.Run(ctx, remote.Script(discardScript, releases)...)
	return err
}

// key is the user's, or else the one that verified the release's packages.
func (s settle) key(ctx context.Context, env plan.Env) ([]byte, error) {
	if len(s.Repository.KeyData) > 0 {
		return s.Repository.KeyData, nil
	}
	path := s.folder() + "/" + s.keyFile()
	key, err := env.Host.ReadFile(ctx, path)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	if err := (fetch{s.Release}).Do(ctx, env); err != nil {
		return nil, err
	}
	return env.Host.ReadFile(ctx, path)
}

const discardScript = `# Delete the downloaded releases.
rm -rf "$1.old"
[ ! -e "$1" ] || mv "$1" "$1.old"
rm -rf "$1.old"`
