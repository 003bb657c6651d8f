// Package guard stands in for a whole gateway or client, the host. The engine runs it and
// ends what it leaves. This package adds what a shell or a service manager expects of the
// process that it started: its signals reach the host once, and it ends as the host did.
package guard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/wrapper"
	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
)

// retryPause is the longest that a cooldown goes on after somebody has lifted it.
const retryPause = time.Second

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
	config.Spec.Host = &engine.Host{Signals: signals.forward, Dismissed: signals.dismissed}
	eng, err := engine.Open(context.Background(), config.Options)
	if err != nil {
		return engine.Exit{}, err
	}
	var exit engine.Exit
	standby, err := eng.Standby(config.Spec, config.Restart)
	if err == nil {
		exit, err = (&guard{config, standby, signals}).run()
	}
	if closeErr := eng.Close(); closeErr != nil && err == nil {
		config.Warn(closeErr.Error())
	}
	return exit, err
}

type guard struct {
	Config
	standby *engine.Standby
	signals *signals
}

func (g *guard) run() (engine.Exit, error) {
	for why := ""; ; why = "a restart after a crash" {
		host, err := g.start(why)
		if errors.Is(err, engine.ErrStopped) {
			return engine.Exit{Signal: events.SIGTERM}, nil // as if mcplc stop had found it running
		} else if err != nil {
			if sig := g.signals.interruption(); sig != "" {
				return engine.Exit{Signal: sig}, nil
			}
			return engine.Exit{}, err
		}
		g.signals.attach(host.PID())
		if !g.Restart {
			releaseStreams()
		}
		exit, err := host.Wait(context.Background())
		<-host.Done()
		if err != nil {
			return exit, err
		}
		if exit.Code == nil && exit.Signal == "" {
			g.Warn(g.Spec.Name + " " + text.DescribeExit(nil, ""))
			return exit, nil // it may as well have finished
		}
		if !g.Restart || exit.Cause != "" || exit.Code != nil && *exit.Code == 0 {
			return exit, nil
		}
		crash := g.Spec.Name + " " + text.DescribeExit(exit.Code, exit.Signal)
		if errors.Is(host.Stop(context.Background()), engine.ErrSurvivors) { // the engine has named them
			g.Warn(crash + "; not starting it again while its leftovers run")
			return exit, nil
		}
		if g.signals.interruption() != "" {
			return exit, nil
		}
		g.Warn(crash + "; starting it again")
	}
}

// start starts the host after any cooldown, unless a signal comes first.
func (g *guard) start(why string) (*engine.Server, error) {
	for told := false; ; told = true {
		ctx := g.signals.starting()
		host, err := g.standby.Start(ctx, why)
		cooldown, cooling := errors.AsType[*engine.CooldownError](err)
		if !cooling || wrapper.Status(err) != wrapper.StatusTryLater {
			return host, err
		}
		if !told {
			lift := append([]string{"mcplc", "cooldown", "clear"}, text.ServerArgs(g.Spec.Scope, g.Spec.Name)...)
			g.Warn(fmt.Sprintf("%v; waiting, unless '%s' lifts that", err, text.Command(lift...)))
		}
		g.signals.waiting()
		select {
		case <-time.After(min(cooldown.Left, retryPause)):
		case <-g.standby.Stopped():
			return nil, engine.ErrStopped
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
