package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients"
	"github.com/mcplc/mcplc/internal/plain"
)

// editFlags are how wrap and unwrap show, confirm and report their changes.
type editFlags struct {
	dryRun bool
	json   *bool
	ask    bool
}

// editedFile is one element of what wrap --json and unwrap --json print.
type editedFile struct {
	File    string         `json:"file"`
	Written bool           `json:"written"`
	Backup  string         `json:"backup,omitempty"`
	Diff    string         `json:"diff,omitempty"`
	Error   string         `json:"error,omitempty"`
	Servers []editedServer `json:"servers"`

	change *clients.Change
}

type editedServer struct {
	Name    string          `json:"name"`
	Project string          `json:"project,omitempty"`
	Outcome clients.Outcome `json:"outcome"`
	Reason  string          `json:"reason,omitempty"`
}

func (e *editFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&e.dryRun, "dry-run", false, "print a diff and write nothing")
	e.json = jsonFlag(cmd)
}

// apply plans a change for each file and, unless told otherwise, writes it.
func (e *editFlags) apply(cmd *cobra.Command, paths []string, plan func(*clients.File) *clients.Change) error {
	files, failure := loadClientFiles(cmd, paths)
	edited := make([]editedFile, len(files))
	for i, file := range files {
		f := &edited[i]
		f.File, f.change = file.Path, plan(file)
		for _, r := range f.change.Results {
			server := editedServer{Name: r.Server.Name, Project: r.Server.Project, Outcome: r.Outcome}
			if r.Reason != nil {
				server.Reason, failure = r.Reason.Error(), errFinding
				warn(cmd.ErrOrStderr(), fmt.Sprintf("%s: %s is left as it is: %v", f.File, r.Server.Label(), r.Reason))
			}
			f.Servers = append(f.Servers, server)
		}
		if e.dryRun || e.ask {
			var err error
			if f.Diff, err = f.change.Diff(); err != nil {
				return fmt.Errorf("%s: %w", f.File, err)
			}
		}
	}
	if !e.dryRun {
		if err := confirmEdits(cmd, edited); err != nil {
			return err
		}
		if !saveEdits(cmd, edited) {
			failure = errFinding
		}
	}
	switch {
	case *e.json:
		if err := printJSON(cmd.OutOrStdout(), edited); err != nil {
			return err
		}
	case e.dryRun:
		if printDiffs(cmd.OutOrStdout(), edited) == 0 && len(files) > 0 && failure == nil {
			warn(cmd.ErrOrStderr(), "nothing to change")
		}
	default:
		printEdits(cmd.OutOrStdout(), edited)
	}
	return failure
}

// confirmEdits shows the diffs, if there are any, and asks.
func confirmEdits(cmd *cobra.Command, edited []editedFile) error {
	shown := cmd.OutOrStdout()
	if cmd.Flag("json").Changed {
		shown = cmd.ErrOrStderr()
	}
	count := printDiffs(shown, edited)
	if count == 0 {
		return nil
	}
	what := "this file"
	if count > 1 {
		what = fmt.Sprintf("these %d files", count)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "\nChange %s? [y/N] ", what)
	answer, err := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
	switch {
	case slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))):
		return nil
	case err != nil:
		fmt.Fprintln(cmd.ErrOrStderr())
		return errors.New("no answer, so nothing was changed; pass --yes to go ahead without one")
	}
	return errors.New("nothing was changed; to wrap only some files, name them")
}

// saveEdits reports whether every change was written.
func saveEdits(cmd *cobra.Command, edited []editedFile) bool {
	all := true
	for i := range edited {
		f := &edited[i]
		if f.change.Empty() {
			continue
		}
		backup, err := f.change.Save()
		if f.Backup, f.Written = backup, err == nil; err != nil {
			f.Error, all = err.Error(), false
			warn(cmd.ErrOrStderr(), f.Error)
		}
	}
	return all
}

// printDiffs returns how many there were.
func printDiffs(w io.Writer, edited []editedFile) (count int) {
	for _, f := range edited {
		if f.Diff != "" {
			count++
		}
		for line := range strings.Lines(f.Diff) {
			cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t") // tabs indent; they do no harm
			for i, cell := range cells {
				cells[i] = plain.Text(cell)
			}
			fmt.Fprintln(w, strings.Join(cells, "\t"))
		}
	}
	return count
}

func printEdits(w io.Writer, edited []editedFile) {
	for _, f := range edited {
		if f.Error != "" {
			continue
		}
		fmt.Fprintln(w, plain.Text(f.File))
		for _, r := range f.change.Results {
			note := ""
			switch {
			case r.Server.Transport == clients.Remote:
				note = " (remote)"
			case r.Outcome == clients.Unchanged && r.Server.Wrapped:
				note = " (already wrapped)"
			case r.Outcome == clients.Unchanged:
				note = " (not wrapped)"
			}
			fmt.Fprintf(w, "  %-9s  %s%s\n", r.Outcome, plain.Text(r.Server.Label()), note)
		}
		if f.Written {
			fmt.Fprintln(w, "  backup in ", plain.Text(f.Backup))
		}
	}
	if slices.ContainsFunc(edited, func(f editedFile) bool { return f.Written }) {
		fmt.Fprintln(w, "Restart the client, or reload its servers, for this to take effect.")
	}
}
