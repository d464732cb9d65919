package system

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"kedge/remote"
	"kedge/spec"
)

var (
	//go:embed modules.sh
	modulesScript string
	//go:embed swap-units.sh
	swapUnitsScript string
	//go:embed accept-ra.sh
	acceptRAScript string
)

const (
	osReleasePath   = "/etc/os-release"
	machineIDPath   = "/etc/machine-id"
	hostnamePath    = "/proc/sys/kernel/hostname"
	bootIDPath      = "/proc/sys/kernel/random/boot_id"
	productUUIDPath = "/sys/class/dmi/id/product_uuid"
	meminfoPath     = "/proc/meminfo"
	swapsPath       = "/proc/swaps"
	filesystemsPath = "/proc/filesystems"

	systemdSign  = "/run/systemd/system"
	cgroupV2Sign = "/sys/fs/cgroup/cgroup.controllers"
	modularSign  = "/proc/modules"
)

// moduleSigns are paths that exist exactly when a module's code is in the
// kernel. /sys/module leaves out built-in modules that have no parameters.
var moduleSigns = map[string]string{
	"br_netfilter": "/proc/sys/net/bridge",
	"nf_conntrack": "/proc/sys/net/netfilter/nf_conntrack_max",
	"ip_vs":        "/proc/net/ip_vs",
}

