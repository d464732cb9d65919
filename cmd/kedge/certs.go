package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kedge/cmd/kedge/display"
	"kedge/controller"
	"kedge/plan"
)

func (c *cli) certsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "certs",
		Short: "List every node's certificates, renew them, or replace their authorities",
		Long: `List every certificate on every node, with its expiry and names. Only the hosts
are read, so it works with the API down. Nothing is changed.`,
		Example: `  kedge certs
  kedge certs --json | jq '.certificates[] | select(.state != "valid")'`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			inventory, err := observe(command.Context(), c, controller.Options{}, controller.Certificates)
			if err == nil {
				err = c.printInventory(inventory)
			}
			if err != nil || len(inventory.Problems) == 0 {
				return err
			}
			if !c.json {
				c.report(inventory.Problems, "")
			}
			return exitFailed
		},
	}
	command.AddCommand(c.renewCommand(), c.rotateCommand())
	return command
}

func (c *cli) renewCommand() *cobra.Command {
	flags := applyFlags{opts: controller.Options{Playbook: controller.RenewCertificates()}}
	command := &cobra.Command{
		Use:   "renew",
		Short: "Renew every certificate now, node by node",
		Long: `Give every node new certificates and keys, restart what uses them one control
plane at a time, and check that each serves the new ones. No node is drained, and
no other change in the cluster file is applied. apply renews by itself those that
are within 30 days of their end.`,
		Example: `  kedge certs renew
  kedge certs renew --yes --limit controlPlane`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			c.work = "Renew the certificates of"
			return c.apply(command.Context(), flags)
		},
	}
	c.addRunFlags(command, &flags)
	return command
}

func (c *cli) rotateCommand() *cobra.Command {
	var flags applyFlags
	var last string
	command := &cobra.Command{
		Use:   "rotate-ca",
		Short: "Replace the cluster, etcd and front-proxy authorities",
		Long: `Replace the three authorities with new ones, or the cluster's with the file's
pki.ca, in three passes over the nodes: trust both, sign with the new, drop the
old. Each pass is shown and asked about in turn.

Until the last pass, old kubeconfigs and running pods go on working. Stop before
it to hand out new kubeconfigs and restart pods; the same command then goes on.`,
		Example: `  kedge certs rotate-ca --stop-after sign
  kedge kubeconfig --merge ~/.kube/config
  kedge certs rotate-ca`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			var known bool
			if flags.opts.Playbook, known = controller.RotateCA(last); !known {
				return plan.Problem{Name: "usage", Where: "--stop-after", Cause: fmt.Sprintf("there is no pass %q", last), Remedy: "Name trust, sign or drop."}
			}
			c.work = "Replace the authorities of"
			return c.apply(command.Context(), flags)
		},
	}
	command.Flags().StringVar(&last, "stop-after", "drop", "end the run after this `PASS`: trust, sign or drop")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("stop-after", cobra.FixedCompletions([]string{"trust", "sign", "drop"}, cobra.ShellCompDirectiveNoFileComp)))
	c.addRunFlags(command, &flags)
	cobra.CheckErr(command.Flags().MarkHidden("limit"))
	return command
}

func (c *cli) printInventory(inventory controller.Inventory) error {
	if c.json {
		inventory.Certificates, inventory.Notes, inventory.Problems = orEmpty(inventory.Certificates), orEmpty(inventory.Notes), orEmpty(inventory.Problems)
		return c.printJSON(inventory)
	}
	rows := [][]string{{"NODE", "FILE", "EXPIRES", "LEFT", "SUBJECT AND NAMES"}}
	for _, certificate := range inventory.Certificates {
		expires, left := "-", certificate.State
		if !certificate.Expires.IsZero() {
			expires = certificate.Expires.UTC().Format("2006-01-02 15:04")
		}
		if remaining := certificate.Expires.Sub(inventory.Now); remaining > 0 {
			left = strings.TrimSuffix(roughly(remaining)+", "+certificate.State, ", valid")
		}
		if certificate.External {
			left += ", external"
		}
		names := strings.TrimSuffix(certificate.Subject+": "+strings.Join(certificate.Names, " "), ": ")
		rows = append(rows, []string{certificate.Node, certificate.Path, expires, left, names})
	}
	return display.NewScreen(c.stdout).Table(rows, inventory.Notes)
}

func roughly(d time.Duration) string {
	switch {
	case d >= 48*time.Hour:
		return fmt.Sprintf("%dd", d/(24*time.Hour))
	case d >= 2*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return fmt.Sprintf("%dm", d/time.Minute)
}
