package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/view"
	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/text"
)

func init() { commands = append(commands, newRestartCommand) }

func newRestartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "restart NAME|ID | --scope S | --all",
		GroupID: groupServers,
		Short:   "Give a client a new server process, without reconnecting",
		Long: `Restart lets a server finish its calls, stops it, and has its owner start another behind
the same connection. It works for a wrapper with --auto, --lazy, --idle or --restart, also while
the server is dormant, for a gateway's pool, and by name or id for a host under
'guard --restart'. Any other server is left running. If several clients run NAME, it
means the copy of this folder, if there is just one. It exits 1 if the new one fails.`,
		Example: "  mcplc restart notes\n  mcplc restart --scope work --reason 'new token'",
	}
	order := stopOrder{Choice: view.Choice{Dir: "."}, noShared: true}
	order.addTo(cmd, 30*time.Second)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return order.withChosen(cmd, args, func(_ engine.Status, chosen view.Chosen) error {
			if len(chosen) == 0 {
				return printRestarts(cmd, *asJSON, nil)
			}
			return withEngine(cmd, func(ctx context.Context, eng *engine.Engine) error {
				restarts, err := eng.RestartInstances(ctx, order.request, chosen.IDs()...)
				if err != nil && len(restarts) == 0 {
					return err
				}
				return errors.Join(err, printRestarts(cmd, *asJSON, restarts))
			})
		})
	}
	return cmd
}

func printRestarts(cmd *cobra.Command, asJSON bool, restarts []engine.Restart) error {
	if asJSON {
		return printJSON(cmd.OutOrStdout(), append([]engine.Restart{}, restarts...))
	} else if len(restarts) == 0 {
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "Nothing to restart.")
		return err
	}
	var rows [][]string
	for _, r := range restarts {
		result := fmt.Sprintf("restarted as %s, pid %d", text.ShortID(r.Next), r.PID)
		switch {
		case r.Reason != "":
			result = "not restarted"
		case r.Next == "":
			result = "stopped; its owner starts the next"
		case !r.Ready:
			result += "; no reply yet"
		}
		rows = append(rows, []string{text.ShortID(r.Instance), r.Server, cmp.Or(r.Scope, "-"), result})
	}
	return printTable(cmd.OutOrStdout(), []string{"ID", "SERVER", "SCOPE", "RESULT"}, rows)
}
