package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/view"
	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/projector"
)

func init() { commands = append(commands, newPsCommand) }

func newPsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ps [NAME] [--scope S] [--watch]",
		GroupID: groupDaily,
		Short:   "List running and dormant servers, orphans and cooldowns",
		Long: `Ps lists every server in the state directory, whichever process runs it. PROCS,
MEMORY (shared pages counted once) and CPU (time used) are sums over its whole tree.
USED is how long ago it was last used. A narrow terminal gets fewer columns; a pipe
gets them all. It changes nothing.`,
		Example: "  mcplc ps\n  mcplc ps --json | jq '.orphans[].server'",
	}
	filter := filterArgs(cmd, view.Names)
	asJSON := jsonFlag(cmd)
	watch := cmd.Flags().BoolP("watch", "w", false, "redraw the list every two seconds")
	show := func(w io.Writer) error {
		return withStatus(cmd, func(whole engine.Status) error {
			status := view.Narrow(whole, filter())
			status.Cooldowns = slices.DeleteFunc(status.Cooldowns, func(c engine.CooldownStatus) bool { return c.Left == 0 })
			if *asJSON {
				return printJSON(w, status)
			}
			nothing := "No servers are running under mcplc, and none of its own is left behind.\nIt does not see those that a client starts directly; 'mcplc servers' shows which are wrapped."
			if filter() != (engine.Filter{}) {
				nothing = noMatch(filter(), "No such server is running", view.Names(whole))
			}
			return printStatus(w, view.Width(cmd.OutOrStdout()), status, filter(), nothing)
		})
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *watch {
			return view.Redraw(cmd.Context(), 2*time.Second, cmd.OutOrStdout(), show)
		}
		return show(cmd.OutOrStdout())
	}
	return cmd
}

func printStatus(w io.Writer, width int, status engine.Status, filter engine.Filter, nothing string) error {
	all := slices.Concat(status.Active, status.Orphans, status.Dormant, status.Shared)
	if status.LogBehind {
		fmt.Fprint(w, "The log cannot be written, so servers that have started since are missing here, or shown as dormant. See whether its disk is full.\n\n")
		nothing = "No server that is on record is running."
	}
	if len(all) == 0 {
		fmt.Fprintln(w, nothing)
	} else {
		if err := printFitted(w, width, all); err != nil {
			return err
		}
		fmt.Fprintf(w, "\n%s\n", view.Totals(all, view.OwnMemory(status)))
	}
	if n := len(view.Abandoned(status)); n > 0 {
		verb := "were"
		if n == 1 {
			verb = "was"
		}
		fmt.Fprintf(w, "\n%s %s left behind; %s cleans up.\n", text.Count(n, "server"), verb, view.Hint("reap", filter))
	}
	if len(status.Shared) > 0 {
		fmt.Fprintln(w, "\nA shared back end ends with its last user; 'mcplc stop ID' ends it now.")
	}
	if len(status.Cooldowns) == 0 {
		return nil
	}
	fmt.Fprintln(w, "\nCooling down:")
	return printCooldowns(w, status.Cooldowns)
}

func printInstances(w io.Writer, all []engine.InstanceStatus) error {
	return printFitted(w, view.Width(w), all)
}

// printFitted prints the instances for a terminal of a width, or with 0 for none.
func printFitted(w io.Writer, width int, all []engine.InstanceStatus) error {
	rows := [][]string{{"ID", "SERVER", "SCOPE", "STATE", "PID", "PROCS", "MEMORY", "CPU", "AGE", "USED", "CLIENT", "DIRECTORY", "NOTE"}}
	for _, in := range all {
		state, pid := string(in.State), "-"
		if in.Owner == engine.Foreign {
			state = string(engine.Foreign)
		}
		if in.State == projector.Shared && len(in.Processes) > 0 {
			in.PID = in.Processes[0].PID // its leader is gone
		}
		if in.PID != 0 {
			pid = strconv.Itoa(in.PID)
		}
		client := cmp.Or(in.Client, "-")
		if in.ClientPID != 0 {
			client += "[" + strconv.Itoa(in.ClientPID) + "]"
		}
		usage := []string{strconv.Itoa(in.Count), humanize.IBytes(in.Footprint), text.Duration(in.CPU)}
		if in.Unverified {
			usage = []string{"?", "?", "?"}
		} else if in.State == projector.Dormant {
			usage = []string{"-", "-", "-"}
		}
		rows = append(rows, slices.Concat(
			[]string{text.ShortID(in.ID), in.Server, cmp.Or(in.Scope, "-"), state, pid},
			usage, []string{text.Duration(in.Age.Truncate(time.Second)), view.Ago(in.LastUse), client, cmp.Or(in.Dir, "-"), view.Remark(in)},
		))
	}
	rows = view.Fit(rows, width, "DIRECTORY", "PROCS", "CPU", "PID", "AGE", "CLIENT", "USED")
	return printTable(w, rows[0], rows[1:])
}
