package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/view"
	"github.com/mcplc/mcplc/replay"
)

func init() { commands = append(commands, newReplayCommand) }

func newReplayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "replay",
		GroupID: groupHistory,
		Short:   "Show the ledgers as they stood at any moment",
		Long: "Show the runs, active instances, orphans and cooldowns as they stood after an event or at a time.\n" +
			"It reads only the log; 'mcplc ps' also looks at what is alive now.\n\n" + historyHelp,
		Example: `  mcplc replay --at 03:12
  mcplc replay --at 1042 --json
  mcplc replay --dir copied-state-dir`,
		Args: cobra.NoArgs,
	}
	at := cmd.Flags().String("at", "", "an event's seq, or a time (default the end of the log)")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		point, err := parsePoint(*at)
		if err != nil {
			return wrongCall(fmt.Errorf("--at: %w", err))
		}
		path, err := historyPath(cmd, false)
		if err != nil {
			return err
		}
		moment, err := replay.At(cmd.Context(), path, point)
		if moment == nil {
			return err
		}
		return errors.Join(printReport(cmd.OutOrStdout(), moment, *asJSON), err)
	}
	return cmd
}

func parsePoint(text string) (replay.Point, error) {
	if text == "" {
		return replay.Point{}, nil
	}
	if seq, err := strconv.ParseUint(text, 10, 64); err == nil {
		if seq == 0 {
			return replay.Point{}, errors.New("there is no event 0; seq counts from 1")
		}
		return replay.Point{Seq: seq}, nil
	}
	t, err := view.ParseEnd(text, time.Now())
	return replay.Point{Time: t.Local()}, err
}
