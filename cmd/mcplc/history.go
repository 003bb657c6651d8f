package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/view"
	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/store"
)

// historyHelp ends the help of the commands that read history.
const historyHelp = "A time is written like " + view.TimeForms + ".\n" +
	"Without a zone it is local. --dir may name a copy of a state directory, or one .db file."

// historyPath returns the state directory or the copied file to read. One that does not
// exist is an empty history, unless --dir names it and nobody will wait for it.
func historyPath(cmd *cobra.Command, wait bool) (string, error) {
	path, err := stateDir(cmd)
	if err != nil || wait || !cmd.Flag("dir").Changed {
		return path, err
	}
	return path, checkHistory(cmd, path)
}

// replicasHelp follows historyHelp for the commands that use historyPaths.
const replicasHelp = "\nRepeat it for the copies of several replicas."

// historyPaths returns a path for each --dir, or else the default one.
func historyPaths(cmd *cobra.Command) (paths []string, err error) {
	for _, dir := range *cmd.Flag("dir").Value.(*dirFlag) {
		path, err := statedir.Resolve(dir)
		if err != nil {
			return nil, err
		}
		if err := checkHistory(cmd, path); err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	if len(paths) > 0 {
		return paths, nil
	}
	path, err := stateDir(cmd)
	return []string{path}, err
}

func checkHistory(cmd *cobra.Command, path string) error {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s does not exist; give --dir a state directory or a copied events.db", path)
	}
	warnIfNoLog(cmd, path)
	return nil
}

// warnIfNoLog tells a wrong directory from a state directory that is still empty.
func warnIfNoLog(cmd *cobra.Command, path string) {
	entries, _ := os.ReadDir(path) // the reader reports what is wrong with it
	if len(entries) > 0 && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), "events") }) {
		fmt.Fprintf(cmd.ErrOrStderr(), "mcplc: %s holds no log; name the directory that has events.db\n", text.Plain(path))
	}
}

// ifGiven tells a flag that was given its zero value from one that was left out.
func ifGiven[T any](cmd *cobra.Command, flag string, value T) *T {
	if !cmd.Flag(flag).Changed {
		return nil
	}
	return &value
}

// printReport prints what the replay package found, as text or as JSON.
func printReport(w io.Writer, report interface{ WriteText(io.Writer) error }, asJSON bool) error {
	if asJSON {
		return printJSON(w, report)
	}
	return report.WriteText(w)
}

// withEngine opens a run for a command that acts on other runs' servers. Ctrl-C ends
// its context, which takes a stop straight to SIGKILL instead of leaving it half done.
func withEngine(cmd *cobra.Command, act func(context.Context, *engine.Engine) error) error {
	dir, err := historyPath(cmd, false)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	eng, err := engine.Open(ctx, engine.Options{Dir: dir, Recovery: engine.RecoverOnRequest})
	if err != nil {
		return err
	}
	err = act(ctx, eng)
	if closeErr := eng.Close(); !errors.Is(err, engine.ErrLog) {
		err = errors.Join(err, closeErr)
	}
	return err
}

// withStatus shows the state directory's status, or as much of it as a damaged log has.
func withStatus(cmd *cobra.Command, show func(engine.Status) error) error {
	dir, err := historyPath(cmd, false)
	if err != nil {
		return err
	}
	status, err := engine.Inspect(cmd.Context(), dir)
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		return err
	}
	return errors.Join(show(status), err)
}

// completeServers offers the names that list picks from the status.
func completeServers(list func(engine.Status) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
		_ = withStatus(cmd, func(status engine.Status) error { // no completions then
			for _, name := range list(status) {
				if len(args) == 0 && strings.HasPrefix(name, prefix) && name == text.Plain(name) {
					names = append(names, name)
				}
			}
			return nil
		})
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
