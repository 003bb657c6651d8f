package main

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/clients"
	"github.com/mcplc/mcplc/cmd/mcplc/internal/wrapper"
	"github.com/mcplc/mcplc/engine/conn"
)

// runFlags are the flags of run that wrap passes on. Zero leaves a limit to the engine.
type runFlags struct {
	scope            string
	grace            time.Duration
	noKeeper         bool
	noCgroup         bool
	spare            []string
	noDefaultSpare   bool
	noContainerLabel bool
	noStderrLog      bool
	noCallLog        bool
	max              int
	maxCooldown      time.Duration
	readyTimeout     time.Duration
	hangTimeout      time.Duration
	maxMemory        memorySize
	restart          bool
	idle             time.Duration
	lazy             bool
	auto             bool
	watch            []string
	without          []string

	own *pflag.FlagSet // these flags apart from the command's others
}

// addTo declares the flags in set.
func (f *runFlags) addTo(set *pflag.FlagSet) {
	f.own = pflag.NewFlagSet("run", pflag.ContinueOnError)
	f.own.SortFlags = false
	f.own.StringVar(&f.scope, "scope", "", "`name` of the profile, tenant or chat that the server belongs to")
	f.own.DurationVar(&f.grace, "grace", 2*time.Second, "how long each step of a stop waits; unless given, the server's own process gets 10s")
	f.own.BoolVar(&f.noKeeper, "no-keeper", false, "start no keeper process above the server")
	f.own.BoolVar(&f.noCgroup, "no-cgroup", false, "do not give the server a cgroup of its own")
	f.own.StringArrayVar(&f.spare, "spare", nil, "leave programs that match this `glob` running (repeatable)")
	f.own.BoolVar(&f.noDefaultSpare, "no-default-spare", false, "also end the browsers, tmux servers, agents and shared back ends that the server started")
	f.own.BoolVar(&f.noContainerLabel, "no-container-label", false, "do not label the container of a docker or podman command")
	f.own.BoolVar(&f.noStderrLog, "no-stderr-log", false, "do not keep the server's stderr for 'mcplc logs'")
	f.own.BoolVar(&f.noCallLog, "no-call-log", false, "do not keep a line for each call for 'mcplc calls'")
	f.own.IntVar(&f.max, "max", 0, "refuse to start when `N` copies of the server run (default no limit)")
	f.own.DurationVar(&f.maxCooldown, "max-cooldown", wrapper.MaxCooldown, "longest cooldown after repeated failures")
	f.own.DurationVar(&f.readyTimeout, "ready-timeout", 0, "stop a server that has not replied within this time (default no limit)")
	f.own.DurationVar(&f.hangTimeout, "hang-timeout", 0, "stop a server that is silent this long during a request and answers no probe (default no limit)")
	f.own.Var(&f.maxMemory, "max-memory", "stop a server whose processes use more than this `size`, such as 2GiB (default no limit)")
	f.own.BoolVar(&f.restart, "restart", false, "restart the server when it dies, and keep the client connected")
	f.own.DurationVar(&f.idle, "idle", 0, "stop the server when unused for this long; the next request wakes it")
	f.own.BoolVar(&f.lazy, "lazy", false, "start the server only when a request needs it")
	f.own.BoolVar(&f.auto, "auto", false, "start the server when it is needed, and mend what can be mended; implies --lazy")
	f.own.StringSliceVar(&f.without, "without", nil, "turn this `rule` of --auto off, such as noise or favourite (repeatable)")
	f.own.StringArrayVar(&f.watch, "watch", nil, "replace the server when the code at this `path` changes (repeatable)")
	set.AddFlagSet(f.own)
}

// validate returns a wrong call for a value that parses but means nothing.
func (f *runFlags) validate() error {
	if f.grace <= 0 {
		return wrongCall(fmt.Errorf("--grace is %s; give a time above zero, such as 2s", f.grace))
	}
	for _, limit := range []struct {
		flag  string
		value time.Duration
	}{{"max-cooldown", f.maxCooldown}, {"ready-timeout", f.readyTimeout}, {"idle", f.idle}} {
		if limit.value < 0 {
			return wrongCall(fmt.Errorf("--%s is %s; give a time above zero, such as 30s", limit.flag, limit.value))
		}
	}
	if err := checkLimit("hang-timeout", f.hangTimeout, 100*time.Millisecond); err != nil {
		return err
	}
	if f.max < 0 {
		return wrongCall(fmt.Errorf("--max is %d; give 1 or more, or 0 for no limit", f.max))
	}
	if _, err := conn.ParseRules(f.without...); err != nil {
		return wrongCall(fmt.Errorf("--without: %w", err))
	}
	if slices.Contains(f.watch, "") {
		return wrongCall(errors.New("--watch is empty; give a file or a folder, such as src"))
	}
	for _, glob := range f.spare {
		if _, err := path.Match(glob, ""); err != nil || glob == "" {
			return wrongCall(fmt.Errorf("--spare %q is not a glob; give a program's name or a pattern such as 'gradle*'", glob))
		}
	}
	return nil
}

// connOptions needs flags that are valid.
func (f *runFlags) connOptions() conn.Options {
	opts := conn.Options{Lazy: f.lazy, Restart: f.restart}
	if f.auto {
		off, _ := conn.ParseRules(f.without...)
		opts.Auto, opts.Lazy = conn.AllRules&^off, f.lazy || !f.own.Changed("lazy")
	}
	if len(f.watch) > 0 { // a broken build keeps the session
		opts.Auto |= conn.RuleRetry
	}
	return opts
}

// wrapping returns the flags that were given, as wrap passes them on.
func (f *runFlags) wrapping() (w clients.Wrapping) {
	for _, word := range f.args() {
		switch name, _, _ := strings.Cut(word, "="); name {
		case "--auto":
			w.Auto = &f.auto
		case "--lazy":
			w.Lazy = &f.lazy
		case "--without":
			w.Without = append(w.Without, word)
		default:
			w.Flags = append(w.Flags, word)
		}
	}
	if f.own.Changed("without") && w.Without == nil { // --without= turns them all on again
		w.Without = []string{}
	}
	return w
}

// args renders the flags that were given, one word each and in a fixed order, so
// that the same flags always make the same entry.
func (f *runFlags) args() []string {
	var args []string
	f.own.VisitAll(func(flag *pflag.Flag) {
		switch list, repeatable := flag.Value.(pflag.SliceValue); {
		case !flag.Changed:
		case repeatable:
			for _, value := range list.GetSlice() {
				args = append(args, "--"+flag.Name+"="+value)
			}
		case flag.Value.String() == flag.NoOptDefVal && flag.NoOptDefVal != "":
			args = append(args, "--"+flag.Name)
		default:
			args = append(args, "--"+flag.Name+"="+flag.Value.String())
		}
	})
	return args
}
