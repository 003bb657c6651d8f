// Package wrapper is what mcplc run adds to a connection: who the client is, its signals and
// its death, the fallback when mcplc itself fails, and the status to exit with.
package wrapper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/term"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/conn"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/sys"
)

// MaxCooldown is a wrapper's longest cooldown, unless another is given. It is waited out.
const MaxCooldown = 5 * time.Second

// LeaderPatience is what a server gets at each step of a stop unless a grace is given. It is
// that of the most patient client known, VS Code.
const LeaderPatience = 10 * time.Second

// Config describes one call of mcplc run.
type Config struct {
	Options engine.Options
	Spec    engine.Spec
	Conn    conn.Options
	// Watcher, if set, has the server replaced when its code changes.
	Watcher *Watcher
	// OrExec runs the server unprotected after a fault of mcplc's own.
	OrExec bool
	// Notices is where Warn and the engine's logger write.
	Notices *Notices
	Warn    func(message string)
}

// wrapper is a call under way.
type wrapper struct {
	Config
	session *conn.Session // nil until the engine is open
}

// Run stands in for the server on this process's streams, and returns the status to exit with.
func Run(ctx context.Context, config Config) (status int, err error) {
	signals, lineage := CatchSignals(), FindLineage()
	w := &wrapper{Config: config}
	w.Options.Client, w.Options.ClientPID = cmp.Or(lineage.Name(), "unknown"), lineage.PID()
	w.Options.Recovery = engine.RecoverInBackground
	if !w.Conn.Lazy {
		TuneRuntime()
	}
	relay := newRelay(sys.WrapPipe(os.Stdin), sys.WrapPipe(os.Stdout), lineage.Dying, w.Warn)
	eng, err := w.open(ctx)
	if err == nil {
		w.session, err = conn.NewSession(eng, w.Spec, w.Conn, conn.Client{
			Stdin: relay, Stdout: relay, HungUp: func() bool { return sys.HungUp(os.Stdin) },
			Explain: hasClient(), Warn: w.Warn, OnLogFailure: w.startsAnyway, Running: fitRuntime,
		})
	}
	if err == nil {
		stopWatching := w.watch(ctx)
		status, err = relay.run(w.session, signals, lineage.Departures(ctx))
		stopWatching()
	}

	mustExec := err != nil && !w.begun() && w.fallsBack(err)
	if !mustExec {
		if err != nil && !w.begun() {
			_ = Refuse(err)
		}
		_ = os.Stdout.Close() // on a frozen disk the exit may be far off
	}
	if eng != nil {
		// This also finishes the recovery of other runs' servers.
		if err := eng.Close(); err != nil {
			w.Warn(err.Error())
		}
	}
	if mustExec {
		w.Notices.Flush()
		return 0, Refuse(Exec(w.Spec))
	}
	return status, err
}

func (w *wrapper) open(ctx context.Context) (*engine.Engine, error) {
	eng, err := engine.Open(ctx, w.Options)
	if err == nil {
		return eng, nil
	}
	anyway := w.startsAnyway(err)
	if !anyway {
		return nil, err
	}
	w.Options.NoLog = true
	return engine.Open(ctx, w.Options)
}

func (w *wrapper) watch(ctx context.Context) (stop func()) {
	if w.Watcher == nil {
		return func() {}
	}
	ctx, stop = context.WithCancel(ctx)
	replace := func(e edit) { w.session.Replace(e.file+" has changed", e.whileBusy) }
	go w.Watcher.run(ctx, w.session.Busy, replace, w.Warn)
	return stop
}

func (w *wrapper) begun() bool { return w.session != nil && w.session.Begun() }

// startsAnyway reports whether a fault of mcplc's own is to be passed over in this process. It is
// better left to an exec, unless the client has been read, or a disk is holding up a thread.
func (w *wrapper) startsAnyway(err error) bool {
	return (w.begun() || !canExec || errors.Is(err, os.ErrDeadlineExceeded)) && w.fallsBack(err)
}

// fallsBack reports whether the server is to run unprotected after an error, and if so warns of it.
func (w *wrapper) fallsBack(err error) bool {
	if !w.OrExec || Status(err) != StatusOwnFault {
		return false
	}
	w.Warn(fmt.Sprintf("%v; running %s unprotected", err, w.Spec.Name))
	return true
}

// hasClient reports whether a program may be at the other end of stdin.
func hasClient() bool { return !term.IsTerminal(int(os.Stdin.Fd())) }

// Refuse tells the client, if there is one, why it gets no server, and returns the error.
func Refuse(err error) error {
	conn.Refuse(conn.Client{Stdin: os.Stdin, Stdout: os.Stdout, Explain: hasClient()}, err)
	return err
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
