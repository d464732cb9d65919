package inventory

import (
	"encoding/json"
	"errors"
	"io"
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
