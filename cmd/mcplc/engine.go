package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/plain"
	"github.com/mcplc/mcplc/store"
)

// withEngine opens a run for a command that acts on other runs' servers. Ctrl-C ends
// its context, which takes a stop straight to SIGKILL instead of leaving it half done.
func withEngine(cmd *cobra.Command, act func(context.Context, *engine.Engine) error) error {
	dir, err := historyPath(cmd, false)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	eng, err := engine.Open(ctx, engine.Options{Dir: dir, Recovery: engine.RecoverOnRequest})
	if err != nil {
		return err
	}
	err = act(ctx, eng)
	if closeErr := eng.Close(); !errors.Is(err, engine.ErrLog) {
		err = errors.Join(err, closeErr)
	}
	return err
}

// withStatus shows the state directory's status, or as much of it as a damaged log has.
func withStatus(cmd *cobra.Command, show func(engine.Status) error) error {
	dir, err := historyPath(cmd, false)
	if err != nil {
		return err
	}
	status, err := engine.Inspect(cmd.Context(), dir)
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		return err
	}
	return errors.Join(show(status), err)
}

// completeServers offers the names that list picks from the status.
func completeServers(list func(engine.Status) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
		_ = withStatus(cmd, func(status engine.Status) error { // no completions then
			for _, name := range list(status) {
				if len(args) == 0 && strings.HasPrefix(name, prefix) && name == plain.Text(name) {
					names = append(names, name)
				}
			}
			return nil
		})
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
