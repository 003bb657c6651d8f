package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/view"
	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/projector"
)

func init() { commands = append(commands, newCooldownCommand) }

func newCooldownCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cooldown [NAME] [--scope S]",
		GroupID: groupServers,
		Short:   "List or lift the pauses after failures",
		Long: `A server that fails must pause before its next start, twice as long each time. Cooldown
lists these pauses. One that is over stays listed, to count the failures in a row, until
the server has stayed up for 30 s.`,
		Example: "  mcplc cooldown\n  mcplc cooldown clear github",
	}
	filter := filterArgs(cmd, coolingNames)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withStatus(cmd, func(whole engine.Status) error {
			status := view.Narrow(whole, filter())
			if name := filter().Server; !slices.Contains(coolingNames(whole), name) && text.Suggest(name, []string{"clear"}) != "" && len(name) > 3 {
				return wrongCall(fmt.Errorf("unknown command %q; did you mean \"clear\"?", name))
			} else if *asJSON {
				return printJSON(cmd.OutOrStdout(), status.Cooldowns)
			} else if len(status.Cooldowns) == 0 && filter() != (engine.Filter{}) {
				_, err := fmt.Fprintln(cmd.OutOrStdout(), noMatch(filter(), "No such server is cooling down", coolingNames(whole)))
				return err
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
			left = text.Duration(c.Left)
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
		Use:   "clear [NAME]",
		Short: "Lift one server's cooldown, or all",
	}
	filter := filterArgs(cmd, coolingNames)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withEngine(cmd, func(ctx context.Context, eng *engine.Engine) error {
			lifted, err := eng.ClearCooldowns(ctx, filter())
			if err != nil {
				return err
			}
			if *asJSON {
				return printJSON(cmd.OutOrStdout(), append([]projector.Cooldown{}, lifted...))
			}
			printLifted(cmd.OutOrStdout(), lifted)
			if len(lifted) > 0 {
				return nil
			}
			return withStatus(cmd, func(status engine.Status) error {
				_, err := fmt.Fprintln(cmd.OutOrStdout(), noMatch(filter(), "No cooldown to lift", coolingNames(status)))
				return err
			})
		})
	}
	return cmd
}

func printLifted(w io.Writer, lifted []projector.Cooldown) {
	for _, c := range lifted {
		name := c.Server
		if c.Scope != "" {
			name += " in scope " + c.Scope
		}
		fmt.Fprintf(w, "Lifted the cooldown of %s after %s.\n", text.Plain(name), text.Count(c.Failures, "failure"))
	}
}
