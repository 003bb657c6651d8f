package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/view"
	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/projector"
)

func init() { commands = append(commands, newPsCommand) }

func newPsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ps [NAME] [--scope S] [--watch]",
		GroupID: groupServers,
		Short:   "List running and dormant servers, orphans and cooldowns",
		Long: `Ps lists every server in the state directory, whichever process runs it. PROCS,
MEMORY (shared pages counted once) and CPU (time used) are sums over its whole tree.
USED is how long ago it was last used. It changes nothing.`,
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
			return printStatus(w, status, filter(), nothing)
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

func printStatus(w io.Writer, status engine.Status, filter engine.Filter, nothing string) error {
	all := slices.Concat(status.Active, status.Orphans, status.Dormant, status.Shared)
	if len(all) == 0 {
		fmt.Fprintln(w, nothing)
	} else if err := printInstances(w, all); err != nil {
		return err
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
	var rows [][]string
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
		}
		rows = append(rows, slices.Concat(
			[]string{text.ShortID(in.ID), in.Server, cmp.Or(in.Scope, "-"), state, pid},
			usage, []string{text.Duration(in.Age.Truncate(time.Second)), ago(in.LastUse), client, cmp.Or(in.Dir, "-"), remark(in)},
		))
	}
	if err := printTable(w, []string{"ID", "SERVER", "SCOPE", "STATE", "PID", "PROCS", "MEMORY", "CPU", "AGE", "USED", "CLIENT", "DIRECTORY", "NOTE"}, rows); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "\n%s\n", totals(all))
	return err
}

func totals(all []engine.InstanceStatus) string {
	var dormant, unseen, processes int
	var memory uint64
	for _, in := range all {
		processes, memory = processes+in.Count, memory+in.Footprint
		if in.State == projector.Dormant {
			dormant++
		} else if in.Unverified {
			unseen++
		}
	}
	line := "Total: " + text.Count(len(all), "server")
	if dormant > 0 {
		line += fmt.Sprintf(" (%d dormant)", dormant)
	}
	line += ", " + text.Count(processes, "process") + ", " + humanize.IBytes(memory)
	if unseen > 0 {
		line += fmt.Sprintf(", not counting %d that cannot be seen from here", unseen)
	}
	return line + "."
}

func ago(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return text.Duration(max(0, time.Since(t)).Truncate(time.Second))
}

var dormancies = map[events.Cause]string{
	events.CauseUnused: "not needed yet", events.CauseIdle: "stopped as idle",
	events.CauseCooldown: "failed; to be started again", events.CauseRestart: "to be restarted",
}

// remark names the call that has waited longest, and says why a server is dormant or was started.
func remark(in engine.InstanceStatus) string {
	var parts []string
	if len(in.Waiting) > 0 {
		call := in.Waiting[0]
		parts = append(parts, strings.TrimSpace(call.Method+" "+call.Tool)+" has waited "+ago(call.Since))
	}
	if in.State == projector.Dormant {
		parts = append(parts, cmp.Or(dormancies[in.Cause], string(in.Cause)))
	} else if in.StartedFor != "" {
		parts = append(parts, "started because "+in.StartedFor)
	}
	return cmp.Or(strings.Join(parts, "; "), "-")
}
