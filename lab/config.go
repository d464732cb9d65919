package lab

import (
	"cmp"
	"context"
	"io"
	"log"
	"os"
	"path/filepath"

	"kedge/lab/internal/artifact"
)

const (
	// OldVersion is the older of the two Kubernetes versions that a lab serves by default.
	OldVersion = "1.31.4"
	// NewVersion is the newer.
	NewVersion = "1.32.3"
	// DefaultSuite is Debian 12.
	DefaultSuite = "bookworm"
	// DockerSource is an apt source of containerd.io, at the suite's own release of containerd and at Containerd2. Fresh hosts trust its key.
	DockerSource = "deb http://" + artifact.WebAddress + artifact.DockerPath + " /"
	// Containerd2 is the newer release in DockerSource.
	Containerd2 = artifact.Containerd2
)

// Config says what a lab offers. The zero value is the ordinary lab.
type Config struct {
	Versions []string  // Kubernetes versions to serve; default OldVersion and NewVersion
	Suite    string    // Debian suite of the hosts; default DefaultSuite
	Docker   bool      // also serve DockerSource
	Log      io.Writer // gets a line as each artifact is built; default none
}

// Build fills the cache with what a lab of this configuration needs. Up does so too.
func Build(ctx context.Context, config Config) error {
	_, err := config.build(ctx)
	return err
}

// ProgramDirs returns the folders with NewVersion's programs and etcd, for tests that run them on the machine itself.
func ProgramDirs(ctx context.Context, log io.Writer) ([]string, error) {
	store, err := Config{Log: log}.store()
	if err != nil {
		return nil, err
	}
	return store.ProgramDirs(ctx, NewVersion)
}

// Helm returns the path of the helm program. Unless that is cached, it needs micromamba.
func Helm(ctx context.Context, log io.Writer) (string, error) {
	store, err := Config{Log: log}.store()
	if err != nil {
		return "", err
	}
	return store.Helm(ctx)
}

func (c Config) build(ctx context.Context) (artifact.Set, error) {
	store, err := c.store()
	if err != nil {
		return artifact.Set{}, err
	}
	if len(c.Versions) == 0 {
		c.Versions = []string{OldVersion, NewVersion}
	}
	return store.Build(ctx, cmp.Or(c.Suite, DefaultSuite), c.Versions, c.Docker)
}

func (c Config) store() (artifact.Store, error) {
	if err := CheckMachine(); err != nil {
		return artifact.Store{}, err
	}
	if err := checkPackages(); err != nil {
		return artifact.Store{}, err
	}
	dir, err := cachePath("artifacts")
	return artifact.Store{Dir: dir, Log: log.New(cmp.Or(c.Log, io.Discard), "lab: ", 0)}, err
}

func cachePath(name string) (string, error) {
	return filepath.Abs(filepath.Join(cmp.Or(os.Getenv("KEDGE_LAB"), "/var/cache/kedge-lab"), name))
}
