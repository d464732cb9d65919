package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"kedge/lab/internal/artifact"
	"kedge/lab/internal/machine"
)

const (
	webService, balancerService, resolverService = "web", "balancer", "resolver"

	serviceTimeout = time.Minute

	// The lab has no outside names. Saying so at once keeps CoreDNS, which forwards here, free of errors and timeouts.
	resolverConfig = `. {
	template ANY ANY {
		rcode NXDOMAIN
	}
}
`
)

func service(name string) machine.Daemon {
	return machine.Daemon{Name: name, Dir: stateDir}
}

func (l *Lab) startServices(ctx context.Context, set artifact.Set) error {
	ctx, cancel := context.WithTimeout(ctx, serviceTimeout)
	defer cancel()
	site, corefile := filepath.Join(stateDir, "site"), filepath.Join(stateDir, "Corefile")
	if err := errors.Join(set.Site.Write(site), os.WriteFile(corefile, []byte(resolverConfig), 0o644)); err != nil {
		return err
	}
	for _, s := range []struct {
		name               string
		command, addresses []string
	}{
		{balancerService, set.Balancer, []string{Endpoint}},
		{resolverService, []string{set.CoreDNS, "-conf", corefile}, []string{artifact.Gateway + ":53"}},
		{webService, []string{set.Server, site, anyAddress(artifact.WebAddress), anyAddress(artifact.RegistryAddress)}, []string{artifact.WebAddress, artifact.RegistryAddress}},
	} {
		daemon := service(s.name)
		if err := daemon.Start(l.Command(context.WithoutCancel(ctx), s.command[0], s.command[1:]...)); err != nil {
			return err
		}
		for _, address := range s.addresses {
			err := l.awaitPort(ctx, address, func() error {
				if daemon.Running() {
					return nil
				}
				return fmt.Errorf("the lab's %s service stopped:\n%s", s.name, machine.TailOfFile(daemon.LogPath()))
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// anyAddress is the same port on all the lab's addresses, of either family.
func anyAddress(address string) string { return strings.TrimPrefix(address, artifact.Gateway) }

// servicesRunning asks the service that starts last.
func servicesRunning() bool { return service(webService).Running() }

func stopServices(ctx context.Context) error {
	return errors.Join(service(webService).Stop(ctx), service(resolverService).Stop(ctx), service(balancerService).Stop(ctx))
}
