package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/view"
	"github.com/mcplc/mcplc/replay"
)

func init() { commands = append(commands, newCallsCommand) }

func newCallsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "calls [NAME|ID]",
		GroupID: groupHistory,
		Short:   "List the calls that servers had, live or afterwards",
		Long: `List each call with its tool, how long the client waited, how much of that was a wake,
the sizes of request and reply, and its outcome. No argument and no result is kept,
except what the server quotes in the first 200 bytes of a failure's message.
A name stands for all copies, across restarts. For totals, see 'mcplc usage'.

` + historyHelp,
		Example:           "  mcplc calls -f\n  mcplc calls --failed --since 1h github\n  mcplc calls --slow 2s -n 20",
		ValidArgsFunction: completeServers(view.Names),
		Args:              cobra.MaximumNArgs(1),
	}
	flags, calls := cmd.Flags(), &view.Calls{}
	follow := flags.BoolP("follow", "f", false, "go on printing calls as they end")
	last := flags.IntP("lines", "n", 0, "only the last `N` calls")
	scope := flags.String("scope", "", "only servers in this `scope`")
	since := flags.String("since", "", "only calls that ended after this `time`")
	flags.BoolVar(&calls.Failed, "failed", false, "only calls that did not end well")
	flags.DurationVar(&calls.Slow, "slow", 0, "only calls that took this `duration` or more")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		switch {
		case len(args) > 0 && args[0] == "":
			return wrongCall(errors.New("the name is empty; give a server's, or none for every server"))
		case *last < 0:
			return wrongCall(fmt.Errorf("-n is %d; give a count of 0 or more", *last))
		case calls.Slow < 0:
			return wrongCall(fmt.Errorf("--slow is %s; give a duration such as 2s", calls.Slow))
		case len(args) > 0:
			calls.Word = args[0]
		}
		calls.Scope, calls.Last = ifGiven(cmd, "scope", *scope), ifGiven(cmd, "lines", *last)
		calls.Since, _, err = view.ParseRange(*since, "", time.Now())
		if err != nil {
			return wrongCall(err)
		}
		calls.StateDir, err = historyPath(cmd, *follow)
		if err != nil {
			return err
		}
		return listCalls(cmd, calls, *follow, *asJSON)
	}
	return cmd
}

func listCalls(cmd *cobra.Command, calls *view.Calls, follow, asJSON bool) error {
	printer := view.NewCallPrinter(cmd.OutOrStdout(), asJSON)
	for first := true; ; first = false {
		lines, err := calls.Next()
		if err == nil && first && len(lines) == 0 {
			err = explainNoCalls(cmd, calls, follow)
		}
		if err != nil {
			return err
		}
		missing := calls.TakeMissing()
		if missing > 0 {
			warn(cmd.ErrOrStderr(), fmt.Sprintf("%d of the calls no longer have a line; 'mcplc usage' counts them all", missing))
		}
		if err := printer.Print(lines); err != nil || !follow {
			return err
		}
		select {
		case <-cmd.Context().Done():
			return nil
		case <-time.After(followPause):
		}
	}
}

// explainNoCalls says why there is no line. A name that the log does not know is an error,
// unless the caller will wait for it.
func explainNoCalls(cmd *cobra.Command, calls *view.Calls, follow bool) error {
	message := "no call matches"
	if !calls.Found() {
		message = "no call is kept: there was none, the server ran with --no-call-log or an older mcplc, or newer calls took its place"
	}
	if !calls.Found() && !follow && (calls.Word != "" || calls.Scope != nil) {
		if x, err := replay.Explain(cmd.Context(), calls.StateDir, replay.Query{Subject: calls.Word, Scope: calls.Scope}); x == nil {
			return err
		}
	}
	if follow {
		message = "waiting; so far, " + message
	}
	warn(cmd.ErrOrStderr(), message)
	return nil
}
