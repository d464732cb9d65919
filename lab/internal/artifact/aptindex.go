package artifact

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"

	"kedge/lab/internal/machine"
)

// indexRepository turns a folder of packages into a signed flat apt repository.
func indexRepository(ctx context.Context, dir string, key signingKey) error {
	for _, index := range []string{"Packages", "Release"} {
		cmd := exec.CommandContext(ctx, "apt-ftparchive", strings.ToLower(index), ".")
		cmd.Dir = dir
		text, err := machine.Output(cmd)
		if err != nil {
			return err
		}
		text = strings.ReplaceAll(text, "\nFilename: ./", "\nFilename: ")
		if err := machine.WriteFiles(dir, map[string]string{index: text}); err != nil {
			return err
		}
	}
	if err := machine.WriteFiles(dir, map[string]string{"Release.key": key.public}); err != nil {
		return err
	}
	return key.clearsign(ctx, filepath.Join(dir, "Release"), filepath.Join(dir, "InRelease"))
}
