package lab

import (
	"context"
	"net"

	"kedge/lab/internal/artifact"
)

// Listen opens a free port on the lab's own address, for a server that a test brings.
func (l *Lab) Listen(ctx context.Context) (listener net.Listener, err error) {
	done := make(chan error)
	go func() {
		done <- inLabNamespace(func() (err error) {
			listener, err = new(net.ListenConfig).Listen(ctx, "tcp", artifact.Gateway+":0")
			return err
		})
	}()
	err = <-done
	return listener, err
}
