// Package program is what the command and the Terraform provider both need around the controller.
package program

import (
	"io"
	"log"
	"log/slog"
	"os"
	"os/user"
	"strconv"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// QuietLibraries stops the client libraries from logging what kedge already retries or reports.
func QuietLibraries() {
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	log.SetOutput(io.Discard) // Helm's warnings can also quote a chart's values
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
}

// Who is user@machine. It is only ever shown to people, so a part that is not known is no error.
func Who() string {
	name := "uid" + strconv.Itoa(os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	machine, _ := os.Hostname()
	return name + "@" + machine
}
