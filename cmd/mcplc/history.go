package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/when"
	"github.com/mcplc/mcplc/internal/plain"
)

// historyHelp ends the help of the commands that read history.
const historyHelp = "A time is written like " + when.Forms + ".\n" +
	"Without a zone it is local. --dir may name a copy of a state directory, or one .db file."

// historyPath returns the state directory or the copied file to read. One that does not
// exist is an empty history, unless --dir names it and nobody will wait for it.
func historyPath(cmd *cobra.Command, wait bool) (string, error) {
	path, err := stateDir(cmd)
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && cmd.Flag("dir").Changed && !wait {
		return "", fmt.Errorf("%s does not exist; give --dir a state directory or a copied events.db", path)
	}
	if cmd.Flag("dir").Changed && !wait {
		warnIfNoLog(cmd, path)
	}
	return path, nil
}

// warnIfNoLog tells a wrong directory from a state directory that is still empty.
func warnIfNoLog(cmd *cobra.Command, path string) {
	entries, _ := os.ReadDir(path) // the reader reports what is wrong with it
	if len(entries) > 0 && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), "events") }) {
		fmt.Fprintf(cmd.ErrOrStderr(), "mcplc: %s holds no log; name the directory that has events.db\n", plain.Text(path))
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
