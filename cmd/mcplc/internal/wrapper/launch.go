package wrapper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/session"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/text"
)

// Patience is the longest cooldown that is waited out rather than reported.
const Patience = 5 * time.Second

// LeaderPatience is what a server gets at each step of a stop unless a grace is given. It is
// that of the most patient client known, VS Code.
const LeaderPatience = 10 * time.Second

// maxWaits bounds the wait while other copies' failures keep renewing a cooldown.
const maxWaits = 12

// The exit statuses of a wrapper whose server did not start.
const (
	StatusTryLater   = 75
	StatusOwnFault   = 125
	StatusCannotExec = 126
	StatusNotFound   = 127
)

// Launcher starts copies of one server, one at a time.
type Launcher struct {
	Options engine.Options
	Spec    engine.Spec
	// OrExec runs the server unprotected after a fault of mcplc's own. Where it can,
	// the first start leaves that to the caller, who can still [Launcher.Exec].
	OrExec bool
	// Lasting is set if there may be more copies than one, and Restart if one that dies is replaced.
	Lasting, Restart bool
	Warn             func(message string)

	// recorded is the engine, and unrecorded the one that OrExec falls back to.
	recorded, unrecorded host
	started              bool
}

// host is an engine, once it is open, with the standby of a lasting server.
type host struct {
	*engine.Engine
	standby *engine.Standby
}

func (l *Launcher) open(ctx context.Context, h *host, opts engine.Options) (err error) {
	if h.Engine == nil {
		h.Engine, err = engine.Open(ctx, opts)
		if err == nil && l.Lasting {
			h.standby, err = h.Standby(l.Spec, l.Restart)
		}
	}
	return err
}

// Lazily prepares a session to start the server only when it is needed. Whatever stands in the
// way of that is left for an immediate start to report.
func (l *Launcher) Lazily(c *session.Config) {
	dir, err := statedir.Resolve(l.Options.Dir)
	if err != nil {
		return
	}
	spec := l.Spec
	known, err := catalogue.Open(dir, catalogue.Server{Name: spec.Name, Scope: spec.Scope, Command: spec.Command, Args: spec.Args, Env: os.Environ()})
	if err != nil {
		return
	}
	var eager bool
	c.Why, eager = known.MustStart()
	if !eager {
		c.Catalogue = known
	}
	// Open also checks that nobody else can write the directory that the answers come from.
	if c.Why == "" && l.open(context.Background(), &l.recorded, l.Options) == nil {
		l.recorded.standby.Sleep()
		c.Dormant, l.started = true, true
	}
}

// Stopped returns a channel that is closed once the server is stopped for good, or nil.
func (l *Launcher) Stopped() <-chan struct{} {
	if l.recorded.standby == nil {
		return nil
	}
	return l.recorded.standby.Stopped()
}

// Woken returns a channel that receives when the dormant server is to be restarted, or nil.
func (l *Launcher) Woken() <-chan struct{} {
	if l.recorded.standby == nil {
		return nil
	}
	return l.recorded.standby.Woken()
}

// Start starts a copy of the server.
func (l *Launcher) Start(ctx context.Context, why string) (session.Server, error) {
	TuneRuntime()
	server, err := l.spawn(ctx, &l.recorded, l.Options, why)
	// An exec would wait for the thread that a disk is holding up.
	if err != nil && (l.started || !canExec || errors.Is(err, os.ErrDeadlineExceeded)) && ctx.Err() == nil && l.fallsBack(err) {
		opts := l.Options
		opts.NoLog = true
		server, err = l.spawn(ctx, &l.unrecorded, opts, why)
	}
	if err != nil {
		return nil, err
	}
	l.started = true
	shrinkIfLarge()
	return warning{server, l}, nil
}

// warning is a server whose exit is told to the person where its status would not explain it.
type warning struct {
	*engine.Server
	launcher *Launcher
}

