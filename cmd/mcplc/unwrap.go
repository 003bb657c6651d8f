package main

import (
	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients"
)

func init() { commands = append(commands, newUnwrapCommand) }

func newUnwrapCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "unwrap [FILE...]",
		GroupID: groupClients,
		Short:   "Take mcplc out of MCP clients' files",
		Long: `Take 'mcplc run' out of every entry in MCP clients' files. Whatever else was
edited since wrapping stays, and no backup is needed. With no file, look for the
files of the installed clients and of the current directory.`,
		Example: `  mcplc unwrap
  mcplc unwrap --client cursor --server github
  mcplc unwrap --dry-run ~/.cursor/mcp.json`,
	}
	var edit editFlags
	edit.addTo(cmd)
	cmd.Flags().BoolP("yes", "y", false, "accepted as for wrap; unwrap never asks")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		files, err := edit.load(cmd, paths)
		if err != nil {
			return err
		}
		return edit.apply(cmd, planEach(files, (*clients.File).Unwrap), "")
	}
	return cmd
}
