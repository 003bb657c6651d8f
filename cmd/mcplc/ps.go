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

	"github.com/mcplc/mcplc/cmd/mcplc/internal/pick"
	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/projector"
)

func init() { commands = append(commands, newPsCommand) }

func newPsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ps [NAME] [--scope S]",
		GroupID: groupServers,
		Short:   "List running and dormant servers, orphans and cooldowns",
		Long: `Ps lists every server in the state directory, whichever process runs it. PROCS,
MEMORY (resident) and CPU (time used) are sums over its whole tree. It changes nothing.`,
		Example: "  mcplc ps\n  mcplc ps --json | jq '.orphans[].server'",
	}
	filter := filterArgs(cmd, pick.Names)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withStatus(cmd, func(whole engine.Status) error {
			status := pick.Narrow(whole, filter())
			status.Cooldowns = slices.DeleteFunc(status.Cooldowns, func(c engine.CooldownStatus) bool { return c.Left == 0 })
			if *asJSON {
				return printJSON(cmd.OutOrStdout(), status)
			}
			nothing := "No servers are running, and nothing was left behind."
			if filter() != (engine.Filter{}) {
				nothing = noMatch(filter(), "No such server is running", pick.Names(whole))
			}
			return printStatus(cmd.OutOrStdout(), status, filter(), nothing)
		})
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
	if n := len(pick.Abandoned(status)); n > 0 {
		fmt.Fprintf(w, "\n%s left behind; %s cleans up.\n", count(n, "server was", "servers were"), pick.Hint("reap", filter))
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
		usage := []string{strconv.Itoa(in.Count), humanize.IBytes(in.Memory), brief(in.CPU)}
		if in.Unverified {
			usage = []string{"?", "?", "?"}
		}
		rows = append(rows, slices.Concat(
			[]string{pick.ShortID(in.ID), in.Server, cmp.Or(in.Scope, "-"), state, pid},
			usage, []string{brief(in.Age.Truncate(time.Second)), cmp.Or(in.Client, "-"), cmp.Or(in.Dir, "-")},
		))
	}
	return printTable(w, []string{"ID", "SERVER", "SCOPE", "STATE", "PID", "PROCS", "MEMORY", "CPU", "AGE", "CLIENT", "DIRECTORY"}, rows)
}

// brief writes a duration in its two largest units.
func brief(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Hour:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	case d >= time.Minute:
		return d.Truncate(time.Second).String()
	}
	return strconv.FormatFloat(d.Round(100*time.Millisecond).Seconds(), 'f', -1, 64) + "s"
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}
