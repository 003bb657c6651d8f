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
	servers, except, clients []string
	dryRun                   bool
	json                     *bool
	ask                      bool

	named   bool // the user named the files
	answers *bufio.Reader
	failure error // a finding so far, which holds up no other file
}

// editedFile is one element of what wrap --json and unwrap --json print.
type editedFile struct {
	File     string         `json:"file"`
	Written  bool           `json:"written"`
	Backup   string         `json:"backup,omitempty"`
	Diff     string         `json:"diff,omitempty"`
	Error    string         `json:"error,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`
	Servers  []editedServer `json:"servers"`

	change *clients.Change
}

type editedServer struct {
	Name    string          `json:"name"`
	Project string          `json:"project,omitempty"`
	Outcome clients.Outcome `json:"outcome"`
	Reason  string          `json:"reason,omitempty"`
}

func (e *editFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&e.servers, "server", nil, "only the server with this `name` (repeatable)")
	cmd.Flags().StringArrayVar(&e.except, "except", nil, "leave the server with this `name` as it is (repeatable)")
	cmd.Flags().StringSliceVar(&e.clients, "client", nil, "only the servers of this `client`, such as cursor or claude-code (repeatable)")
	_ = cmd.RegisterFlagCompletionFunc("client", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return clients.Names(), cobra.ShellCompDirectiveNoFileComp
	}) // fails only for a flag that does not exist
	cmd.Flags().BoolVar(&e.dryRun, "dry-run", false, "print a diff and write nothing")
	e.json = jsonFlag(cmd)
}

// load returns the files in which the flags choose a server: those named, or else those
// installed and the others.
func (e *editFlags) load(cmd *cobra.Command, paths []string, others ...string) ([]*clients.File, error) {
	for _, name := range e.clients {
		if known := clients.Names(); !slices.Contains(known, name) {
			return nil, wrongCall(fmt.Errorf("no client is named %q; %s", name, suggest(name, "clients", known)))
		}
	}
	e.named = len(paths) > 0
	if !e.named {
		paths = append(clients.Installed(e.clients...), others...)
	}
	var files []*clients.File
	files, e.failure = loadFiles(cmd, paths)
	for _, file := range files {
		for _, name := range file.Indirect {
			if cmd.Name() == "wrap" && len(e.servers) == 0 && !slices.Contains(e.except, name) {
				warn(cmd.ErrOrStderr(), file.Path+": "+name+" is left as it is: its command is not in this file, but in an extension or another file")
			}
		}
	}
	return e.choose(withServers(cmd, files, e.named, e.failure))
}

// choose excludes the servers that the flags rule out, and drops the files that have
// no others. A name that matches nothing is an error: it is likely a typo.
func (e *editFlags) choose(files []*clients.File) (chosen []*clients.File, _ error) {
	var serverNames, clientNames, labels []string
	for _, file := range files {
		some := false
		for i := range file.Servers {
			s := &file.Servers[i]
			clientNames = append(clientNames, s.Client())
			s.Excluded = len(e.clients) > 0 && !slices.Contains(e.clients, s.Client())
			if s.Excluded {
				continue
			}
			serverNames, labels = append(serverNames, s.Name), append(labels, s.Label())
			matches := func(name string) bool { return name == s.Name || name == s.Label() }
			s.Excluded = len(e.servers) > 0 && !slices.ContainsFunc(e.servers, matches) || slices.ContainsFunc(e.except, matches)
			some = some || !s.Excluded
		}
		if some {
			chosen = append(chosen, file)
		}
	}
	for _, name := range e.clients {
		if !slices.Contains(clientNames, name) {
			return nil, fmt.Errorf("found no server of %s; name its file, without --client", name)
		}
	}
	for _, name := range slices.Concat(e.servers, e.except) {
		if !slices.Contains(serverNames, name) && !slices.Contains(labels, name) {
			return nil, wrongCall(fmt.Errorf("no server is named %q; %s", name, suggest(name, "servers", serverNames)))
		}
	}
	if len(chosen) == 0 && len(files) > 0 {
		return nil, wrongCall(errors.New("--except leaves no server to change"))
	}
	return chosen, nil
}