// Observe reads a host's system. It also succeeds on systems that Refusals rejects.
func Observe(ctx context.Context, host *remote.Host, want spec.OS) (Facts, error) {
	var (
		answers     answers
		asked, told time.Time
		files       map[string]remote.File
		services    map[string]remote.UnitState
	)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		questions := questions(want)
		names := slices.Sorted(maps.Keys(questions))
		var commands [][]string
		for _, name := range names {
			commands = append(commands, questions[name])
		}
		asked = time.Now()
		results, err := host.Query(ctx, commands...)
		told = time.Now()
		// A command that fails has still printed what it could, and the rest is absent.
		answers = map[string]string{}
		for i, result := range results {
			answers[names[i]] = string(result.Stdout)
		}
		return err
	})
	group.Go(func() (err error) {
		paths := []string{modulesPath, sysctlPath, fstabPath, recordPath, keptPath}
		for _, file := range want.Files {
			paths = append(paths, file.Path)
		}
		files, err = host.ReadFiles(ctx, paths...)
		return err
	})
	group.Go(func() (err error) {
		services, err = host.UnitStates(ctx, want.Services...)
		// On a host with no systemd that fails, and Refusals says why.
		if errors.As(err, new(*remote.ExitError)) {
			return nil
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return Facts{}, err
	}

	facts, err := answers.facts(want)
	if err != nil {
		return Facts{}, err
	}
	facts.ClockOffset = clockOffset(answers["clock"], asked, told)
	for name, state := range services {
		put(&facts.Services, name, state.Active && state.Enabled)
	}
	err = facts.addFiles(want, files)
	return facts, err
}

// answers holds the output of each of the questions.
type answers map[string]string

func questions(want spec.OS) map[string][]string {
	// One grep reads all the small files, and starts each line with its file's name and a zero.
	texts := []string{"grep", "-asHZ", "", osReleasePath, machineIDPath, hostnamePath, bootIDPath, productUUIDPath, meminfoPath, swapsPath, filesystemsPath}
	for _, key := range slices.Sorted(maps.Keys(sysctls(Want{OS: want, IPv6: true}))) {
		if file := procSys + key; !slices.Contains(texts, file) {
			texts = append(texts, file)
		}
	}
	return map[string][]string{
		"texts":      texts,
		"signs":      append([]string{"ls", "-d", systemdSign, cgroupV2Sign, modularSign, path.Dir(hookPath), hookPath, rebootRequiredPath, RebootDuePath}, slices.Sorted(maps.Values(moduleSigns))...),
		"arch":       {"dpkg", "--print-architecture"},
		"clock":      {"date", "+%s %N"},
		"cpus":       {"nproc"},
		"free":       {"stat", "-f", "-c", "%a %S", "/var/lib"},
		"addresses":  {"ip", "-j", "address"},
		"routes4":    {"ip", "-j", "-4", "route", "show", "default"},
		"routes6":    {"ip", "-j", "-6", "route", "show", "default"},
		"namespace":  {"readlink", "/proc/self/ns/net"},
		"accept_ra":  remote.Script(acceptRAScript),
		"modules":    remote.Script(modulesScript, observedModules(want)...),
		"swap units": remote.Script(swapUnitsScript),
	}
}

func (a answers) facts(want spec.OS) (Facts, error) {
	texts := splitByFile(a["texts"])
	signs := strings.Fields(a["signs"])
	f := Facts{
		OS:          parseOSRelease(texts[osReleasePath]),
		Arch:        strings.TrimSpace(a["arch"]),
		Hostname:    strings.TrimSpace(texts[hostnamePath]),
		MachineID:   strings.TrimSpace(texts[machineIDPath]),
		ProductUUID: strings.TrimSpace(texts[productUUIDPath]),
		BootID:      strings.TrimSpace(texts[bootIDPath]),
		Namespace:   strings.TrimSpace(a["namespace"]),
		Systemd:     slices.Contains(signs, systemdSign),
		CgroupV2:    slices.Contains(signs, cgroupV2Sign),
		Unhooked:    slices.Contains(signs, path.Dir(hookPath)) && !slices.Contains(signs, hookPath),
		FreeBytes:   number(a["free"], 0) * number(a["free"], 1),
		CPUs:        int(number(a["cpus"], 0)),
		Modules:     moduleStates(a["modules"], signs, texts[filesystemsPath]),
		Sysctl:      map[string]string{},
	}
	f.RebootRequired, f.RebootDue = slices.Contains(signs, rebootRequiredPath), slices.Contains(signs, RebootDuePath)
	_, memory, _ := strings.Cut(texts[meminfoPath], "MemTotal:")
	f.MemoryBytes = number(memory, 0) * 1024

	for key := range sysctls(Want{OS: want, IPv6: true}) {
		if value, ok := texts[procSys+key]; ok {
			f.Sysctl[key] = squeeze(value)
		}
	}
	for line := range strings.Lines(texts[swapsPath]) {
		if strings.HasPrefix(line, "/") {
			f.Swap.Active = append(f.Swap.Active, strings.Fields(line)[0])
		}
	}
	f.Swap.Units = slices.Compact(slices.Sorted(strings.FieldsSeq(a["swap units"])))

	for file, value := range splitByFile(a["accept_ra"]) {
		if link := path.Base(path.Dir(file)); link != "all" && link != "default" && !virtualLink.MatchString(link) && !strings.HasPrefix(link, "veth") {
			f.Sysctl[acceptRA(link)] = squeeze(value)
		}
	}
	if err := f.addNetwork(a["addresses"], a["routes4"], a["routes6"]); err != nil {
		return f, fmt.Errorf("reading the output of ip: %w", err)
	}
	return f, nil
}

func (f *Facts) addFiles(want spec.OS, files map[string]remote.File) error {
	f.ModulesFile = string(files[modulesPath].Data)
	f.SysctlFile = string(files[sysctlPath].Data)
	f.KeptFile = string(files[keptPath].Data)
	_, f.Swap.Fstab = commentSwap(string(files[fstabPath].Data))
	for _, wanted := range want.Files {
		found, ok := files[wanted.Path]
		if !ok {
			continue
		}
		text := string(found.Data)
		file := File{Digest: digest(text), Mode: found.Mode.Perm()}
		if isPublic(text, found.Mode) && isPublic(wanted.Content, wanted.Mode) {
			file.Text = &text
		}
		put(&f.Files, wanted.Path, file)
	}
	record, err := parseRecord(files[recordPath].Data)
	f.Owned = record.Files
	return err
}

func splitByFile(grepOutput string) map[string]string {
	texts := map[string]string{}
	for line := range strings.Lines(grepOutput) {
		file, text, _ := strings.Cut(line, "\x00")
		texts[file] += text
	}
	return texts
}

func parseOSRelease(text string) OS {
	values := map[string]string{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if utf8.ValidString(value) {
			values[key] = strings.Trim(value, `"'`)
		}
	}
	return OS{ID: values["ID"], Version: values["VERSION_ID"], Name: values["PRETTY_NAME"]}
}

// moduleStates settles, by their effects, what it can of the modules that the script found no sign of.
func moduleStates(output string, signs []string, filesystems string) map[string]ModuleState {
	works := map[string]bool{"overlay": slices.Contains(strings.Fields(filesystems), "overlay")}
	for module, sign := range moduleSigns {
		works[module] = slices.Contains(signs, sign)
	}
	states := map[string]ModuleState{}
	for line := range strings.Lines(output) {
		module, word, _ := strings.Cut(strings.TrimSpace(line), " ")
		state := ModuleState(word)
		there, known := works[module]
		// A container's kernel may load a module on first use, from files that only its own host sees.
		mayLoadItself := slices.Contains(signs, modularSign) && module != "br_netfilter"
		switch {
		case there && (state == ModuleUnknown || state == ModuleMissing):
			state = ModuleFixed
		case known && state == ModuleUnknown && !mayLoadItself:
			state = ModuleMissing
		}
		states[module] = state
	}
	return states
}

// clockOffset takes a clock that was read between asked and told, and gives how far outside that span it lies.
func clockOffset(clock string, asked, told time.Time) time.Duration {
	there := time.Unix(number(clock, 0), number(clock, 1))
	switch {
	case clock == "":
		return 0
	case there.Before(asked):
		return there.Sub(asked)
	case there.After(told):
		return there.Sub(told)
	}
	return 0
}

// number gives the text's nth word as a number, or zero.
func number(text string, n int) int64 {
	words := strings.Fields(text)
	if n >= len(words) {
		return 0
	}
	value, _ := strconv.ParseInt(words[n], 10, 64)
	return value
}

// put leaves a map nil until it has an entry, as JSON's omitempty does.
func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}
