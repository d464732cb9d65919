package main

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kedge/lima"
	"kedge/plan"
	"kedge/rehearsal"
	"kedge/vagrant"
)

// driverFlags say where a twin's machines come from.
type driverFlags struct{ name, provider, box, boxURL, image string }

func (f *driverFlags) add(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.name, "driver", "", "the `DRIVER`, lima or vagrant (default: the first that is installed)")
	flags.StringVar(&f.provider, "provider", "", "Lima's vz or qemu, or Vagrant's virtualbox or libvirt (default: the driver's own `CHOICE`)")
	flags.StringVar(&f.box, "box", "", "the `NAME` of a Vagrant box")
	flags.StringVar(&f.boxURL, "box-url", "", "the `URL` or path of a Vagrant box")
	flags.StringVar(&f.image, "image", "", "the `URL` or path of a cloud image, for Lima")
}

func (f driverFlags) all() []rehearsal.Driver {
	return []rehearsal.Driver{lima.Driver{VMType: f.provider, Image: f.image}, vagrant.Driver{Provider: f.provider, Box: f.box, BoxURL: f.boxURL}}
}

// choose takes the first driver that fits the flags and is installed.
func (f driverFlags) choose() (rehearsal.Driver, error) {
	for _, location := range []*string{&f.boxURL, &f.image} { // drivers run in a folder of their own
		if *location != "" && !strings.Contains(*location, "://") {
			var err error
			if *location, err = filepath.Abs(*location); err != nil {
				return nil, err
			}
		}
	}
	var missing []string
	for i, candidate := range []struct {
		program string
		fits    bool
	}{
		{lima.Program, slices.Contains([]string{"", lima.VZ, lima.QEMU}, f.provider) && f.box+f.boxURL == ""},
		{vagrant.Program, slices.Contains([]string{"", vagrant.VirtualBox, vagrant.Libvirt}, f.provider) && f.image == ""},
	} {
		driver := f.all()[i]
		if !candidate.fits || f.name != "" && f.name != driver.Name() {
			continue
		}
		if _, err := exec.LookPath(candidate.program); err == nil {
			return driver, nil
		}
		missing = append(missing, candidate.program)
	}
	if len(missing) == 0 {
		return nil, plan.Problem{
			Name: "usage", Where: "--driver", Cause: "no driver fits these flags",
			Remedy: "lima takes --provider vz or qemu, and --image. vagrant takes --provider virtualbox or libvirt, --box and --box-url.",
		}
	}
	return nil, plan.Problem{
		Name: "no-driver", Cause: "a twin needs virtual machines, and PATH has no " + strings.Join(missing, " or "),
		Remedy: "Install Lima (on a Mac, `brew install lima`), or Vagrant with VirtualBox or libvirt.",
	}
}