func (w warning) Wait(ctx context.Context) (engine.Exit, error) {
	exit, err := w.Server.Wait(ctx)
	spec := w.launcher.Spec
	if err == nil && exit.Code == nil && exit.Signal == "" {
		w.launcher.Warn(spec.Name + " " + text.DescribeExit(nil, ""))
	}
	if exit.Cause == events.CauseIdle {
		shrinkSoon()
	}
	if exit.Cause == events.CauseNotReady {
		w.launcher.Warn(fmt.Sprintf("%s was stopped because it did not reply within %s", spec.Name, spec.ReadyTimeout))
	} else if (exit.Cause == events.CauseMemory || exit.Cause == events.CauseHung) && !w.launcher.Restart { // else the restart says so
		w.launcher.Warn(spec.Name + " was stopped because " + exit.Reason)
	}
	return exit, err
}

// Began reports whether the session got as far as reading its client.
func (l *Launcher) Began() bool { return l.started }

// MustExec reports whether the error of a relay calls for [Launcher.Exec], and if so warns of it.
func (l *Launcher) MustExec(err error) bool { return !l.started && err != nil && l.fallsBack(err) }

func (l *Launcher) fallsBack(err error) bool {
	if !l.OrExec || errors.Is(err, engine.ErrStopped) || Status(err) != StatusOwnFault {
		return false
	}
	l.Warn(fmt.Sprintf("%v; running %s unprotected", err, l.Spec.Name))
	return true
}

func (l *Launcher) spawn(ctx context.Context, h *host, opts engine.Options, why string) (server *engine.Server, err error) {
	if err := l.open(ctx, h, opts); err != nil {
		return nil, err
	}
	for waits := 0; ; waits++ {
		if h.standby != nil {
			server, err = h.standby.Start(ctx, why)
		} else {
			server, err = h.Spawn(ctx, l.Spec)
		}
		cooldown, cooling := errors.AsType[*engine.CooldownError](err)
		if !cooling || errors.Is(err, engine.ErrStart) || errors.Is(err, engine.ErrBadDir) {
			return server, err
		}
		if cooldown.Left > Patience || waits == maxWaits {
			return nil, fmt.Errorf("%w; lift that with: %s", err, l.liftCommand())
		}
		l.Warn(err.Error() + "; waiting")
		select {
		case <-time.After(cooldown.Left):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// liftCommand is meant for the person's shell, which has neither this process's
// directory nor the variables that the client gave it.
func (l *Launcher) liftCommand() string {
	words := []string{"mcplc", "cooldown", "clear"}
	if cmp.Or(l.Options.Dir, os.Getenv("MCPLC_DIR")) != "" {
		if dir, err := statedir.Resolve(l.Options.Dir); err == nil {
			words = append(words, "--dir", dir)
		}
	}
	return text.Command(append(words, text.ServerArgs(l.Spec.Scope, l.Spec.Name)...)...)
}

// Close finishes the recovery of other runs' servers, and ends the run.
func (l *Launcher) Close() {
	for _, eng := range []*engine.Engine{l.recorded.Engine, l.unrecorded.Engine} {
		if eng == nil {
			continue
		}
		if err := eng.Close(); err != nil {
			l.Warn(err.Error())
		}
	}
}

// ExitStatus returns what a shell would report of an exit.
func ExitStatus(code *int, signal events.Signal) int {
	switch {
	case signal != "":
		return 128 + signalNumber(signal)
	case code != nil:
		return *code
	}
	return StatusOwnFault
}

// Status returns the exit status that goes with an error of this package.
func Status(err error) int {
	switch {
	case errors.Is(err, engine.ErrStart) && (errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist)):
		return StatusNotFound
	case errors.Is(err, engine.ErrStart):
		return StatusCannotExec
	case errors.Is(err, engine.ErrCooldown), errors.Is(err, engine.ErrCap):
		return StatusTryLater
	}
	return StatusOwnFault
}

// expandHome expands a leading ~/ in a command. Some clients do that for an
// entry's command but not for its arguments, where a wrapped command stands.
func expandHome(command string) string {
	if command == "~" || !statedir.FromHome(command) {
		return command
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return command
	}
	return filepath.Join(home, command[2:])
}
