package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/text"
)

func init() { commands = append(commands, newCatalogueCommand) }

// catalogueEntry is an entry as --json shows it. The counts are those of its server.
type catalogueEntry struct {
	Server   string    `json:"server"`
	Scope    string    `json:"scope"`
	Client   string    `json:"client"`
	Learned  time.Time `json:"learned"`
	Tools    int       `json:"tools"`
	Eager    string    `json:"eager,omitempty"`
	Dir      string    `json:"dir"`
	Hits     int       `json:"hits"`
	Misses   int       `json:"misses"`
	LastMiss string    `json:"last_miss,omitempty"`
}

// knownServer is one name in one scope, with its entries, newest first.
type knownServer struct {
	catalogue.Facts
	entries []catalogueEntry
}

func newCatalogueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "catalogue [NAME]",
		Aliases: []string{"catalog"},
		GroupID: groupServers,
		Short:   "List or clear what is known of lazy servers",
		Long: `With --auto or --lazy, a server's handshake and lists are answered from the catalogue, and it starts
at its first call. Catalogue has a row for each server, which says how many sessions got
their tools without a start (hits), how many did not (misses), and why the last one did not.
With a name it lists that server's entries, one for each client and set of circumstances.`,
		Example: "  mcplc catalogue\n  mcplc catalogue github\n  mcplc catalogue clear github",
		Args:    cobra.MaximumNArgs(1),
	}
	asJSON := jsonFlag(cmd)
	scope := cmd.Flags().String("scope", "", "only servers of the scope with this `name`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		_, servers, err := chooseKnown(cmd, args, ifGiven(cmd, "scope", *scope))
		out := cmd.OutOrStdout()
		switch {
		case err != nil:
			return err
		case *asJSON:
			entries := []catalogueEntry{}
			for _, server := range servers {
				entries = append(entries, server.entries...)
			}
			return printJSON(out, entries)
		case len(servers) == 0:
			_, err := fmt.Fprintln(out, "The catalogue is empty. A server that runs with --auto or --lazy is learned at its first start.")
			return err
		case len(args) > 0:
			return printEntries(out, servers)
		}
		return printKnown(out, servers)
	}
	cmd.AddCommand(newCatalogueClearCommand())
	return cmd
}

// chooseKnown returns the state directory, and its servers of a name and a scope, if those are given.
func chooseKnown(cmd *cobra.Command, args []string, scope *string) (dir string, chosen []knownServer, err error) {
	dir, err = historyPath(cmd, false)
	if err != nil {
		return "", nil, err
	}
	var names []string
	for _, server := range catalogue.Servers(dir) {
		names = append(names, server.Name)
		if (len(args) == 0 || server.Name == args[0]) && (scope == nil || server.Scope == *scope) {
			chosen = append(chosen, knownServer{server.Facts, entriesOf(server)})
		}
	}
	if len(args) > 0 && len(chosen) == 0 && slices.Contains(names, args[0]) {
		err = fmt.Errorf("the catalogue has no server called %q in the scope %q; see 'mcplc catalogue'", args[0], *scope)
	} else if len(args) > 0 && len(chosen) == 0 {
		err = fmt.Errorf("the catalogue has no server called %q; %s", args[0], cmp.Or(text.Suggest(args[0], names), "see 'mcplc catalogue'"))
	}
	return dir, chosen, err
}

func entriesOf(server catalogue.Known) (entries []catalogueEntry) {
	for _, r := range server.Records {
		if _, listed := r.Entry.Answers[catalogue.Tools.Method]; listed || r.Eager != "" {
			entries = append(entries, catalogueEntry{
				Server: r.Name, Scope: r.Scope, Client: r.Client, Learned: r.Learned, Tools: r.Tools, Eager: r.Eager, Dir: r.Dir,
				Hits: server.Hits, Misses: server.Misses, LastMiss: server.LastMiss,
			})
		}
	}
	return entries
}

// cells returns an entry's number of tools, and when its server starts.
func (e catalogueEntry) cells() (tools, starts string) {
	if e.Eager != "" {
		return "-", "at once: " + e.Eager
	}
	return strconv.Itoa(e.Tools), "at its first call"
}

func ageOf(when time.Time) string { return text.Duration(time.Since(when).Truncate(time.Second)) }

func printKnown(w io.Writer, servers []knownServer) error {
	var rows [][]string
	for _, s := range servers {
		tools, starts, rate, miss := "-", "at once: it has no entry", "-", "-"
		if len(s.entries) > 0 {
			tools, starts = s.entries[0].cells()
		}
		if s.Hits+s.Misses > 0 {
			rate = fmt.Sprint(100*s.Hits/(s.Hits+s.Misses), "%")
		}
		if s.LastMiss != "" {
			miss = ageOf(s.LastMissed) + " ago: " + s.LastMiss
		}
		rows = append(rows, []string{s.Name, cmp.Or(s.Scope, "-"), tools, strconv.Itoa(s.Hits), strconv.Itoa(s.Misses), rate, starts, miss})
	}
	return printTable(w, []string{"SERVER", "SCOPE", "TOOLS", "HITS", "MISSES", "RATE", "STARTS", "LAST MISS"}, rows)
}

func printEntries(w io.Writer, servers []knownServer) error {
	var rows [][]string
	for _, s := range servers {
		for _, e := range s.entries {
			tools, starts := e.cells()
			client := cmp.Or(e.Client, "-")
			if e.Eager != "" {
				client = "any"
			}
			rows = append(rows, []string{e.Server, cmp.Or(e.Scope, "-"), client, tools, ageOf(e.Learned), starts, e.Dir})
		}
	}
	if err := printKnown(w, servers); err != nil || len(rows) == 0 {
		return err
	}
	for _, s := range servers {
		if ignored := s.Ignored(); len(ignored) > 0 {
			fmt.Fprintf(w, "\nSeen not to matter to %s, and so left out under --auto: %s.\n", text.Plain(s.Name), text.Plain(strings.Join(ignored, ", ")))
		}
	}
	fmt.Fprintln(w)
	return printTable(w, []string{"SERVER", "SCOPE", "CLIENT", "TOOLS", "AGE", "STARTS", "DIRECTORY"}, rows)
}

func newCatalogueClearCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "clear NAME | --scope S | --all",
		Short: "Forget a server, so that its next session starts it and learns it anew",
		Args:  cobra.MaximumNArgs(1),
	}
	scope := cmd.Flags().String("scope", "", "only servers of the scope with this `name`")
	all := cmd.Flags().Bool("all", false, "every server")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		scope := ifGiven(cmd, "scope", *scope)
		if len(args) == 0 && scope == nil && !*all {
			return wrongCall(errors.New("clear what? give a name from 'mcplc catalogue', --scope or --all"))
		}
		dir, servers, err := chooseKnown(cmd, args, scope)
		if err != nil {
			return err
		}
		err = catalogue.Clear(dir, func(name, in string) bool {
			return (len(args) == 0 || name == args[0]) && (scope == nil || in == *scope)
		})
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Cleared %s.\n", text.Count(len(servers), "server"))
		return err
	}
	return cmd
}
