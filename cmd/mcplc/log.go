package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/view"
	"github.com/mcplc/mcplc/events"
)

func init() { commands = append(commands, newLogCommand) }

// logFlags holds the options, and the flags that have yet to be turned into one.
type logFlags struct {
	view.LogOptions
	since, until string
	scope, cwd   string
	kinds        []string
	lines        int
}

func newLogCommand() *cobra.Command {
	var f logFlags
	cmd := &cobra.Command{
		Use:     "log",
		GroupID: groupHistory,
		Short:   "List the events, one a line",
		Long: "List the events of the log, oldest first and one a line. An event must pass every filter.\n\n" +
			historyHelp,
		Example: `  mcplc log -n 20
  mcplc log --since 2h --server files
  mcplc log --kind exited,kill_sent --cwd .
  mcplc log --follow --json --after 1042   # resume shipping events
  mcplc log --dir copied-state-dir`,
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	flags.BoolVarP(&f.Follow, "follow", "f", false, "go on printing events as they are written")
	flags.StringVar(&f.since, "since", "", "only events from this `time` on")
	flags.StringVar(&f.until, "until", "", "only events up to this `time`")
	flags.StringArrayVar(&f.Servers, "server", nil, "only events of the server with this `name` (repeatable)")
	flags.StringVar(&f.scope, "scope", "", "only events of servers in this `scope`")
	flags.StringVar(&f.Run, "run", "", "only events about or by the run whose `id` begins so")
	flags.StringVar(&f.Instance, "instance", "", "only events of the instance whose `id` begins so")
	flags.StringVar(&f.cwd, "cwd", "", "only events of runs and servers that work in or below this `directory`")
	flags.StringSliceVar(&f.kinds, "kind", nil, "only events of these `kinds`, separated by commas")
	flags.Uint64Var(&f.After, "after", 0, "only events after this `seq`")
	flags.IntVarP(&f.lines, "lines", "n", 0, "only the last `N` events")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options, err := f.options(cmd)
		if err != nil {
			return wrongCall(err)
		}
		path, err := historyPath(cmd, f.Follow)
		if err != nil {
			return err
		}
		err = view.ListLog(cmd.Context(), path, options, view.NewLogPrinter(cmd.OutOrStdout(), *asJSON))
		if errors.Is(err, view.ErrUnknownKind) {
			return wrongCall(err)
		}
		return err
	}
	return cmd
}

func (f *logFlags) options(cmd *cobra.Command) (o view.LogOptions, err error) {
	o = f.LogOptions
	switch {
	case f.lines < 0:
		return o, fmt.Errorf("-n is %d; give a count of 0 or more", f.lines)
	case f.Follow && f.until != "":
		return o, errors.New("--follow has no end, so it cannot go with --until; leave one of them out")
	}
	o.Run, o.Instance = strings.ToLower(f.Run), strings.ToLower(f.Instance)
	o.Scope, o.Tail = ifGiven(cmd, "scope", f.scope), ifGiven(cmd, "lines", f.lines)
	o.Warn = func(message string) { warn(cmd.ErrOrStderr(), message) }
	for _, kind := range f.kinds {
		o.Kinds = append(o.Kinds, events.Kind(strings.TrimSpace(kind)))
	}
	if f.cwd != "" {
		dir, err := filepath.Abs(f.cwd)
		if err != nil {
			return o, fmt.Errorf("--cwd: %w", err)
		}
		o.Dirs = []string{dir}
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			o.Dirs = append(o.Dirs, resolved)
		}
	}
	o.Since, o.Until, err = view.ParseRange(f.since, f.until, time.Now())
	return o, err
}
