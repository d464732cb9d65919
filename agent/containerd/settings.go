package containerd

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"kedge/spec"
)

const (
	cniDir         = "/opt/cni/bin"
	defaultHostDir = "/etc/containerd/certs.d"
	// stockHostDirs is in containerd 2's default file, and 2.2.0 finds no mirror in such a list.
	stockHostDirs = defaultHostDir + ":/etc/docker/certs.d"

	runcShim   = "io.containerd.runc.v2"
	legacyShim = "io.containerd.runtime.v1.linux"
)

// Settings are the CRI keys that take effect, each with its value as TOML.
// A value that may hold a credential is replaced by a digest.
type Settings map[string]string

func settingsOf(cri table) Settings {
	settings := Settings{}
	walk(cri, nil, func(at key, value any) { settings[at.String()] = show(at, value) })
	return settings
}

const hiddenPrefix = "(not shown"

func show(at key, value any) string {
	if shown, ok := value.(shownValue); ok {
		return string(shown)
	}
	if at[0] == "registry" && !slices.Equal(at, configPathKey) {
		return fmt.Sprintf(hiddenPrefix+", sha256 %.8x)", sha256.Sum256([]byte(render(value))))
	}
	return render(value)
}

// value gives nil for a key that is not set or not shown.
func (s Settings) value(at key) any { return parseValue(s[at.String()]) }

func parseValue(text string) any {
	// Planning asks for these on every node, and the decoder is slow to start.
	switch inner := strings.Trim(text, `"`); {
	case text == "":
		return nil
	case text == "true" || text == "false":
		return text == "true"
	case text == quote(inner):
		return inner
	}
	root, _ := decode([]byte("v = " + text))
	return root["v"]
}

func (s Settings) text(at key) string {
	text, _ := s.value(at).(string)
	return text
}

