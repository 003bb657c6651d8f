package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/view"
	"github.com/mcplc/mcplc/engine"
)

// forget is reap --forget. A name would do for an id only where it is as unique.
func forget(cmd *cobra.Command, id string, report reapReport) error {
	if id == "" || report.dryRun || cmd.Flags().NArg() > 0 {
		return wrongCall(errors.New("--forget takes one id from 'mcplc ps', and neither a name nor --dry-run beside it"))
	}
	return withStatus(cmd, func(status engine.Status) error {
		chosen, err := view.Choice{Word: id, All: true}.From(status)
		if len(chosen) > 1 {
			return wrongCall(errors.Join(printInstances(cmd.ErrOrStderr(), chosen), fmt.Errorf("%q could mean any of these; give one id", id)))
		} else if err != nil {
			return err
		}
		return withEngine(cmd, func(ctx context.Context, eng *engine.Engine) error {
			reaping, err := eng.Forget(ctx, chosen[0].ID)
			if err != nil {
				return err
			}
			return report.print([]engine.Reaping{reaping}, nil)
		})
	})
}
