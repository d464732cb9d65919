// Package inventory reads the lists of machines that other tools keep, and drafts a cluster file from them.
// It contacts no host, resolves no name and runs no program.
package inventory

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"kedge/spec"
)

// The limits, all far above real use. docs/inventories.md states them.
const (
	maxMiB     = 16 // of all files together
	maxHosts   = 10_000
	maxDepth   = 32
	maxEntries = 1_000_000 // values, and hosts' places in groups, with ranges and aliases expanded
)

// Options are the user's choices, which come before what the inventory says.
type Options struct {
	Name       string
	Kubernetes spec.Version
	// Defaults has the name and version to use if nothing gives one.
	Defaults spec.Cluster
	// ControlPlanes and Workers name groups or machines of the inventory.
	ControlPlanes, Workers []string
	// SSHConfig stands in for the user's own ssh_config.
	SSHConfig string
	// Dir is the cluster file's folder, and Folder the path from there to the files that it names.
	Dir, Folder string
}

// Draft is a cluster file that loads. It holds no secret.
type Draft struct {
	Cluster spec.Cluster
	// Kind says what was read, such as "Ansible inventory".
	Kind string
	// Notes say what was guessed, and what could not be carried over.
	Notes []string
	// Files are to be written, by the path that Cluster gives them.
	Files map[string][]byte
}

// Read drafts a cluster from a file, a folder of Ansible inventories or, if the path is "-", from stdin.
// The error is a spec.Errors when the inventory is at fault.
func Read(path string, stdin io.Reader, opts Options) (Draft, error) {
	s, err := new(budget).source(path, stdin)
	if err != nil {
		return Draft{}, err
	}
	if path == "-" {
		path = stdinName
	}
	return s.draft(place{file: path}, opts)
}

const stdinName = "standard input"

// input is one file's content.
type input struct {
	name      string
	data      []byte
	isRegular bool // it can be read again, and may have neighbours
}

// budget counts what one Read has taken against the limits.
type budget struct{ bytes, entries int }

func (b *budget) spend(entries int, at place) error {
	if b.entries += entries; b.entries > maxEntries {
		return at.refuse(fmt.Sprintf("with its ranges, groups and aliases expanded, the inventory has more than %d entries", maxEntries), "keep only this cluster's hosts in it")
	}
	return nil
}

func (b *budget) read(name string, from io.Reader) (input, error) {
	data, err := io.ReadAll(io.LimitReader(from, int64(maxMiB<<20-b.bytes+1)))
	if err != nil {
		return input{}, unreadable(name, err)
	}
	if b.bytes += len(data); b.bytes > maxMiB<<20 {
		return input{}, place{file: name}.refuse(fmt.Sprintf("the inventory is larger than %d MiB", maxMiB), "keep only this cluster's hosts in it")
	}
	return input{name: name, data: data}, nil
}

func (b *budget) open(path string) (input, error) {
	file, err := os.Open(path)
	if err != nil {
		return input{}, unreadable(path, err)
	}
	defer func() { _ = file.Close() }()
	return b.read(path, file)
}

func unreadable(path string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return place{file: path}.refuse("cannot be read: "+err.Error(), "check the path and its permissions")
}

func (b *budget) source(path string, stdin io.Reader) (*source, error) {
	if path == "-" {
		file, err := b.read(stdinName, stdin)
		if err != nil {
			return nil, err
		}
		return b.parse(file)
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	if info.IsDir() {
		return fromAnsibleFolder(b, path)
	}
	file, err := b.open(path)
	if err != nil {
		return nil, err
	}
	file.isRegular = info.Mode().IsRegular() && filepath.Dir(path) != "/dev"
	return b.parse(file)
}

var (
	firstLine      = regexp.MustCompile(`(?m)^[ \t]*[^\s#;].*`)
	jsonStart      = regexp.MustCompile(`^\s*(\{\s*["}]|\[\s*[{"\]])`)
	sshFirstLine   = regexp.MustCompile(`(?i)^(host|match|include)[ \t]+[^\s=#][^=]*$`)
	sshHostLine    = regexp.MustCompile(`(?im)^[ \t]*host[ \t=]+[^\s=:][^=\n]*$`)
	sshSettingLine = regexp.MustCompile(`(?im)^[ \t]*(hostname|identityfile|user|port)[ \t=]+[^\s=:]`)
	limaTable      = regexp.MustCompile(`^NAME\s+STATUS\s`)
	terraformText  = regexp.MustCompile(`^[\w-]+ += `)
)

// parse tells the kinds apart by content, since these files go by any name.
func (b *budget) parse(file input) (*source, error) {
	text, at := decode(file.data), place{file: file.name}
	switch first := strings.TrimSpace(firstLine.FindString(text)); {
	case first == "":
		return nil, at.refuse("it is empty, or all comments, so it has no hosts", "check that the command that made it succeeded, and that the machines are running")
	case strings.ContainsRune(text, 0):
		return nil, at.refuse("this is not text", "give an inventory saved as UTF-8")
	case strings.HasPrefix(first, "```"):
		return nil, at.refuse("the text is inside a Markdown fence", "remove the lines with ```")
	case strings.HasPrefix(first, "//") || strings.HasPrefix(first, "/*"):
		return nil, at.refuse("the text starts with a comment, which JSON does not have", "remove it")
	case jsonStart.MatchString(text):
		return b.parseJSON(file, text)
	case sshFirstLine.MatchString(first), sshHostLine.MatchString(text) && sshSettingLine.MatchString(text):
		return fromSSHConfig(b, file)
	case limaTable.MatchString(first):
		return nil, at.refuse("this is Lima's table, which does not say how to log in", "use `limactl list --json`")
	case terraformText.MatchString(first):
		return nil, at.refuse("this looks like Terraform's output for people, or a file of settings", "use `terraform output -json`")
	}
	return fromAnsibleFile(b, file)
}

func (b *budget) parseJSON(file input, text string) (*source, error) {
	var top any
	decoder := json.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(&top); err != nil {
		at := place{file.name, 1 + strings.Count(strings.TrimSpace(text), "\n")}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			at.line = 1 + strings.Count(text[:syntax.Offset], "\n")
		}
		return nil, at.refuse("this is not valid JSON: "+err.Error(), "save the command's standard output again, whole and unedited")
	}
	object, _ := top.(map[string]any)
	switch {
	case textOf(object["name"]) != "" && (object["status"] != nil || object["dir"] != nil):
		return fromLima(file)
	case isAnsibleJSON(object):
		return fromAnsibleFile(b, file)
	case decoder.More():
		return nil, place{file.name, 1 + strings.Count(text[:decoder.InputOffset()], "\n")}.refuse("more text follows the JSON", "keep the output of one command")
	}
	return fromTerraform(b, place{file: file.name}, top)
}
