// Command kedge creates and upgrades kubeadm clusters over SSH.
package main

import (
	"context"
	"os"

	"kedge/cmd/internal/program"
)

func main() {
	program.QuietLibraries()
	os.Exit(run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
