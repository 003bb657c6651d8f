package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients"
	"github.com/mcplc/mcplc/internal/statedir"
)

func init() { commands = append(commands, newWrapCommand) }

func newWrapCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "wrap [FILE...]",
		GroupID: groupClients,
		Short:   "Make MCP clients start their servers through mcplc",
		Long: `Put 'mcplc run' in front of every stdio server in MCP clients' files. Only
command and args change, and 'mcplc unwrap' restores the original bytes.

With no file, look for the files of the installed clients and of the current
directory, show the changes and ask.

The flags of 'mcplc run' are passed on, --dir among them. They replace the flags
of an entry that is already wrapped; with none, it keeps those it has.`,
		Example: `  mcplc wrap
  mcplc wrap --dry-run ~/.cursor/mcp.json
  mcplc wrap --idle 15m --spare 'gradle*' ~/.codex/config.toml
  mcplc wrap --binary mcplc .mcp.json    # a file that a team shares`,
	}
	var edit editFlags
	var run runFlags
	cmd.Flags().SortFlags = false
	edit.addTo(cmd)
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	binary := cmd.Flags().String("binary", "", "write this `command` for mcplc (default this program's full path)")
	run.addTo(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, paths []string) (err error) {
		if err := run.validate(); err != nil {
			return err
		}
		w := clients.Wrapping{Binary: *binary, Chosen: *binary != "", Flags: run.args()}
		if dir := cmd.Flag("dir").Value.String(); dir != "" {
			// The client starts mcplc in another directory. A variable is the client's to expand,
			// and in a file that a team shares, ~ is each member's own home.
			asWritten := strings.ContainsAny(dir[:1], "${") || w.Chosen && statedir.FromHome(dir)
			if !asWritten {
				if dir, err = stateDir(cmd); err != nil {
					return err
				}
			}
			w.Flags = append(w.Flags, "--dir="+dir)
		}
		if !w.Chosen {
			if w.Binary, err = clients.OwnBinary(); err != nil {
				return err
			}
		}
		edit.ask = len(paths) == 0 && !*yes
		return edit.apply(cmd, paths, func(file *clients.File) *clients.Change { return file.Wrap(w) })
	}
	return cmd
}