// suggest offers the names that are near a wrong one, or else the first few.
func suggest(wrong, plural string, names []string) string {
	const most = 30
	if hint := text.Suggest(wrong, names); hint != "" {
		return hint
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) > most {
		names = append(names[:most], "and more")
	}
	return "the " + plural + " are: " + cmp.Or(strings.Join(names, ", "), "none")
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
	edited := make([]editedFile, len(changes))
	for i, change := range changes {
		f := &edited[i]
		f.File, f.Warnings, f.change = change.File.Path, change.Warnings(), change
		for _, r := range f.change.Results {
			server := editedServer{Name: r.Server.Name, Project: r.Server.Project, Outcome: r.Outcome}
			if r.Reason != nil {
				// A file that is not for wrapping is a finding only if the user asked for it.
				server.Reason = r.Reason.Error()
				if r.Server.NoWrap == nil || r.Server.Wrapped || e.named || len(e.servers) > 0 {
					failure = errFinding
				}
				warn(cmd.ErrOrStderr(), fmt.Sprintf("%s: %s is left as it is: %v", f.File, r.Server.Label(), r.Reason))
			}
			f.Servers = append(f.Servers, server)
		}
		if e.dryRun || e.ask {
			var err error
			f.Diff, err = f.change.Diff()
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
		if printDiffs(cmd.OutOrStdout(), edited) == 0 && len(edited) > 0 && failure == nil {
			warn(cmd.ErrOrStderr(), "nothing to change")
		}
	default:
		printEdits(cmd.OutOrStdout(), edited, hint)
	}
	return failure
}

// confirm shows the diffs, if there are any, and asks.
func (e *editFlags) confirm(cmd *cobra.Command, edited []editedFile) error {
	shown := cmd.OutOrStdout()
	if cmd.Flag("json").Changed {
		shown = cmd.ErrOrStderr()
	}
	count := printDiffs(shown, edited)
	if count == 0 {
		return nil
	}
	printWarnings(cmd, edited) // last, where they are read before the answer
	what := "this file"
	if count > 1 {
		what = fmt.Sprintf("these %d files", count)
	}
	yes, err := e.question(cmd, "\nChange "+what+"? [y/N] ", "n")
	if err == nil && !yes {
		return errors.New("nothing was changed; to wrap only some servers, name their files or use --server, --except or --client")
	}
	return err
}

// question reports whether the answer is yes. An empty line stands for the fallback.
func (e *editFlags) question(cmd *cobra.Command, prompt, fallback string) (bool, error) {
	if e.answers == nil {
		e.answers = bufio.NewReader(cmd.InOrStdin())
	}
	fmt.Fprint(cmd.ErrOrStderr(), prompt)
	answer, err := e.answers.ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer == "" && err != nil {
		fmt.Fprintln(cmd.ErrOrStderr())
		return false, errors.New("no answer, so nothing was changed; pass --yes to go ahead without one")
	}
	return slices.Contains([]string{"y", "yes"}, cmp.Or(answer, fallback)), nil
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
		f.Backup, f.Written = backup, err == nil
		if err != nil {
			f.Error, all = err.Error(), false
			warn(cmd.ErrOrStderr(), f.Error)
		}
	}
	return all
}

func printWarnings(cmd *cobra.Command, edited []editedFile) {
	for _, f := range edited {
		for _, warning := range f.Warnings {
			warn(cmd.ErrOrStderr(), "warning: "+f.File+": "+warning)
		}
	}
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
				cells[i] = text.Plain(cell)
			}
			fmt.Fprintln(w, strings.Join(cells, "\t"))
		}
	}
	return count
}

func printEdits(w io.Writer, edited []editedFile, hint string) {
	for _, f := range edited {
		if f.Error != "" {
			continue
		}
		fmt.Fprintln(w, text.Plain(f.File))
		for _, r := range f.change.Results {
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
	if slices.ContainsFunc(edited, func(f editedFile) bool { return f.Written }) {
		fmt.Fprintln(w, "Restart the client, or reload its servers, for this to take effect.")
		fmt.Fprint(w, hint)
	}
}
