package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients"
	"github.com/mcplc/mcplc/internal/text"
)

// editFlags are how wrap and unwrap choose servers, and show, confirm and report their changes.
type editFlags struct {
	clients.Selection
	dryRun bool
	json   *bool
	ask    bool

	named   bool // the user named the files
	listed  bool // the question came with the servers' names
	answers *bufio.Reader
	failure error // a finding so far, which holds up no other file
}

func (e *editFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&e.Servers, "server", nil, "only the server with this `name` (repeatable)")
	cmd.Flags().StringArrayVar(&e.Except, "except", nil, "leave the server with this `name` as it is (repeatable)")
	cmd.Flags().StringSliceVar(&e.Clients, "client", nil, "only the servers of this `client`, such as cursor or claude-code (repeatable)")
	_ = cmd.RegisterFlagCompletionFunc("client", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return clients.Names(), cobra.ShellCompDirectiveNoFileComp
	}) // fails only for a flag that does not exist
	cmd.Flags().BoolVar(&e.dryRun, "dry-run", false, "print a diff and write nothing")
	e.json = jsonFlag(cmd)
}

// load returns the files in which the flags choose a server: those named, or else those
// installed and the others.
func (e *editFlags) load(cmd *cobra.Command, paths []string, others ...string) ([]*clients.File, error) {
	if err := e.Validate(); err != nil {
		return nil, wrongCall(err)
	}
	e.named = len(paths) > 0
	if !e.named {
		paths = append(clients.Installed(e.Clients...), others...)
	}
	var files []*clients.File
	files, e.failure = loadFiles(cmd, paths)
	for _, file := range files {
		for _, name := range file.Indirect {
			if cmd.Name() == "wrap" && len(e.Servers) == 0 && !slices.Contains(e.Except, name) {
				warn(cmd.ErrOrStderr(), file.Path+": "+name+" is left as it is: its command is not in this file, but in an extension or another file")
			}
		}
	}
	chosen, err := e.Choose(withServers(cmd, files, e.named, e.failure))
	if err != nil && !errors.Is(err, clients.ErrClientHasNoServer) {
		return nil, wrongCall(err)
	}
	return chosen, err
}

// planEach returns the change for each file.
func planEach(files []*clients.File, plan func(*clients.File) *clients.Change) (changes []*clients.Change) {
	for _, file := range files {
		changes = append(changes, plan(file))
	}
	return changes
}

// apply writes the changes, unless told otherwise, and reports them. After a written
// change it prints the hint, if there is one.
func (e *editFlags) apply(cmd *cobra.Command, changes []*clients.Change, hint string) error {
	failure := e.failure
	edited := make([]clients.Report, len(changes))
	for i, change := range changes {
		edited[i] = change.Report()
		f := &edited[i]
		for _, r := range change.Results {
			if r.Reason != nil {
				warn(cmd.ErrOrStderr(), fmt.Sprintf("%s: %s is left as it is: %v", f.File, r.Server.Label(), r.Reason))
			}
			if r.IsFinding(e.named || len(e.Servers) > 0) {
				failure = errFinding
			}
		}
		if e.dryRun || e.ask {
			var err error
			f.Diff, err = f.Change.Diff()
			if err != nil {
				return fmt.Errorf("%s: %w", f.File, err)
			}
		}
	}
	if e.dryRun || !e.ask {
		printWarnings(cmd, edited)
	}
	if !e.dryRun {
		if err := e.confirm(cmd, edited); err != nil {
			return err
		}
		for i := range edited {
			if err := edited[i].Save(); err != nil {
				warn(cmd.ErrOrStderr(), err.Error())
				failure = errFinding
			}
		}
	}
	switch {
	case *e.json:
		if err := printJSON(cmd.OutOrStdout(), edited); err != nil {
			return err
		}
	case e.dryRun:
		printed := printDiffs(cmd.OutOrStdout(), edited)
		if printed == 0 && len(edited) > 0 && failure == nil {
			warn(cmd.ErrOrStderr(), "nothing to change")
		}
	default:
		printEdits(cmd.OutOrStdout(), edited, e.listed, hint)
	}
	return failure
}

