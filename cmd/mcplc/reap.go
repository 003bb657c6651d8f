package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/view"
	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
)

func init() { commands = append(commands, newReapCommand) }

func newReapCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reap [NAME] [--scope S]",
		GroupID: groupServers,
		Short:   "End what crashed runs left behind",
		Long: `Reap replays the log, finds the runs that are dead, and ends the processes that
provably belong to their servers. It touches nothing that a live run has, so it is safe
at any time. It exits 1 if something could not be ended.`,
		Example: "  mcplc reap --dry-run\n  mcplc reap",
	}
	filter := filterArgs(cmd, view.Names)
	dryRun := cmd.Flags().Bool("dry-run", false, "only list what would be ended")
	forgotten := cmd.Flags().String("forget", "", "close the stuck or foreign instance with this `id` on your word, and signal nothing")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report := reapReport{cmd.OutOrStdout(), *asJSON, *dryRun, "Nothing to reap."}
		if cmd.Flags().Changed("forget") {
			return forget(cmd, *forgotten, report)
		}
		if *dryRun {
			return withStatus(cmd, func(status engine.Status) error {
				return report.print(view.DryRun(view.Narrow(status, filter())), nil)
			})
		}
		return withEngine(cmd, func(ctx context.Context, eng *engine.Engine) error {
			return report.print(eng.Reap(ctx, engine.ReapOptions{Filter: filter()}))
		})
	}
	return cmd
}

// reapReport prints what reap and stop did.
type reapReport struct {
	out            io.Writer
	asJSON, dryRun bool
	nothing        string
}

func (r reapReport) print(reapings []engine.Reaping, err error) error {
	switch {
	case err != nil && len(reapings) == 0:
		return err
	case r.asJSON:
		return errors.Join(err, printJSON(r.out, append([]engine.Reaping{}, reapings...)))
	case len(reapings) == 0:
		_, err := fmt.Fprintln(r.out, r.nothing)
		return err
	}
	var rows [][]string
	for _, reaping := range reapings {
		rows = append(rows, []string{
			text.ShortID(reaping.Instance), reaping.Server, cmp.Or(reaping.Scope, "-"), r.outcome(reaping), listProcesses(reaping.Processes),
		})
	}
	return errors.Join(err, printTable(r.out, []string{"ID", "SERVER", "SCOPE", "RESULT", "PROCESSES"}, rows))
}

func (r reapReport) outcome(reaping engine.Reaping) string {
	switch {
	case reaping.Dormant:
		return "stopped while dormant"
	case r.dryRun && len(reaping.Processes) > 0:
		return "would be ended"
	case r.dryRun:
		return "would be closed"
	case reaping.Reason != "":
		return "not fully ended"
	case reaping.Signal != "":
		return "ended by " + string(reaping.Signal)
	case reaping.Evidence == events.EvidenceUnverified:
		return "closed unverified"
	case reaping.Evidence == "":
		return "ended meanwhile"
	}
	return "already gone"
}

func listProcesses(processes []events.Process) string {
	const most = 6
	var words []string
	for _, p := range processes[:min(len(processes), most)] {
		words = append(words, fmt.Sprintf("%d (%s)", p.PID, p.Name))
	}
	if len(processes) > most {
		words = append(words, fmt.Sprint(len(processes)-most, " more"))
	}
	return cmp.Or(strings.Join(words, ", "), "-")
}
