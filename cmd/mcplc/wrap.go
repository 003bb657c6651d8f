package main

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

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
of an entry that is already wrapped; with none, it keeps those it has. --lazy and
--lazy=false alone leave its other flags as they are.`,
		Example: `  mcplc wrap --lazy
  mcplc wrap --lazy --client cursor --except github
  mcplc wrap --dry-run ~/.cursor/mcp.json
  mcplc wrap --server build --idle 15m --spare 'gradle*' ~/.codex/config.toml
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
		if cmd.Flag("lazy").Changed {
			w.Lazy = &run.lazy
			w.Flags = slices.DeleteFunc(w.Flags, func(flag string) bool { return flag == "--lazy" || flag == "--lazy=false" })
		}
		if dir := cmd.Flag("dir").Value.String(); dir != "" {
			// The client starts mcplc in another directory. A variable is the client's to expand,
			// and in a file that a team shares, ~ is each member's own home.
			asWritten := strings.ContainsAny(dir[:1], "${") || w.Chosen && statedir.FromHome(dir)
			if !asWritten {
				dir, err = stateDir(cmd)
				if err != nil {
					return err
				}
			}
			w.Flags = append(w.Flags, "--dir="+dir)
		}
		if !w.Chosen {
			w.Binary, err = clients.OwnBinary()
			if err != nil {
				return err
			}
		}
		edit.ask = len(paths) == 0 && !*yes
		return wrapFiles(cmd, &edit, paths, w)
	}
	return cmd
}

// wrapFiles offers or mentions --lazy to a user who has not decided about it.
func wrapFiles(cmd *cobra.Command, edit *editFlags, paths []string, w clients.Wrapping) error {
	files, err := edit.load(cmd, paths)
	if err != nil {
		return err
	}
	wrap := func(file *clients.File) *clients.Change { return file.Wrap(w) }
	changes := planEach(files, wrap)
	if w.Lazy != nil || !slices.ContainsFunc(changes, (*clients.Change).LeavesEager) {
		return edit.apply(cmd, changes, "")
	}
	if stdin, ok := cmd.InOrStdin().(*os.File); !ok || !edit.ask || edit.dryRun || !term.IsTerminal(int(stdin.Fd())) {
		return edit.apply(cmd, changes, "To start each server only when it is first used, and save its memory until then, wrap again with --lazy.\n")
	}
	lazy, err := edit.question(cmd, "Start each server only when it is first used, and save its memory until then (--lazy)? [Y/n] ", "y")
	if err != nil {
		return err
	}
	if lazy {
		w.Lazy = &lazy
		changes = planEach(files, wrap)
	}
	return edit.apply(cmd, changes, "")
}
