package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/near"
	"github.com/mcplc/mcplc/internal/plain"
	"github.com/mcplc/mcplc/projector"
)

func init() { commands = append(commands, newCooldownCommand) }

func newCooldownCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cooldown",
		GroupID: groupServers,
		Short:   "List or lift the pauses after failures",
		Long: `A server that fails must pause before its next start, twice as long each time. Cooldown
lists these pauses. One that is over stays listed, to count the failures in a row, until
the server has stayed up for 30 s.`,
		Example: "  mcplc cooldown\n  mcplc cooldown clear github",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withStatus(cmd, func(status engine.Status) error {
			if *asJSON {
				return printJSON(cmd.OutOrStdout(), status.Cooldowns)
			}
			return printCooldowns(cmd.OutOrStdout(), status.Cooldowns)
		})
	}
	cmd.AddCommand(newCooldownClearCommand())
	return cmd
}

func printCooldowns(w io.Writer, cooldowns []engine.CooldownStatus) error {
	if len(cooldowns) == 0 {
		_, err := fmt.Fprintln(w, "No server is cooling down.")
		return err
	}
	var rows [][]string
	for _, c := range cooldowns {
		left := "over"
		if c.Left > 0 {
			left = brief(c.Left)
		}
		rows = append(rows, []string{c.Server, cmp.Or(c.Scope, "-"), left, strconv.Itoa(c.Failures), c.Reason})
	}
	return printTable(w, []string{"SERVER", "SCOPE", "LEFT", "FAILURES", "LAST FAILURE"}, rows)
}

func coolingNames(status engine.Status) (names []string) {
	for _, c := range status.Cooldowns {
		names = append(names, c.Server)
	}
	return names
}

func newCooldownClearCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "clear [NAME]",
		Short:             "Lift one server's cooldown, or all",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeServers(coolingNames),
	}
	scope := cmd.Flags().String("scope", "", "only in the scope with this `name`")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		filter := engine.Filter{Scope: ifGiven(cmd, "scope", *scope)}
		if len(args) > 0 {
			if filter.Server = args[0]; filter.Server == "" {
				return wrongCall(errors.New("the name is empty; give a server's, or none to lift every cooldown"))
			}
		}
		return withEngine(cmd, func(ctx context.Context, eng *engine.Engine) error {
			lifted, err := eng.ClearCooldowns(ctx, filter)
			if err != nil {
				return err
			}
			if *asJSON {
				return printJSON(cmd.OutOrStdout(), append([]projector.Cooldown{}, lifted...))
			}
			for _, c := range lifted {
				fmt.Fprintf(cmd.OutOrStdout(), "Lifted the cooldown of %s after %s.\n", plain.Text(c.Server), count(c.Failures, "failure", "failures"))
			}
			if len(lifted) > 0 {
				return nil
			}
			return withStatus(cmd, func(status engine.Status) error {
				line := "No cooldown to lift."
				if hint := near.Suggest(filter.Server, coolingNames(status)); hint != "" {
					line = "No cooldown to lift; " + hint
				}
				_, err := fmt.Fprintln(cmd.OutOrStdout(), plain.Text(line))
				return err
			})
		})
	}
	return cmd
}
