package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/text"
)

func init() { commands = append(commands, newCatalogueCommand) }

// catalogueEntry is a record as --json shows it.
type catalogueEntry struct {
	Server  string    `json:"server"`
	Scope   string    `json:"scope"`
	Client  string    `json:"client"`
	Learned time.Time `json:"learned"`
	Tools   int       `json:"tools"`
	Eager   string    `json:"eager,omitempty"`
}

func newCatalogueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "catalogue",
		Aliases: []string{"catalog"},
		GroupID: groupServers,
		Short:   "List or clear what is known of lazy servers",
		Long: `With --lazy, a server's handshake and lists are answered from the catalogue, and it starts
at its first call. Catalogue lists the entries, one for each client and set of
circumstances, and says which servers must run from the start, and why.`,
		Example: "  mcplc catalogue\n  mcplc catalogue clear github",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := historyPath(cmd, false)
		if err != nil {
			return err
		}
		records, _ := catalogue.All(dir, nil) // it only fails to remove
		entries, rows := []catalogueEntry{}, [][]string{}
		for _, r := range records {
			tools, listed := r.Entry.Answers[catalogue.Tools.Method]
			e := catalogueEntry{r.Name, r.Scope, r.Client, r.Learned, len(catalogue.Tools.Items(tools)), r.Eager}
			age := text.Duration(time.Since(r.Learned).Truncate(time.Second))
			if r.Eager != "" {
				entries, rows = append(entries, e), append(rows, []string{e.Server, cmp.Or(e.Scope, "-"), "any", "-", age, "at once: " + r.Eager})
			} else if listed {
				entries, rows = append(entries, e), append(rows, []string{e.Server, cmp.Or(e.Scope, "-"), cmp.Or(e.Client, "-"), strconv.Itoa(e.Tools), age, "at its first call"})
			}
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), entries)
		} else if len(rows) == 0 {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "The catalogue is empty. A server that runs with --lazy is learned at its first start.")
			return err
		}
		return printTable(cmd.OutOrStdout(), []string{"SERVER", "SCOPE", "CLIENT", "TOOLS", "AGE", "STARTS"}, rows)
	}
	cmd.AddCommand(newCatalogueClearCommand())
	return cmd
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
		dir, err := historyPath(cmd, false)
		if err != nil {
			return err
		}
		var names, cleared []string
		_, err = catalogue.All(dir, func(r catalogue.Record) bool {
			chosen := (len(args) == 0 || r.Name == args[0]) && (scope == nil || r.Scope == *scope)
			names = append(names, r.Name)
			if chosen && !slices.Contains(cleared, r.Name) {
				cleared = append(cleared, r.Name)
			}
			return chosen
		})
		if err != nil {
			return err
		} else if len(args) > 0 && len(cleared) == 0 {
			return fmt.Errorf("the catalogue has no server called %q; %s", args[0], cmp.Or(text.Suggest(args[0], names), "see 'mcplc catalogue'"))
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Cleared %s.\n", text.Count(len(cleared), "server"))
		return err
	}
	return cmd
}
