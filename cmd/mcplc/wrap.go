package main

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/platform"
)

func init() { commands = append(commands, newWrapCommand) }

func newWrapCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "wrap [FILE...]",
		GroupID: groupDaily,
		Short:   "Make MCP clients start their servers through mcplc",
		Long: `Put 'mcplc run' in front of every stdio server in MCP clients' files. Only
command and args change, and 'mcplc unwrap' restores the original bytes.

With no file, look for the files of the installed clients and of the current
directory, name their servers and ask.

The flags of 'mcplc run' are passed on, --dir among them. They replace the flags
of an entry that is already wrapped, and wrap names those that go. An entry keeps
its mode, --auto or --lazy, until you turn that off, as with --auto=false.`,
		Example: `  mcplc wrap --auto
  mcplc wrap --auto --client cursor --except github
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
		w := run.wrapping()
		w.Binary, w.Chosen = *binary, *binary != ""
		w.StateDir, _ = stateDir(cmd) // with no home folder there is none to name
		if dir := cmd.Flag("dir").Value.String(); dir != "" {
			// The client starts mcplc in another directory. A variable is the client's to expand,
			// and in a file that a team shares, ~ is each member's own home.
			asWritten := strings.ContainsAny(dir[:1], "${") || w.Chosen && statedir.FromHome(dir)
			if !asWritten {
				dir, err = stateDir(cmd)
				if err != nil {
					return err
				}
			} else if !statedir.FromHome(dir) {
				w.StateDir = ""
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

// wrapFiles offers or mentions --auto to a user who has not decided about it.
func wrapFiles(cmd *cobra.Command, edit *editFlags, paths []string, w clients.Wrapping) error {
	files, err := edit.load(cmd, paths)
	if err != nil {
		return err
	}
	wrap := func(file *clients.File) *clients.Change { return file.Wrap(w) }
	changes, hint := planEach(files, wrap), ""
	wrapsWith := func(auto bool) bool {
		return slices.ContainsFunc(changes, func(c *clients.Change) bool { return c.WrapsWith(auto) })
	}
	stdin, isFile := cmd.InOrStdin().(*os.File)
	switch {
	case w.Auto != nil || w.Lazy != nil || !wrapsWith(false):
	case !isFile || !edit.ask || edit.dryRun || !term.IsTerminal(int(stdin.Fd())):
		hint = "To start each server only when it is used, and mend its failures, wrap again with --auto.\n"
	default:
		auto, err := edit.question(cmd, "Start each server only when it is used, and mend its failures (--auto)? [Y/n] ", "y")
		if err != nil {
			return err
		}
		if auto {
			w.Auto = &auto
			changes = planEach(files, wrap)
		}
	}
	err = edit.apply(cmd, changes, hint)
	if (err == nil || errors.Is(err, errFinding)) && !edit.dryRun && w.StateDir != "" && wrapsWith(true) {
		noteShellPath(cmd, w.StateDir)
	}
	return err
}

// noteShellPath keeps this shell's PATH for the servers that a client's own does not start.
func noteShellPath(cmd *cobra.Command, dir string) {
	err := platform.PrivateDir(dir)
	if err == nil {
		err = statedir.NoteShellPath(dir, os.Getenv("PATH"))
	}
	if err != nil {
		warn(cmd.ErrOrStderr(), "this shell's PATH was not noted, so --auto cannot fall back on it: "+err.Error())
	}
}
