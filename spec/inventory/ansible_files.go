package inventory

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// variableExtensions are in the order in which Ansible looks for them.
var variableExtensions = []string{"", ".yml", ".yaml", ".json"}

// readVariableFiles gives the groups their group_vars, and returns the host_vars.
func (a *ansible) readVariableFiles() (ofHosts map[string]variables, err error) {
	if a.dir == "" {
		return nil, nil
	}
	ofGroups, err := a.readVariableFolder("group_vars", slices.Sorted(maps.Keys(a.groups)))
	if err != nil {
		return nil, err
	}
	for name, vars := range ofGroups {
		a.groups[name].fileVars = vars
	}
	return a.readVariableFolder("host_vars", slices.Sorted(maps.Keys(a.hosts)))
}

func (a *ansible) readVariableFolder(folder string, names []string) (map[string]variables, error) {
	folder = filepath.Join(a.dir, folder)
	entries, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, unreadable(folder, err)
	}
	present := map[string]bool{}
	for _, entry := range entries {
		present[entry.Name()] = true
	}
	found := map[string]variables{}
	for _, name := range names {
		if i := slices.IndexFunc(variableExtensions, func(extension string) bool { return present[name+extension] }); i >= 0 {
			found[name] = variables{}
			if err := a.readVariables(found[name], filepath.Join(folder, name+variableExtensions[i]), 0); err != nil {
				return nil, err
			}
		}
	}
	return found, nil
}

// readVariables adds those of a file, or of a folder's files in order.
func (a *ansible) readVariables(into variables, path string, depth int) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return unreadable(path, err)
	case depth > maxDepth:
		return place{file: path}.refuse(fmt.Sprintf("folders are nested more than %d deep", maxDepth), "look for a link that leads in a circle")
	case info.Mode().IsRegular():
		return a.readVariableFile(into, path)
	case !info.IsDir():
		return nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return unreadable(path, err)
	}
	for _, entry := range entries {
		if name := entry.Name(); !strings.HasPrefix(name, ".") && !strings.HasSuffix(name, "~") && slices.Contains(variableExtensions, filepath.Ext(name)) {
			if err := a.readVariables(into, filepath.Join(path, name), depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *ansible) readVariableFile(into variables, path string) error {
	file, err := a.open(path)
	if err != nil {
		return err
	}
	text := decode(file.data)
	if isVault(text) {
		a.notes.add("Not read, as they are encrypted with Ansible Vault", path)
		return nil
	}
	top, err := a.parseValue(path, text)
	if err != nil {
		return err
	}
	if top.kind != mapping && top.kind != null {
		return top.at.refuse("this is not a mapping of variables", "write key: value, as YAML")
	}
	maps.Copy(into, top.variables())
	return nil
}
