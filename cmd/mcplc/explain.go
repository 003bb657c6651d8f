package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/view"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/replay"
)

func init() { commands = append(commands, newExplainCommand) }

func newExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "explain [NAME|ID]",
		GroupID: groupDaily,
		Short:   "Say in plain words what happened",
		Long: "Say in plain words what happened to a server, an instance or a run, with the events behind it.\n" +
			"An id may be cut short. With no argument: the latest trouble, and a table of all servers.\n\n" + historyHelp + replicasHelp,
		Example: `  mcplc explain
  mcplc explain files
  mcplc explain 3fa2b1c4
  mcplc explain --since 3d --html timeline.html
  mcplc explain --dir copied-state-dir
  mcplc explain --dir copies/gateway-0 --dir copies/gateway-1`,
		Args: cobra.MaximumNArgs(1),
	}
	flags := cmd.Flags()
	page := flags.String("html", "", "write a page with a timeline to this `file` (- for stdout)")
	scope := flags.String("scope", "", "only servers in this `scope`")
	since := flags.String("since", "", "leave out what ended before this `time`")
	until := flags.String("until", "", "leave out what started after this `time`")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		query := replay.Query{Scope: ifGiven(cmd, "scope", *scope)}
		if len(args) > 0 {
			query.Subject = args[0]
		}
		query.Since, query.Until, err = view.ParseRange(*since, *until, time.Now())
		if err != nil {
			return wrongCall(err)
		}
		if flags.Changed("html") && (*page == "" || *page == "-" && *asJSON) {
			return wrongCall(errors.New("--html needs the name of a file, as in --html timeline.html"))
		}
		paths, err := historyPaths(cmd)
		if err != nil {
			return err
		}
		if *page != "" && len(paths) > 1 {
			return wrongCall(errors.New("--html draws one state directory; give one --dir"))
		}
		explanation, err := replay.ExplainReplicas(cmd.Context(), paths, query)
		if explanation == nil {
			return err
		}
		return errors.Join(printExplanation(cmd, explanation, *page, *asJSON), err)
	}
	return cmd
}

func printExplanation(cmd *cobra.Command, x *replay.Explanation, page string, asJSON bool) error {
	out := cmd.OutOrStdout()
	switch page {
	case "":
		return printReport(out, x, asJSON)
	case "-":
		return x.WriteHTML(cmd.Context(), out)
	}
	if err := writePage(cmd.Context(), page, x); err != nil {
		return err
	}
	if asJSON {
		return printReport(out, x, true)
	}
	_, err := fmt.Fprintf(out, "Wrote %s; open it in a browser.\n", text.Plain(page))
	return err
}

// writePage saves the page as path, whole or not at all, and as private as the log that
// it quotes. It replaces only a page: in `explain --html events.db` the file is a slip.
func writePage(ctx context.Context, path string, x *replay.Explanation) error {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		target = path
	}
	err = checkReplaceable(target)
	if err == nil {
		err = statedir.WriteFileFunc(target, func(temp *os.File) error { return x.WriteHTML(ctx, temp) })
	}
	if err == nil {
		return nil
	}
	var failure *fs.PathError
	if errors.As(err, &failure) {
		err = failure.Err // its path is that of the temporary file
	}
	return fmt.Errorf("cannot write the page to %s: %w", path, err)
}

func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("it is not a file; name one, or - for stdout")
	case strings.HasPrefix(strings.ToLower(filepath.Ext(path)), ".htm"):
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	const doctype = "<!doctype html>"
	head, err := io.ReadAll(io.LimitReader(f, int64(len(doctype))))
	if err == nil && len(head) > 0 && !strings.EqualFold(string(head), doctype) {
		return errors.New("it exists and is not a page; name another file")
	}
	return err
}
