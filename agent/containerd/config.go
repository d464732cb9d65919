package containerd

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"kedge/plan"
	"kedge/remote"
)

const configFile = "/etc/containerd/config.toml"

// config is containerd's main file and its imports, in the order in which it reads them.
type config struct {
	files []*file
	// merges is true from containerd 2.0, where files merge key by key.
	// Before that, the last file to name a plugin replaces its whole table.
	merges bool
}

type file struct {
	remote.File
	root    table
	changed bool
}

// loadConfig follows imports, given a way to read the files that match a pattern.
func loadConfig(main string, read func(pattern string) ([]remote.File, error)) (*config, error) {
	c := &config{}
	for pending := []string{main}; len(pending) > 0; pending = pending[1:] {
		found, err := read(pending[0])
		if err != nil {
			return nil, err
		}
		if len(found) == 0 && len(c.files) == 0 {
			found = []remote.File{{Path: main, Mode: 0o644}}
		}
		for _, f := range found {
			if slices.ContainsFunc(c.files, func(seen *file) bool { return seen.Path == f.Path }) {
				continue
			}
			root, err := decode(f.Data)
			if version, _ := root["version"].(int64); version > newestVersion {
				err = fmt.Errorf("config version %d is newer than kedge knows", version)
			}
			if err != nil {
				return nil, plan.Problem{Name: "containerd-config", Cause: fmt.Sprintf("%s: %v", f.Path, err), Remedy: "Mend the file, or move it away."}
			}
			c.files = append(c.files, &file{File: f, root: root})
			for _, pattern := range texts(root["imports"]) {
				if !path.IsAbs(pattern) {
					pattern = path.Join(path.Dir(f.Path), pattern)
				}
				pending = append(pending, path.Clean(pattern))
			}
		}
	}
	return c, nil
}

// texts gives the strings in a TOML array.
func texts(array any) []string {
	var found []string
	items, _ := array.([]any)
	for _, item := range items {
		if text, ok := item.(string); ok {
			found = append(found, text)
		}
	}
	return found
}

// dependsOnRelease reports whether containerd 1.x and 2.x may read the files differently.
func (c *config) dependsOnRelease() bool {
	stated, _ := c.files[0].root["version"].(int64)
	return len(c.files) > 1 || stated < 2 && c.files[0].root["plugins"] != nil
}

// version is the config version by whose names containerd reads the file.
func (c *config) version(f *file) int {
	if !c.merges {
		// containerd 1.x reads all files by one version: the last that is stated.
		version := 1
		for _, f := range c.files {
			if stated, _ := f.root["version"].(int64); stated > 0 {
				version = int(stated)
			}
		}
		return version
	}
	if stated, _ := f.root["version"].(int64); stated > 1 {
		return int(stated)
	}
	// containerd 2.x takes full names in a version 1 file too.
	switch plugins, _ := f.root["plugins"].(table); {
	case plugins[imagesPlugin] != nil || plugins[runtimePlugin] != nil:
		return 3
	case plugins[criPlugin] != nil:
		return 2
	}
	return 1
}

// cri gives the CRI keys that take effect.
func (c *config) cri() table {
	effective := table{}
	for _, f := range c.deciding() {
		version := c.version(f)
		for _, plugin := range criPlugins(version) {
			keys, _ := lookup(f.root, key{"plugins", plugin}).(table)
			walk(keys, nil, func(at key, value any) {
				// containerd ignores a key that is in the wrong table for its version.
				if slices.Equal(locate(version, canonical(at)), key{"plugins", plugin}.with(at...)) {
					assign(effective, canonical(at), value)
				}
			})
		}
	}
	return effective
}

// deciding gives the files whose CRI keys count. There is at least one.
func (c *config) deciding() []*file {
	if c.merges || c.version(c.files[0]) >= 3 {
		return c.files
	}
	for _, f := range slices.Backward(c.files) {
		if lookup(f.root, key{"plugins", criPlugins(c.version(f))[0]}) != nil {
			return []*file{f}
		}
	}
	return c.files[:1]
}

// set changes a CRI key in the file that has the last word on it. A nil value removes it.
func (c *config) set(at key, value any) error {
	files := c.deciding()
	for _, f := range slices.Backward(files) {
		place := locate(c.version(f), at)
		if f != files[0] && lookup(f.root, place) == nil {
			continue
		}
		if err := f.edit(place, value); err != nil || value != nil {
			return err
		}
	}
	return nil
}

func (c *config) criDisabled() bool {
	return slices.ContainsFunc(c.files, func(f *file) bool {
		disabled, _ := f.root["disabled_plugins"].([]any)
		return slices.ContainsFunc(disabled, isCRIPlugin)
	})
}

func (c *config) enableCRI() error {
	var errs []error
	for _, f := range c.files {
		if disabled, ok := f.root["disabled_plugins"].([]any); ok {
			errs = append(errs, f.edit(key{"disabled_plugins"}, slices.DeleteFunc(slices.Clone(disabled), isCRIPlugin)))
		}
	}
	return errors.Join(errs...)
}

// stateVersion spares a file that names no plugin, such as Docker's, from being read as the deprecated version 1.
func (c *config) stateVersion() error {
	main := c.files[0]
	named := slices.Concat(texts(main.root["disabled_plugins"]), texts(main.root["required_plugins"]))
	if len(c.files) > 1 || main.root["version"] != nil || main.root["plugins"] != nil || len(named) > 0 {
		return nil
	}
	if c.merges {
		return main.edit(key{"version"}, int64(3))
	}
	return main.edit(key{"version"}, int64(2))
}

// outdated reports a version 1 file under containerd 2, some of whose releases drop its CRI keys as they migrate it.
func (c *config) outdated() bool {
	stated, _ := c.files[0].root["version"].(int64)
	return c.merges && stated < 2 && c.dependsOnRelease() && c.version(c.files[0]) < 3
}

// socket is where containerd listens.
func (c *config) socket() string {
	socket := Socket
	for _, f := range c.files {
		for _, at := range []key{{"grpc", "address"}, {"plugins", "io.containerd.server.v1.grpc", "address"}} {
			if address, _ := lookup(f.root, at).(string); address != "" {
				socket = "unix://" + strings.Replace(address, "/var/run/", "/run/", 1)
			}
		}
	}
	return socket
}

// exposed gives the files with a registry's login that others than their owner can read.
func (c *config) exposed() []*file {
	return slices.DeleteFunc(slices.Clone(c.files), func(f *file) bool {
		logins := false
		walk(f.root, nil, func(at key, _ any) { logins = logins || isLogin(at) })
		return !logins || f.Mode&0o077 == 0
	})
}

// changed gives the files that were edited.
func (c *config) changed() []remote.File {
	var files []remote.File
	for _, f := range c.files {
		if f.changed {
			files = append(files, f.File)
		}
	}
	return files
}

func (f *file) edit(at key, value any) error {
	text, err := edit(f.Data, at, value)
	if err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	f.changed = f.changed || !slices.Equal(text, f.Data)
	f.Data = text
	f.root, err = decode(text)
	return err
}
