package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

func init() { commands = append(commands, newVersionCommand) }

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]string{"version": cmd.Root().Version})
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "mcplc version", cmd.Root().Version)
		return err
	}
	return cmd
}
