package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/view"
	"github.com/mcplc/mcplc/replay"
)

func init() { commands = append(commands, newUsageCommand) }

func newUsageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "usage [NAME]",
		GroupID: groupDaily,
		Short:   "Sum up what each server did and cost",
		Long: `Sum up each server's sessions, calls, CPU time and peak memory, the costliest first, and
name the servers that nobody called. With a name, its calls are also summed by tool.
A session is one client's hold on a server, over any number of starts.

` + historyHelp + replicasHelp,
		Example: "  mcplc usage\n  mcplc usage --since 1w\n  mcplc usage github",
	}
	filter := filterArgs(cmd, view.Names)
	since := cmd.Flags().String("since", "", "leave out what happened before this `time`")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		query := replay.Query{Subject: filter().Server, Scope: filter().Scope}
		query.Since, _, err = view.ParseRange(*since, "", time.Now())
		if err != nil {
			return wrongCall(err)
		}
		paths, err := historyPaths(cmd)
		if err != nil {
			return err
		}
		report, err := replay.UsageReplicas(cmd.Context(), paths, query)
		if report == nil {
			return err
		}
		if *asJSON {
			return errors.Join(printJSON(cmd.OutOrStdout(), report.Servers), err)
		}
		return errors.Join(report.WriteText(cmd.OutOrStdout()), err)
	}
	return cmd
}
