package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

func init() { commands = append(commands, newVerifyCommand) }

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "verify [DIRECTORY|FILE]",
		GroupID: groupHistory,
		Short:   "Check the log for damage",
		Long: "Check every page and CRC of the log, that its sequence has no gap, and that its snapshots equal a replay.\n" +
			"It changes nothing and exits 1 on a problem. Damage that was repaired earlier is listed, but is no problem.",
		Example: `  mcplc verify
  mcplc verify copied-state-dir --json`,
		Args: cobra.MaximumNArgs(1),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		report, err := verify(cmd, args)
		if err != nil {
			return err
		}
		if len(report.Problems) > 0 {
			err = errFinding
		}
		return cmp.Or(printReport(cmd.OutOrStdout(), verification{report}, *asJSON), err)
	}
	return cmd
}

func verify(cmd *cobra.Command, args []string) (store.Report, error) {
	newLedgers := func() store.Projection { return new(projector.Ledgers) }
	if len(args) > 0 {
		warnIfNoLog(cmd, args[0])
		return store.Verify(cmd.Context(), args[0], newLedgers)
	}
	path, err := historyPath(cmd, false)
	if err != nil {
		return store.Report{}, err
	}
	report, err := store.Verify(cmd.Context(), path, newLedgers)
	if errors.Is(err, fs.ErrNotExist) { // nothing has run yet
		return report, nil
	}
	return report, err
}

// verification is a report that can print itself.
type verification struct{ store.Report }

func (v verification) WriteText(w io.Writer) error {
	const moment = "2006-01-02 15:04:05 MST"
	var out strings.Builder
	line := func(format string, args ...any) { fmt.Fprintln(&out, text.Plain(fmt.Sprintf(format, args...))) }
	if v.Events > 0 {
		line("Read %s in %s, up to event %d.", text.Count(v.Events, "event"), text.Count(v.Files, "file"), v.Last)
		line("History begins with event %d at %s.", v.Begins.Seq, v.Begins.Time.Local().Format(moment))
	} else {
		line("Read no events.")
	}
	for _, r := range v.Repairs {
		line("Repaired at %s (event %d), with %s lost: %s", r.Time.Local().Format(moment), r.Seq, text.Count(r.Lost, "event"), r.Reason)
	}
	for _, name := range v.SetAside {
		line("Set aside, and yours to delete: %s", name)
	}
	for _, problem := range v.Problems {
		line("Problem: %s", problem)
	}
	if len(v.Problems) == 0 {
		line("The log is sound.")
	} else {
		line("The log is damaged. 'mcplc log' shows what is readable; servers still start, since writers repair what they need and retention drops the rest.")
	}
	_, err := io.WriteString(w, out.String())
	return err
}
