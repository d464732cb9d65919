package main

import (
	"bytes"
	"fmt"

	"github.com/spf13/cobra"

	"kedge/spec"
)

func (c *cli) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the cluster file's JSON Schema, for editors",
		Example: "  kedge schema > kedge.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			schema, err := spec.Schema()
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(c.stdout, "%s\n", bytes.TrimSpace(schema))
			return err
		},
	}
}
