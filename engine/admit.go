package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/projector"
)

// errOrphans sends a spawn to reap first. Callers never see it.
var errOrphans = errors.New("the server has orphans")

// admit decides, on the ledgers, whether the server may start now.
func (l *launch) admit() error {
	if err := l.cooling(); err != nil {
		return err
	}
	copies := 0
	fates := map[events.RunID]Liveness{l.run: Live}
	for in := range l.eng.ledgers.Copies(l.scope, l.name) {
		fate, ok := fates[in.Run]
		if !ok {
			fate = liveness(l.eng.sys, runOf(l.eng.ledgers, in))
			fates[in.Run] = fate
		}
		switch {
		case fate == Foreign:
		case fate == Live && !leaderless(in):
			copies++
		case !l.wayCleared:
			return errOrphans
		}
	}
	if l.spec.Max > 0 && copies >= l.spec.Max {
		return fmt.Errorf("%w: %s may have %d and has %d; stop one or raise the limit", ErrCap, l.label(), l.spec.Max, copies)
	}
	return nil
}

func leaderless(in projector.Instance) bool { return in.Exited || in.State.Orphan() }

// foresee asks a check of the ledgers in memory, and believes a refusal once the log
// confirms it. It saves a client that retries in a loop from starting a keeper each time.
func (l *launch) foresee(ctx context.Context, check func() error) (refusal error) {
	l.eng.log.Peek(func() { refusal = check() })
	if refusal == nil {
		return nil
	}
	if err := l.eng.log.View(ctx, func() { refusal = check() }); err != nil {
		return logError(err)
	}
	return refusal
}

// clearWay sees the server's orphans out, since they may hold its locks and ports.
// What survives has been reported, and does not bar the new copy.
func (l *launch) clearWay(ctx context.Context) {
	l.wayCleared = true
	_, _ = l.eng.reap(ctx, context.Background(), ReapOptions{Filter: Filter{Scope: &l.scope, Server: l.name}})
}

// awaitOwner waits, within a limit, for a live owner to end an instance whose leader
// has gone.
func (e *Engine) awaitOwner(ctx context.Context, run projector.Run, in projector.Instance) {
	ctx, cancel := context.WithTimeout(ctx, in.Cleanup.Grace+platform.KillLimit)
	defer cancel()
	if in.Run == e.Run() {
		if s := e.server(in.ID); s != nil {
			select {
			case <-s.done:
			case <-ctx.Done():
			}
		}
		return
	}
	if !run.Place.SamePIDs(e.sys.place()) {
		return
	}
	members, _ := treeOf(e.sys, run, in).Members() // what it could not read, it cannot wait for
	var waits sync.WaitGroup
	for _, m := range members {
		if m.Spared == "" {
			waits.Go(func() {
				select {
				case <-e.sys.watch(ctx, m.Identity):
				case <-ctx.Done():
				}
			})
		}
	}
	waits.Wait()
}
