package artifact

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"

	"kedge/lab/internal/machine"
)

// sshKey returns the private key that every host accepts. Its public half is beside it.
func (s Store) sshKey(ctx context.Context) (string, error) {
	dir, err := s.ensure(ctx, "ssh-key", "", func(dir string) error {
		return GenerateSSHKey(ctx, filepath.Join(dir, "id_ed25519"))
	})
	return filepath.Join(dir, "id_ed25519"), err
}

// GenerateSSHKey writes a new private key at path and its public half at path.pub.
func GenerateSSHKey(ctx context.Context, path string) error {
	return machine.Run(ctx, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "kedge-lab", "-f", path)
}

// signingKey is an OpenPGP key that signs apt repositories.
type signingKey struct {
	secretPath, publicPath string
	public                 string // armoured
}

func (s Store) signingKey(ctx context.Context, owner string) (signingKey, error) {
	const secret, public = "secret.gpg", "Release.key"
	dir, err := s.ensure(ctx, "signing-key-"+owner, "", func(dir string) error {
		return gpg(ctx,
			[]string{"--passphrase", "", "--quick-gen-key", "kedge lab " + owner + " packages", "rsa2048", "sign", "never"},
			[]string{"--output", filepath.Join(dir, secret), "--export-secret-keys"},
			[]string{"--output", filepath.Join(dir, public), "--armor", "--export"})
	})
	if err != nil {
		return signingKey{}, err
	}
	armoured, err := os.ReadFile(filepath.Join(dir, public))
	return signingKey{filepath.Join(dir, secret), filepath.Join(dir, public), string(armoured)}, err
}

func (k signingKey) clearsign(ctx context.Context, from, to string) error {
	return gpg(ctx, []string{"--import", k.secretPath}, []string{"--output", to, "--clearsign", from})
}

// gpg runs commands in a throwaway home, and leaves no gpg-agent behind.
func gpg(ctx context.Context, commands ...[]string) (err error) {
	home, err := os.MkdirTemp("", "kedge-lab-gpg")
	if err != nil {
		return err
	}
	defer func() {
		stopped := machine.Run(context.WithoutCancel(ctx), "gpgconf", "--homedir", home, "--kill", "gpg-agent")
		err = errors.Join(err, stopped, os.RemoveAll(home))
	}()
	for _, args := range commands {
		cmd := exec.CommandContext(ctx, "gpg", append([]string{"--homedir", home, "--batch"}, args...)...)
		if _, err := machine.Output(cmd); err != nil {
			return err
		}
	}
	return nil
}
