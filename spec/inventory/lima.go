package inventory

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"path"
	"strings"
)

// LimaInstance is one machine of `limactl list --json`.
type LimaInstance struct {
	Name          string `json:"name"`
	Hostname      string `json:"hostname"` // also its alias in SSHConfigFile
	Status        string `json:"status"`
	Dir           string `json:"dir"`
	VMType        string `json:"vmType"`
	Arch          string `json:"arch"`
	SSHAddress    string `json:"sshAddress"`
	SSHLocalPort  int    `json:"sshLocalPort"`
	SSHConfigFile string `json:"sshConfigFile"`
}

// Running reports whether the instance is up.
func (i LimaInstance) Running() bool { return i.Status == "Running" }

// ParseLimaList reads what `limactl list --json` prints: one object after another. Errors call the text by name.
func ParseLimaList(name string, data []byte) ([]LimaInstance, error) {
	const remedy = "save what `limactl list --json` prints, without its warnings"
	var instances []LimaInstance
	text := decode(data)
	for decoder := json.NewDecoder(strings.NewReader(text)); ; {
		var instance LimaInstance
		switch err := decoder.Decode(&instance); {
		case errors.Is(err, io.EOF):
			return instances, nil
		case err != nil:
			return nil, place{file: name}.refuse("this is not Lima's list: "+err.Error(), remedy)
		case instance.Name == "":
			return nil, place{name, 1 + strings.Count(text[:decoder.InputOffset()], "\n")}.refuse("this instance has no name", remedy)
		}
		if instance.Hostname == "" { // before Lima 1.0
			instance.Hostname = "lima-" + instance.Name
		}
		instances = append(instances, instance)
	}
}

// fromLima reaches each instance through its own ssh.config, which Lima keeps up to date as ports change.
func fromLima(file input) (*source, error) {
	instances, err := ParseLimaList(file.name, file.data)
	if err != nil {
		return nil, err
	}
	s, at := &source{kind: "list of Lima's instances", ordered: true}, place{file: file.name}
	for _, instance := range instances {
		if !instance.Running() {
			s.notes.add("Left out, as they are not running", instance.Name)
			continue
		}
		if instance.SSHConfigFile == "" && instance.Dir == "" {
			return nil, at.refuse("the instance "+instance.Name+" has no sshConfigFile or dir", "save what `limactl list --json` prints, with all its fields")
		}
		s.includes = append(s.includes, cmp.Or(instance.SSHConfigFile, path.Join(instance.Dir, "ssh.config")))
		s.machines = append(s.machines, &machine{
			name: instance.Name, at: at, login: login{address: instance.Hostname},
			behind: login{address: cmp.Or(instance.SSHAddress, "127.0.0.1"), port: instance.SSHLocalPort},
		})
	}
	switch len(s.machines) {
	case 0:
		return nil, at.refuse("none of the instances is running", "start them with `limactl start`, and list them again")
	case 1:
		s.sshConfig, s.includes = s.includes[0], nil
	default:
		s.notes.add("Lima's instances reach each other only on a shared network, such as lima:user-v2")
	}
	return s, nil
}
