package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"kedge/cmd/kedge/display"
	"kedge/controller"
	"kedge/plan"
)

// tunnelLine is what `tunnel --json` prints once it is ready.
type tunnelLine struct {
	Type       string `json:"type"`
	Address    string `json:"address"`
	Kubeconfig string `json:"kubeconfig"`
}

func (c *cli) tunnelCommand() *cobra.Command {
	var port uint16
	var out string
	command := &cobra.Command{
		Use:   "tunnel",
		Short: "Reach the API through SSH",
		Long: `Listen on 127.0.0.1, and carry each connection over SSH to a control plane that
is ready. An administrator's kubeconfig for it lasts until Ctrl-C ends the tunnel.`,
		Example: `  kedge tunnel --out prod.kubeconfig
  kubectl --kubeconfig prod.kubeconfig get nodes   # in another terminal`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return c.tunnel(command.Context(), port, out) },
	}
	command.Flags().Uint16Var(&port, "port", 0, "listen on this `PORT` (default: a free one)")
	command.Flags().StringVar(&out, "out", "", "write the kubeconfig to the new `FILE` (default: a temporary one)")
	return command
}

func (c *cli) tunnel(ctx context.Context, port uint16, out string) error {
	want, err := c.load()
	if err != nil {
		return err
	}
	// Whatever ends the tunnel must leave time to remove the credential.
	endings := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		endings = append(endings, syscall.SIGHUP)
	}
	ctx, release := signal.NotifyContext(ctx, endings...)
	defer release()
	signal.Ignore(syscall.SIGPIPE)

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port).String())
	if err != nil {
		return plan.Problem{Name: "usage", Where: "--port", Cause: err.Error(), Remedy: "Name another port, or leave --port out."}
	}
	defer func() { _ = listener.Close() }()
	file, err := createPrivate(out)
	if err != nil {
		return plan.Problem{Name: "usage", Where: "--out", Cause: err.Error(), Remedy: "Name a file that does not exist yet, since the tunnel removes it at the end."}
	}
	defer func() { _, _ = file.Close(), os.Remove(file.Name()) }()

	progress := c.newProgress()
	address := listener.Addr().String()
	tunnel, admin, err := controller.OpenTunnel(ctx, want, controller.Options{Prompt: c.newPrompter(progress, ctx.Done())}, address)
	progress.Close()
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	defer tunnel.Close()
	kubeconfig, err := admin.Bytes()
	if err != nil {
		return err
	}
	if _, err := file.Write(kubeconfig); err != nil {
		return err
	}
	if err := c.announceTunnel(want.Name, address, file.Name()); err != nil {
		return err
	}
	return tunnel.Serve(ctx, listener, func(text string) {
		if c.json {
			_ = c.printJSON(plan.Event{Time: time.Now(), Type: plan.Notice, Text: text})
		} else {
			_ = display.NewScreen(c.stderr).Say(text)
		}
	})
}

// createPrivate makes a file that only its owner can read, and never replaces one.
func createPrivate(path string) (*os.File, error) {
	if path == "" {
		return os.CreateTemp("", "kedge-*.kubeconfig")
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

func (c *cli) announceTunnel(cluster, address, kubeconfig string) error {
	if c.json {
		return c.printJSON(tunnelLine{"tunnel", address, kubeconfig})
	}
	said := display.NewScreen(c.stderr).Say(fmt.Sprintf("The API of %s is at https://%s until Ctrl-C. Give kubectl this kubeconfig:", cluster, address))
	_, err := fmt.Fprintln(c.stdout, kubeconfig)
	return errors.Join(said, err)
}
