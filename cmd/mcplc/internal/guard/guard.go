// Package guard stands in for a whole gateway or client, the host. The engine runs it and
// ends what it leaves. This package adds what a shell or a service manager expects of the
// process that it started: its signals reach the host once, and it ends as the host did.
package guard

import (
	"context"
	"errors"
	"fmt"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
)

// Config describes a host.
type Config struct {
	Options engine.Options
	Spec    engine.Spec
	// Restart starts the host again after a crash. Without it no cooldown applies.
	Restart bool
	Warn    func(message string)
}

// Run runs the host until it has ended for good and its tree is gone, and returns its last
// exit. A signal that ends guard while there is no host counts as the host's.
func Run(config Config) (engine.Exit, error) {
	signals := catchSignals()
	defer signals.close()
	config.Options.Cooldown.Disabled = !config.Restart
	config.Spec.Host = &engine.Host{Signals: signals.forward, Dismissed: signals.dismissed, Leftovers: config.nameDetached}
	if config.attended() {
		config.Spec.Host.SpareDetached = signals.choseToEnd
	}
	eng, err := config.open()
	if err != nil {
		return engine.Exit{}, err
	}
	var exit engine.Exit
	standby, err := eng.Supervise(config.Spec, engine.Policy{
		Lasting: config.Restart, Restart: config.Restart, Warn: config.Warn,
		Prepare: func(context.Context, *engine.Spec) error {
			signals.starting()
			return nil
		},
		Cooling: func(*engine.CooldownError) { signals.waiting() },
	})
	if err == nil {
		exit, err = (&guard{config, standby, signals}).run()
	}
	if closeErr := eng.Close(); closeErr != nil && err == nil {
		config.Warn(closeErr.Error())
	}
	return exit, err
}

// ErrNoEngine is a failure before any host has started, which even an engine without a log has.
var ErrNoEngine = errors.New("cannot guard")

// open does without a state directory that cannot be used at all, if the host is to run unrecorded.
func (c Config) open() (*engine.Engine, error) {
	eng, err := engine.Open(context.Background(), c.Options)
	if err == nil || !c.Options.ServeUnrecorded {
		return eng, err
	}
	c.Options.NoLog = true
	eng, noLogErr := engine.Open(context.Background(), c.Options)
	if noLogErr != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoEngine, noLogErr)
	}
	c.Warn(err.Error() + "; guarding " + c.Spec.Name + " with no record")
	return eng, nil
}

type guard struct {
	Config
	standby *engine.Standby
	signals *signals
}

func (g *guard) run() (engine.Exit, error) {
	var exit engine.Exit
	for {
		host, err := g.standby.Next(g.signals.untilEnded(), nil)
		var sig events.Signal
		if err != nil {
			sig = g.signals.interruption()
		}
		switch {
		case errors.Is(err, engine.ErrOver):
			return exit, nil
		case errors.Is(err, engine.ErrStopped):
			return engine.Exit{Signal: events.SIGTERM}, nil // as if mcplc stop had found it running
		case sig != "":
			return engine.Exit{Signal: sig}, nil
		case err != nil:
			return engine.Exit{}, err
		}
		g.signals.attach(host.PID())
		if !g.Restart {
			releaseStreams()
		}
		exit, err = host.Wait(context.Background())
		<-host.Done()
		if err != nil {
			return exit, err
		}
		if exit.Code == nil && exit.Signal == "" {
			g.Warn(g.Spec.Name + " " + text.DescribeExit(nil, ""))
		}
		if exit.Cause == events.CauseMemory && !g.Restart { // else the restart says so
			g.Warn(g.Spec.Name + " was stopped because " + exit.Reason)
		}
		if g.signals.interruption() != "" {
			return exit, nil
		}
	}
}
