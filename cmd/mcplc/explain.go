package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/pagefile"
	"github.com/mcplc/mcplc/cmd/mcplc/internal/when"
	"github.com/mcplc/mcplc/internal/plain"
	"github.com/mcplc/mcplc/replay"
)

func init() { commands = append(commands, newExplainCommand) }

func newExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "explain [NAME|ID]",
		GroupID: groupHistory,
		Short:   "Say in plain words what happened",
		Long: "Say in plain words what happened to a server, an instance or a run, with the events behind it.\n" +
			"An id may be cut short. With no argument: the latest trouble, and a table of all servers.\n\n" + historyHelp,
		Example: `  mcplc explain
  mcplc explain files
  mcplc explain 3fa2b1c4
  mcplc explain --since 3d --html timeline.html
  mcplc explain --dir copied-state-dir`,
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
		if query.Since, query.Until, err = when.Range(*since, *until, time.Now()); err != nil {
			return wrongCall(err)
		}
		if flags.Changed("html") && (*page == "" || *page == "-" && *asJSON) {
			return wrongCall(errors.New("--html needs the name of a file, as in --html timeline.html"))
		}
		path, err := historyPath(cmd, false)
		if err != nil {
			return err
		}
		explanation, err := replay.Explain(cmd.Context(), path, query)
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
	if err := pagefile.Write(cmd.Context(), page, x); err != nil {
		return err
	}
	if asJSON {
		return printReport(out, x, true)
	}
	_, err := fmt.Fprintf(out, "Wrote %s; open it in a browser.\n", plain.Text(page))
	return err
}