// confirm names the servers that are to change, if there are any, and asks. The diffs are shown on request.
func (e *editFlags) confirm(cmd *cobra.Command, edited []clients.Report) error {
	if !e.ask {
		return nil
	}
	shown := cmd.OutOrStdout()
	if cmd.Flag("json").Changed {
		shown = cmd.ErrOrStderr()
	}
	count := printPlan(shown, edited)
	printWarnings(cmd, edited) // last, where they are read before the answer
	if count == 0 {
		return nil
	}
	e.listed = true
	what := "this file"
	if count > 1 {
		what = fmt.Sprintf("these %d files", count)
	}
	answer, err := e.answer(cmd, "\nChange "+what+"? [y/N, or d for the diff] ", "n")
	if answer == "d" {
		printDiffs(shown, edited)
		answer, err = e.answer(cmd, "\nChange "+what+"? [y/N] ", "n")
	}
	if err == nil && !isYes(answer) {
		return errors.New("nothing was changed; to wrap only some servers, name their files or use --server, --except or --client")
	}
	return err
}

func isYes(answer string) bool { return answer == "y" || answer == "yes" }

// question reports whether the answer is yes.
func (e *editFlags) question(cmd *cobra.Command, prompt, fallback string) (bool, error) {
	answer, err := e.answer(cmd, prompt, fallback)
	return isYes(answer), err
}

// answer returns the person's, in lower case. An empty line stands for the fallback.
func (e *editFlags) answer(cmd *cobra.Command, prompt, fallback string) (string, error) {
	if e.answers == nil {
		e.answers = bufio.NewReader(cmd.InOrStdin())
	}
	fmt.Fprint(cmd.ErrOrStderr(), prompt)
	answer, err := e.answers.ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer == "" && err != nil {
		fmt.Fprintln(cmd.ErrOrStderr())
		return "", errors.New("no answer, so nothing was changed; pass --yes to go ahead without one")
	}
	return cmp.Or(answer, fallback), nil
}

func printWarnings(cmd *cobra.Command, edited []clients.Report) {
	for _, f := range edited {
		for _, warning := range f.Warnings {
			warn(cmd.ErrOrStderr(), "warning: "+f.File+": "+warning)
		}
	}
}

// printPlan names each file that is to change, with its servers. It returns how many there were.
func printPlan(w io.Writer, edited []clients.Report) (count int) {
	for _, f := range edited {
		if f.Diff == "" {
			continue
		}
		count++
		fmt.Fprintln(w, text.Plain(f.File))
		for _, outcome := range []clients.Outcome{clients.Wrapped, clients.Updated} {
			var names []string
			for _, r := range f.Change.Results {
				if r.Outcome == outcome {
					names = append(names, r.Server.Label())
				}
			}
			if len(names) > 0 {
				fmt.Fprintf(w, "  to be %s: %s\n", outcome, text.Plain(strings.Join(names, ", ")))
			}
		}
	}
	return count
}

// printDiffs returns how many there were.
func printDiffs(w io.Writer, edited []clients.Report) (count int) {
	for _, f := range edited {
		if f.Diff != "" {
			count++
		}
		for line := range strings.Lines(f.Diff) {
			cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t") // tabs indent; they do no harm
			for i, cell := range cells {
				cells[i] = text.Plain(cell)
			}
			fmt.Fprintln(w, strings.Join(cells, "\t"))
		}
	}
	return count
}

// printEdits says what became of each server, or of each file if the servers have been listed.
func printEdits(w io.Writer, edited []clients.Report, listed bool, hint string) {
	for _, f := range edited {
		if listed && f.Written {
			fmt.Fprintf(w, "Changed %s; its backup is %s\n", text.Plain(f.File), text.Plain(f.Backup))
		}
		if listed || f.Error != "" {
			continue
		}
		fmt.Fprintln(w, text.Plain(f.File))
		for _, r := range f.Change.Results {
			note := ""
			switch {
			case r.Server.Excluded:
				note = " (not chosen)"
			case r.Server.Transport == clients.Remote:
				note = " (remote)"
			case r.Outcome == clients.Unchanged && r.Server.Wrapped:
				note = " (already wrapped)"
			case r.Outcome == clients.Unchanged:
				note = " (not wrapped)"
			}
			fmt.Fprintf(w, "  %-9s  %s%s\n", r.Outcome, text.Plain(r.Server.Label()), note)
		}
		if f.Written {
			fmt.Fprintln(w, "  backup in ", text.Plain(f.Backup))
		}
	}
	if slices.ContainsFunc(edited, func(f clients.Report) bool { return f.Written }) {
		fmt.Fprintln(w, "Restart the client, or reload its servers, for this to take effect.")
		fmt.Fprint(w, hint)
	}
}
