package launch

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/relay"
	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
)

// guarded is a server under the engine, as the relay needs it.
type guarded struct {
	*engine.Server
	launcher *Launcher

	mu        sync.Mutex
	signalDue time.Time // when a stop of ours gets to its first signal
}

func (g *guarded) End(cause events.Cause, signal events.Signal, reason string) error {
	due := time.Now()
	if signal == "" {
		due = due.Add(g.launcher.Spec.Grace)
	}
	g.mu.Lock()
	if g.signalDue.IsZero() || due.Before(g.signalDue) {
		g.signalDue = due
	}
	g.mu.Unlock()

	return g.StopWith(context.Background(), engine.StopRequest{Cause: cause, Signal: signal, Reason: reason})
}

func (g *guarded) Exit(ctx context.Context) (relay.Exit, error) {
	ended, err := g.Wait(ctx)
	if err != nil {
		return relay.Exit{Account: "could not be ended"}, err
	}
	exit := exitOf(ended.Code, ended.Signal, ended.Cause)
	if ended.Code == nil && ended.Signal == "" {
		g.launcher.Warn(g.launcher.Spec.Name + " " + exit.Account)
	}
	if ended.Cause == events.CauseNotReady {
		g.launcher.Warn(fmt.Sprintf("%s was stopped because it did not reply within %s", g.launcher.Spec.Name, g.launcher.Spec.ReadyTimeout))
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	exit.Signalled = !g.signalDue.IsZero() && !time.Now().Before(g.signalDue)
	return exit, nil
}

func exitOf(code *int, signal events.Signal, cause events.Cause) relay.Exit {
	switch {
	case signal != "":
		return relay.Exit{Status: 128 + signalNumber(signal), Account: "was ended by " + string(signal), Cause: cause}
	case code != nil:
		return relay.Exit{Status: *code, Account: fmt.Sprint("exited with status ", *code), Cause: cause}
	}
	return relay.Exit{Status: StatusOwnFault, Account: "ended with a status that nobody saw", Cause: cause}
}
