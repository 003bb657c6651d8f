package main

import (
	"errors"
	"slices"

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
files of the installed clients and of the current directory, and name any other
that is still wrapped. --all unwraps those too.`,
		Example: `  mcplc unwrap
  mcplc unwrap --all    # before you remove mcplc
  mcplc unwrap --client cursor --server github
  mcplc unwrap --dry-run ~/.cursor/mcp.json`,
	}
	var edit editFlags
	all := cmd.Flags().Bool("all", false, "also every other file that mcplc has wrapped for this user")
	edit.addTo(cmd)
	cmd.Flags().BoolP("yes", "y", false, "accepted as for wrap; unwrap never asks")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if *all && len(paths) > 0 {
			return wrongCall(errors.New("--all takes no files; leave out one or the other"))
		}
		var others []string
		if *all {
			others = editedFiles(cmd, true)
		}
		files, err := edit.load(cmd, paths, others...)
		if err != nil {
			return err
		}
		err = edit.apply(cmd, planEach(files, (*clients.File).Unwrap), "")
		if !*all && len(paths)+len(edit.Servers)+len(edit.Clients) == 0 {
			nameStillWrapped(cmd)
		}
		return err
	}
	return cmd
}

// editedFiles returns the files that mcplc has edited and that still exist. It names
// those whose place is unknown, and if asked those that are gone.
func editedFiles(cmd *cobra.Command, nameGone bool) []string {
	paths, unplaced := clients.Edited()
	for _, backup := range unplaced {
		warn(cmd.ErrOrStderr(), "a file may still be wrapped whose path was not recorded; this is its backup: "+backup+"; if it is, run 'mcplc unwrap FILE' on it")
	}
	present, missing := clients.SplitMissing(paths)
	if nameGone {
		for _, path := range missing {
			warn(cmd.ErrOrStderr(), path+" is gone; if it was moved while wrapped, run 'mcplc unwrap FILE' on it")
		}
	}
	return present
}

// nameStillWrapped names the wrapped files that lie where a bare unwrap does not look.
func nameStillWrapped(cmd *cobra.Command) {
	installed := clients.Installed()
	for _, path := range clients.Distinct(slices.Concat(installed, editedFiles(cmd, false))) {
		if slices.Contains(installed, path) {
			continue
		}
		if file, err := clients.Load(path); err != nil {
			warn(cmd.ErrOrStderr(), "a file that may still be wrapped cannot be read: "+err.Error())
		} else if slices.ContainsFunc(file.Servers, func(s clients.Server) bool { return s.Wrapped }) {
			warn(cmd.ErrOrStderr(), path+" is still wrapped; 'mcplc unwrap --all' restores it too")
		}
	}
}
