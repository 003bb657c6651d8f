package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/text"
)

// filterArgs gives a command an optional NAME, completed from names, and --scope. Once it
// runs, the function returns what they say.
func filterArgs(cmd *cobra.Command, names func(engine.Status) []string) func() engine.Filter {
	scope, name := cmd.Flags().String("scope", "", "only in the scope with this `name`"), ""
	cmd.ValidArgsFunction = completeServers(names)
	cmd.Args = cobra.MatchAll(cobra.MaximumNArgs(1), func(_ *cobra.Command, args []string) error {
		name = strings.Join(args, "")
		if len(args) > 0 && name == "" {
			return wrongCall(errors.New("the name is empty; give a server's, or none for every server"))
		}
		return nil
	})
	return func() engine.Filter { return engine.Filter{Scope: ifGiven(cmd, "scope", *scope), Server: name} }
}

// noMatch is what to say when a filter has left nothing.
func noMatch(f engine.Filter, nothing string, names []string) string {
	if hint := text.Suggest(f.Server, names); hint != "" && !slices.Contains(names, f.Server) {
		return text.Plain(nothing + "; " + hint)
	}
	return nothing + "."
}
