package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients"
	"github.com/mcplc/mcplc/cmd/mcplc/internal/doctor"
	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/text"
)

func init() { commands = append(commands, newDoctorCommand) }

// doctorCall is one call of doctor.
type doctorCall struct {
	endLeaks, yes bool
	asJSON        *bool
}

func newDoctorCommand() *cobra.Command {
	var call doctorCall
	cmd := &cobra.Command{
		Use:     "doctor [FILE...]",
		GroupID: groupDaily,
		Short:   "Find what is unprotected, broken or leaked, and how to fix it",
		Long: `Look at the clients' files, the log and the running servers, and give a fix for each
finding. With no file, take those of the installed clients, of the current directory,
and all that mcplc has wrapped. It changes nothing and starts no server.

A leak is a process of yours with a configured server's command, whose stdin and stdout
have no other end. --end-leaks shows them, asks, and ends them. That works on Linux.

Exit status: 0 if all is well, 1 for a finding, 2 for a wrong call. With --end-leaks,
0 means that no listed leak is left.`,
		Example: "  mcplc doctor\n  mcplc doctor --end-leaks",
		RunE:    call.run,
	}
	cmd.Flags().BoolVar(&call.endLeaks, "end-leaks", false, "show the leaked servers, ask, and end them")
	cmd.Flags().BoolVarP(&call.yes, "yes", "y", false, "with --end-leaks, do not ask")
	call.asJSON = jsonFlag(cmd)
	return cmd
}

func (c *doctorCall) run(cmd *cobra.Command, paths []string) error {
	if c.yes && !c.endLeaks {
		return wrongCall(errors.New("--yes answers the question of --end-leaks; give both or neither"))
	}
	dir, err := historyPath(cmd, false)
	if err != nil {
		return err
	}
	if len(paths) == 0 {
		edited, _ := clients.Edited() // the others cannot be found
		present, _ := clients.SplitMissing(edited)
		paths = append(clients.Installed(), present...)
	}
	look := func() *doctor.Report { return doctor.Look(cmd.Context(), clients.Distinct(paths), dir) }
	if c.endLeaks {
		return c.end(cmd, look)
	}
	report := look()
	if err := printReport(cmd.OutOrStdout(), report, *c.asJSON); err != nil || len(report.Findings) == 0 {
		return err
	}
	return errFinding
}

// end shows the leaks and asks. The answer may take hours, so it then looks again, and ends
// only those that were shown and are leaks still.
func (c *doctorCall) end(cmd *cobra.Command, look func() *doctor.Report) error {
	report, shown := look(), cmd.OutOrStdout()
	if *c.asJSON {
		shown = cmd.ErrOrStderr()
	}
	if err := report.WriteLeaks(shown); err != nil {
		return err
	}
	result := reapReport{out: cmd.OutOrStdout(), asJSON: *c.asJSON, nothing: "No leak to end."}
	if len(report.Leaks) == 0 {
		return result.print(nil, nil)
	}
	how := "with --yes"
	if !c.yes {
		how = "at the prompt"
		yes, err := new(editFlags).question(cmd, "\nEnd "+text.Count(len(report.Leaks), "leaked server")+"? [y/N] ", "n")
		if err != nil {
			return err
		} else if !yes {
			return errors.New("nothing was ended")
		}
	}
	return withEngine(cmd, func(ctx context.Context, eng *engine.Engine) error {
		still := look().Leaks
		return result.print(doctor.EndLeaks(ctx, eng, report.Leaks, still, how, func(leak doctor.Leak) {
			warn(cmd.ErrOrStderr(), fmt.Sprintf("%s (pid %d) has ended or is no leak any more, and was left alone", leak.Server, leak.Leader.PID))
		}))
	})
}
