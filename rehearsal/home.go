package rehearsal

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kedge/plan"
)

// The files in a twin's folder.
const (
	recordFile     = "twin.json"
	sshConfigFile  = "ssh_config"
	beforeFile     = "before.yaml"
	clusterFile    = "kedge.yaml"
	kubeconfigFile = "kubeconfig"

	recordVersion = 1
)

// record is written before any machine starts, so that a twin can always be destroyed.
type record struct {
	Version int    `json:"version"`
	Driver  string `json:"driver"`
}

// home is the folder of a cluster's twin. A cluster has one twin at a time.
type home string

func homeOf(cluster string) (home, error) {
	cache, err := os.UserCacheDir()
	return home(filepath.Join(cache, "kedge", "twins", cluster)), err
}

func (h home) path(name string) string { return filepath.Join(string(h), name) }

func (h home) yard(log io.Writer) Yard {
	return Yard{Dir: h.path("machines"), ID: fmt.Sprintf("kedge-%.3x", sha256.Sum256([]byte(h))), Log: log}
}

func (h home) create(driver Driver) error {
	if err := os.MkdirAll(filepath.Dir(string(h)), 0o700); err != nil {
		return err
	}
	if err := os.Mkdir(string(h), 0o700); errors.Is(err, fs.ErrExist) {
		return plan.Problem{
			Name: "twin-exists", Where: string(h), Cause: "the cluster has a twin already: one that was kept, was cut short, or is in use",
			Remedy: "Remove it with `kedge rehearse --destroy`.",
		}
	} else if err != nil {
		return err
	}
	text, _ := json.Marshal(record{recordVersion, driver.Name()}) // a number and a text
	return errors.Join(os.Mkdir(h.yard(nil).Dir, 0o700), write(map[string][]byte{h.path(recordFile): text, h.path(sshConfigFile): nil}))
}

// write keeps files from other users, as some hold pull credentials.
func write(files map[string][]byte) error {
	for path, data := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)); err != nil {
			return err
		}
	}
	return nil
}

// destroy keeps the folder until the machines are gone.
func (h home) destroy(ctx context.Context, driver Driver, log io.Writer) error {
	if err := driver.Destroy(ctx, h.yard(log)); err != nil {
		return errors.Join(err, plan.Problem{Name: "twin-left", Where: string(h), Cause: "the twin is not removed", Remedy: "Mend the cause, and run `kedge rehearse --destroy`."})
	}
	return h.remove()
}

func (h home) remove() error { return os.RemoveAll(string(h)) }

// Destroy removes a cluster's twin with the driver that made it, and reports whether there was one.
func Destroy(ctx context.Context, cluster string, drivers []Driver, log io.Writer) (bool, error) {
	h, err := homeOf(cluster)
	if err != nil {
		return false, err
	}
	text, err := os.ReadFile(h.path(recordFile))
	if errors.Is(err, fs.ErrNotExist) { // no machine was started
		return false, h.remove()
	}
	var made record
	if err == nil {
		err = json.Unmarshal(text, &made)
	}
	i := slices.IndexFunc(drivers, func(driver Driver) bool { return driver.Name() == made.Driver })
	if err != nil || made.Version != recordVersion || i < 0 {
		return true, plan.Problem{
			Name: "twin-left", Where: h.path(recordFile), Cause: "this kedge cannot read the twin's record",
			Remedy: "Use the kedge that made the twin, or remove its machines and its folder yourself.",
		}
	}
	return true, h.destroy(ctx, drivers[i], log)
}

// sshConfig takes the place of the user's, so that none of its bastions or agents has to do with a twin.
func sshConfig(machines []Machine, booted []Booted, knownHosts string) []byte {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace
	var text []byte
	for i, machine := range machines {
		text = fmt.Appendf(text, "Host %s\n  HostName %s\n  Port %d\n  User %s\n", machine.Name, booted[i].Host, booted[i].Port, booted[i].User)
		for _, key := range booted[i].Keys {
			text = fmt.Appendf(text, "  IdentityFile \"%s\"\n", quote(key))
		}
	}
	return fmt.Appendf(text, "Host *\n  IdentitiesOnly yes\n  IdentityAgent none\n  ConnectTimeout 60\n  StrictHostKeyChecking accept-new\n  UserKnownHostsFile \"%s\"\n", quote(knownHosts))
}