// under gives the sorted names of the keys at or below a key.
func (s Settings) under(at key) []string {
	var names []string
	prefix := at.String()
	for name := range s {
		if rest, ok := strings.CutPrefix(name, prefix); ok && (rest == "" || rest[0] == '.') {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// defaultRuntime gives the table of the runtime that pods get unless they ask for another.
func (s Settings) defaultRuntime() key {
	if s.text(typeKey(legacyRuntimeKey)) != "" {
		return legacyRuntimeKey
	}
	return runtimesKey.with(cmp.Or(s.text(defaultRuntimeKey), "runc"))
}

func typeKey(runtime key) key   { return runtime.with("runtime_type") }
func cgroupKey(runtime key) key { return runtime.with("options", "SystemdCgroup") }

func (s Settings) systemdCgroup() bool {
	if s.text(typeKey(s.defaultRuntime())) == legacyShim {
		return s.value(legacyCgroupKey) == true
	}
	return s.value(cgroupKey(s.defaultRuntime())) == true
}

// TakesDriver reports whether the default runtime is one whose cgroup driver can be set.
func (s Settings) TakesDriver() bool {
	shim := s.text(typeKey(s.defaultRuntime()))
	return isRunc(shim) || shim == legacyShim
}

// hostDir is the folder in which containerd looks first for a registry's hosts.toml.
func (s Settings) hostDir() string {
	first, _, _ := strings.Cut(s.text(configPathKey), ":")
	return cmp.Or(first, defaultHostDir)
}

// hasInlineTLS reports whether a registry has TLS keys, which containerd 1.x rejects beside config_path.
func (s Settings) hasInlineTLS() bool {
	return slices.ContainsFunc(s.under(key{"registry", "configs"}), func(name string) bool { return strings.Contains(name, ".tls.") })
}

// change sets a CRI key, or with a nil value removes it and all below it.
type change struct {
	at    key
	value any
}

// draft is settings on their way to what is wanted.
type draft struct {
	Settings
	changes []change
}

func (d *draft) set(at key, value any) {
	old := d.under(at)
	if value == nil && len(old) == 0 || value != nil && d.Settings[at.String()] == show(at, value) {
		return
	}
	for _, name := range old {
		delete(d.Settings, name)
	}
	if value != nil {
		d.Settings[at.String()] = show(at, value)
	}
	d.changes = append(d.changes, change{at, value})
}

// converge decides every key but the sandbox image. The planner calls it with
// facts and the action with the files as they then are, so the two cannot disagree.
func converge(want Want, have Settings, former originals) draft {
	d := userDraft(want, have, former)
	d.convergeRuntime(want, have)
	if !want.InUse && lookup(want.CRI, binDirKey) == nil && lookup(want.CRI, binDirsKey) == nil {
		d.convergeCNI()
	}
	d.convergeRegistry(want)
	return d
}

// userDraft applies only the keys that the cluster file sets, or has stopped setting.
func userDraft(want Want, have Settings, former originals) draft {
	d := draft{Settings: Settings{}}
	maps.Copy(d.Settings, have)
	for _, name := range former.dropped(want) {
		d.undo(keyNamed(name), former[name])
	}
	for _, c := range want.asked() {
		d.set(c.at, c.value)
	}
	return d
}

// fromJSON makes whole numbers integers: containerd rejects 3.0 where it wants 3.
func fromJSON(value any) any {
	switch v := value.(type) {
	case float64:
		if v == math.Trunc(v) && math.Abs(v) < math.MaxInt64 {
			return int64(v)
		}
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = fromJSON(item)
		}
		return items
	case table:
		fields := table{}
		for name, field := range v {
			fields[name] = fromJSON(field)
		}
		return fields
	}
	return value
}

// wantsSystemd keeps the driver under running pods as it is.
func wantsSystemd(want Want, have Settings) bool {
	if want.runsPods() {
		return have.systemdCgroup()
	}
	return !want.Cgroupfs
}

func (d *draft) convergeRuntime(want Want, have Settings) {
	if !want.runsPods() {
		// The oldest shim is gone from containerd 2, and its cgroup key is an error beside any other.
		if d.text(typeKey(legacyRuntimeKey)) == legacyShim {
			d.set(legacyRuntimeKey, nil)
		}
		if d.text(typeKey(d.defaultRuntime())) == legacyShim {
			d.set(typeKey(d.defaultRuntime()), runcShim)
		}
		if d.value(legacyCgroupKey) == true {
			d.set(legacyCgroupKey, nil)
		}
	}
	runtime := d.defaultRuntime()
	shim := d.text(typeKey(runtime))
	if systemd := wantsSystemd(want, have); systemd != d.systemdCgroup() && isRunc(shim) {
		d.set(cgroupKey(runtime), systemd)
	}
	// containerd 1.x drops its built-in runtime as soon as a file describes one.
	touched := slices.ContainsFunc(d.changes, func(c change) bool { return c.at.within(runtimesKey) })
	if shim == "" && (touched || !want.runsPods()) {
		d.set(typeKey(runtime), runcShim)
	}
}

// isRunc reports whether a shim takes the option SystemdCgroup. Kata's and gVisor's do not.
func isRunc(shim string) bool { return shim == "" || strings.HasPrefix(shim, "io.containerd.runc.") }

func (d *draft) convergeCNI() {
	dirs, _ := d.value(binDirsKey).([]any)
	switch {
	case len(dirs) == 0 || d.text(binDirKey) != "":
		d.set(binDirKey, cniDir)
	case !slices.Contains(texts(dirs), cniDir):
		d.set(binDirsKey, append([]any{cniDir}, dirs...))
	}
}

func (d *draft) convergeRegistry(want Want) {
	mirrored := len(wantedMirrors(want.Registries)) > 0
	inline := len(d.under(mirrorsKey)) > 0 || d.hasInlineTLS()
	dirs := d.text(configPathKey)
	switch {
	case lookup(want.CRI, configPathKey) != nil, want.runsPods() && !mirrored:
	case dirs == "" && inline && !mirrored:
		// Left unset, containerd 2.2.0 fills it in and then rejects the inline keys.
		d.set(configPathKey, "")
	case dirs == "", dirs == stockHostDirs && mirrored && (!want.runsPods() || want.Version == spec.Version{Major: 2, Minor: 2}):
		// A new node gets it with no mirror too, so that adding one later needs no restart.
		d.set(configPathKey, defaultHostDir)
	}
	if d.text(configPathKey) != "" && lookup(want.CRI, mirrorsKey) == nil {
		d.set(mirrorsKey, nil) // the action moves them to hosts.toml files
	}
}

// apply makes the wanted changes to the files, the sandbox image's too unless
// that is empty. It returns the hosts.toml files that replace inline mirrors.
func (c *config) apply(want Want, sandbox string, former originals) (map[string][]byte, error) {
	if err := c.enableCRI(); err != nil {
		return nil, err
	}
	before := c.cri()
	d := converge(want, settingsOf(before), former)
	if sandbox != "" {
		d.set(sandboxKey, sandbox)
	}
	if err := c.change(d.changes...); err != nil {
		return nil, err
	}
	if want.asksLogin() {
		for _, f := range c.exposed() {
			f.Mode, f.changed = f.Mode&^0o077, true
		}
	}
	if len(d.under(mirrorsKey)) > 0 {
		return nil, nil
	}
	return movedMirrors(d.hostDir(), before), nil
}

func (c *config) change(changes ...change) error {
	for _, change := range changes {
		if err := c.stateVersion(); err != nil {
			return err
		}
		if err := c.set(change.at, change.value); err != nil {
			return err
		}
	}
	return nil
}
