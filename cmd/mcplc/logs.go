package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/view"
	"github.com/mcplc/mcplc/internal/stderrlog"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/replay"
)

func init() { commands = append(commands, newLogsCommand) }

const followPause = 200 * time.Millisecond

func newLogsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "logs NAME|ID",
		GroupID: groupHistory,
		Short:   "Show a server's stderr, live or after its end",
		Long: `Show what a server wrote to stderr, without its secrets. Each line has its time and
the id of the instance that wrote it. A name stands for all copies, across restarts.
For mcplc's own events, see 'mcplc log'.`,
		Example:           "  mcplc logs files\n  mcplc logs -f -n 20 files\n  mcplc logs 3fa2b1c4",
		ValidArgsFunction: completeServers(view.Names),
		Args:              cobra.MaximumNArgs(1),
	}
	flags := cmd.Flags()
	follow := flags.BoolP("follow", "f", false, "go on printing lines as they are written")
	last := flags.IntP("lines", "n", 0, "only the last `N` lines")
	scope := flags.String("scope", "", "only servers in this `scope`")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0 || args[0] == "":
			return wrongCall(errors.New("whose stderr? give a server's name or an id from 'mcplc ps'; mcplc's own events are in 'mcplc log'"))
		case *last < 0:
			return wrongCall(fmt.Errorf("-n is %d; give a count of 0 or more", *last))
		}
		path, err := historyPath(cmd, false)
		if err != nil {
			return err
		}
		view := &view.Files{Dir: stderrlog.In(path), Word: args[0], Scope: ifGiven(cmd, "scope", *scope)}
		lines, err := view.Stderr()
		if err == nil && len(lines) == 0 {
			err = explainSilence(cmd, path, view, *follow)
		}
		if flags.Changed("lines") {
			lines = lines[max(0, len(lines)-*last):]
		}
		for err == nil {
			err = printLines(cmd.OutOrStdout(), lines, *asJSON)
			if err != nil || !*follow {
				break
			}
			select {
			case <-cmd.Context().Done():
				return nil
			case <-time.After(followPause):
			}
			lines, err = view.Stderr()
		}
		return err
	}
	return cmd
}

// explainSilence says why there is no line. A name that the log does not know is an error,
// unless the caller will wait for it.
func explainSilence(cmd *cobra.Command, path string, view *view.Files, follow bool) error {
	message := view.Word + " has written nothing to stderr"
	if !view.Found() {
		message = "no stderr of " + view.Word + " is kept: it has not run, it ran with --no-stderr-log or an older mcplc, or newer output took its place"
		if x, err := replay.Explain(cmd.Context(), path, replay.Query{Subject: view.Word, Scope: view.Scope}); x == nil && !follow {
			return err
		} else if x == nil {
			message = err.Error()
		}
	}
	if follow {
		message = "waiting; so far, " + message
	}
	warn(cmd.ErrOrStderr(), message)
	return nil
}

func printLines(w io.Writer, lines []view.StderrLine, asJSON bool) error {
	out := bufio.NewWriter(w)
	enc := json.NewEncoder(text.JSON(out))
	enc.SetEscapeHTML(false)
	for _, line := range lines {
		if asJSON {
			line.Time = line.Time.UTC()
			if err := enc.Encode(line); err != nil {
				return err
			}
			continue
		}
		fmt.Fprintf(out, "%s  %s  %s\n", line.Time.Local().Format("2006-01-02 15:04:05.000 MST"),
			text.Plain(text.ShortID(line.Instance)), text.Plain(text.Unstyled(line.Text)))
	}
	return out.Flush()
}
