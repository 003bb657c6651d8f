package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/pick"
	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
)

func init() { commands = append(commands, newStopCommand) }

func newStopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "stop NAME|ID | --scope S | --all",
		GroupID: groupServers,
		Short:   "Stop servers, whichever process runs them",
		Long: `Stop ends a server's whole tree, with SIGTERM and after its grace SIGKILL. The stop is
recorded as asked for, so it causes no cooldown and no restart. An id may be a unique
prefix of at least four characters.`,
		Example:           "  mcplc stop playwright\n  mcplc stop playwright --all   # every client's copy\n  mcplc stop --scope work",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeServers(pick.Names),
	}
	scope := cmd.Flags().String("scope", "", "only servers of the scope with this `name`")
	all := cmd.Flags().Bool("all", false, "every copy of NAME, or with no NAME every server")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		choice := pick.Choice{Scope: ifGiven(cmd, "scope", *scope), All: *all}
		if len(args) > 0 {
			choice.Word = args[0]
		}
		if choice.Word == "" && (len(args) > 0 || choice.Scope == nil && !choice.All) {
			return wrongCall(errors.New("stop what? give a name or an id from 'mcplc ps', --scope or --all"))
		}
		return stopChosen(cmd, choice, reapReport{out: cmd.OutOrStdout(), asJSON: *asJSON, nothing: "Nothing to stop."})
	}
	return cmd
}

func stopChosen(cmd *cobra.Command, choice pick.Choice, report reapReport) error {
	return withStatus(cmd, func(status engine.Status) error {
		chosen, err := choice.From(status)
		if errors.Is(err, pick.ErrAmbiguous) {
			return wrongCall(errors.Join(printInstances(cmd.ErrOrStderr(), chosen), err))
		} else if err != nil || len(chosen) == 0 {
			return report.print(nil, err)
		}
		var ids []events.InstanceID
		for _, in := range chosen {
			ids = append(ids, in.ID)
		}
		return withEngine(cmd, func(ctx context.Context, eng *engine.Engine) error {
			return report.print(eng.StopInstances(ctx, ids...))
		})
	})
}
