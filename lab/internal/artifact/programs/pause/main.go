// Command pause holds a pod's namespaces open.
package main

import (
	"os"
	"os/signal"
	"syscall"
)

func main() {
	if len(os.Args) > 1 {
		return // kubeadm's health check runs `pause -v` and waits for it to exit
	}
	signal.Ignore(syscall.SIGCHLD) // the kernel then reaps orphans
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM)
	<-stop
}
