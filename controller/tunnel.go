package controller

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kedge/agent/kubeadm"
	"kedge/plan"
	"kedge/remote/kube"
	"kedge/spec"
)

// readyGrace is how long an API server that answers, but is not ready, waits for a better one.
const readyGrace = time.Second

// Tunnel carries connections to the API over SSH.
type Tunnel struct {
	s *session
}

// OpenTunnel finds an API server, and gives an administrator's credential for a tunnel that listens at the address.
func OpenTunnel(ctx context.Context, want spec.Cluster, opts Options, address string) (*Tunnel, Credential, error) {
	t := &Tunnel{newSession(want, opts)}
	names := make([]string, len(want.ControlPlane.Hosts))
	for i := range names {
		names[i] = t.s.nodes[i].SSH
	}
	t.s.name(names, func(int) bool { return true })
	kubeconfig, err := t.kubeconfig(ctx, address)
	if err != nil {
		t.Close()
		return nil, Credential{}, err
	}
	return t, kubeconfig, nil
}

// Close ends every connection.
func (t *Tunnel) Close() { t.s.close() }

func (t *Tunnel) kubeconfig(ctx context.Context, address string) (Credential, error) {
	name, err := t.choose(ctx)
	if err != nil {
		return Credential{}, err
	}
	data, err := t.s.Peer(name).ReadFile(ctx, kubeadm.AdminConf)
	if err != nil {
		return Credential{}, err
	}
	admin, err := adminOf(t.s.want, data)
	if err != nil {
		return Credential{}, err
	}
	admin.Server, admin.ServerName = "https://"+address, kube.ServerName
	return admin, nil
}

// Serve carries the listener's connections until ctx ends. It tells, never concurrently,
// when the API can no longer be reached and when it can again.
func (t *Tunnel) Serve(ctx context.Context, listener net.Listener, tell func(string)) error {
	ctx, cancel := context.WithCancel(ctx)
	var carried sync.WaitGroup
	defer carried.Wait()
	defer cancel()
	context.AfterFunc(ctx, func() { _ = listener.Close() })

	var mu sync.Mutex
	down := false
	note := func(err error) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case ctx.Err() != nil || down == (err != nil):
		case down:
			tell("The API answers again.")
		default:
			tell("No API server can be reached: " + err.Error())
		}
		down = err != nil
	}
	for {
		client, err := listener.Accept()
		if ctx.Err() != nil {
			return nil //nolint:nilerr // the listener was closed for that reason
		} else if err != nil {
			return err
		}
		carried.Go(func() {
			server, err := t.dial(ctx)
			if err != nil { // a connection that has died is often found out only by using it
				server, err = t.dial(ctx)
			}
			if note(err); err != nil {
				_ = client.Close()
				return
			}
			splice(ctx, client, server)
		})
	}
}

func (t *Tunnel) dial(ctx context.Context) (net.Conn, error) {
	name, err := t.choose(ctx)
	if err != nil {
		return nil, err
	}
	return server{name: name, host: t.s.Peer(name)}.dialer(kubeadm.APIServer, kubeadm.Manifest.APIAddress)(ctx)
}

// choose asks every control plane at once, so that a dead one delays nothing, and takes the first that is ready.
// Failing that it takes one that answers at all, since a sick cluster is when kubectl is needed most.
func (t *Tunnel) choose(ctx context.Context) (string, error) {
	type answer struct {
		name  string
		ready bool
		err   error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	names := t.s.controlPlanes()
	answers := make(chan answer, len(names))
	for _, name := range names {
		go func() {
			ready, err := t.ask(ctx, name)
			answers <- answer{name, ready, err}
		}()
	}
	var unready string
	var grace <-chan time.Time
	var failures []error
	for range names {
		select {
		case <-grace:
			return unready, nil
		case a := <-answers:
			switch {
			case a.ready:
				return a.name, nil
			case a.err == nil:
				unready, grace = a.name, time.After(readyGrace)
			case !errors.Is(a.err, fs.ErrNotExist):
				failures = append(failures, problemOf(a.err, a.name))
			}
		}
	}
	switch {
	case unready != "":
		return unready, nil
	case len(failures) == 0:
		return "", noCluster()
	}
	return "", errors.Join(failures...)
}

func (t *Tunnel) ask(ctx context.Context, name string) (ready bool, err error) {
	client, err := t.s.APIOn(ctx, name)
	if err != nil {
		return false, err
	}
	_, err = client.Get(ctx, "/readyz")
	if _, answered := errors.AsType[*apierrors.StatusError](err); err == nil || answered {
		return err == nil, nil
	}
	return false, plan.Problem{Name: "api-down", Cause: "its API server does not answer: " + rootCause(err).Error(), Remedy: "Run `kedge plan` to see why."}
}

// splice copies both ways until either side ends, which TLS takes as the end of both.
func splice(ctx context.Context, a, b net.Conn) {
	end := func() { _, _ = a.Close(), b.Close() }
	defer context.AfterFunc(ctx, end)()
	go func() {
		_, _ = io.Copy(a, b)
		end()
	}()
	_, _ = io.Copy(b, a)
	end()
}
