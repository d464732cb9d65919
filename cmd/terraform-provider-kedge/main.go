// Command terraform-provider-kedge gives Terraform and OpenTofu kedge's controller as a resource.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"

	"kedge/cmd/internal/program"
)

// address is the provider's source. It names a host, since the two tools default to different ones.
const address = "kedge.local/kedge/kedge"

func main() {
	program.QuietLibraries()
	// A CI job's cancellation reaches every process. Terraform hears it too, and then asks for a clean stop.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM)
	go endWith(os.Getppid())
	err := providerserver.Serve(context.Background(), func() provider.Provider { return new(kedgeProvider) }, providerserver.ServeOpts{Address: address})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// endWith keeps a killed Terraform from leaving behind a provider that holds the cluster's lock, or a tunnel.
func endWith(parent int) {
	for range time.Tick(100 * time.Millisecond) {
		if os.Getppid() != parent {
			os.Exit(1)
		}
	}
}
