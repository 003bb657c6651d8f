package engine

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/mcplc/mcplc/engine/internal/redact"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/store"
)

// launch is the state of a Spawn, which the server need not carry for life.
type launch struct {
	*Server
	spec    Spec
	command platform.Command
	dir     string
	// wayCleared is set once the server's orphans have had their reap.
	wayCleared bool
}

// Spawn starts a server, once its orphans are gone and its intent is durable. The
// context bounds the start, not the server's life.
func (e *Engine) Spawn(ctx context.Context, spec Spec) (*Server, error) {
	if err := spec.validate(); err != nil {
		return nil, err
	}
	s, older, err := e.enlist(spec, nil)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-s.stopping:
			cancel(ErrStopped)
		case <-ctx.Done():
		}
	}()
	l := &launch{Server: s, spec: spec}
	if err := l.launch(ctx, older); err != nil {
		if errors.Is(err, context.Canceled) && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		close(s.started)
		s.retire(s.err)
		return nil, err
	}
	return s, nil
}

func (l *launch) launch(ctx context.Context, older []*Server) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	l.dir, _ = filepath.Abs(l.spec.Dir) // empty if the host's own was deleted
	args := append([]string{l.spec.Command}, l.spec.Args...)
	l.command = platform.Command{Args: args, Env: l.spec.environ(l.id), Dir: l.spec.Dir}
	l.redactor = redact.New(l.command.Env, args)
	var err error
	if l.fingerprint, err = l.eng.fingerprintOf(ctx, args, l.dir, l.spec.explicitEnv()); err != nil {
		return logError(err)
	}
	if l.command.Path, err = l.eng.sys.resolve(l.spec.Command, l.dir); err != nil {
		return l.neverStarts(ctx, err)
	}
	if !l.spec.NoContainerLabel {
		l.command.Args, l.cleanup.Containers = platform.LabelContainer(l.command, l.id)
	}
	if len(older) > 0 {
		if err := l.replace(ctx, older); err != nil {
			return err
		}
	}
	if err := l.attempt(ctx); !errors.Is(err, errOrphans) {
		return err
	}
	l.clearWay(ctx)
	return l.attempt(ctx)
}

// replace stops the older copies, unless the new one could not take their place.
// Each gets to start first, so of many at once all are recorded and the last stays.
func (l *launch) replace(ctx context.Context, older []*Server) error {
	if err := l.foresee(ctx, l.cooling); err != nil {
		return err
	}
	for _, old := range older {
		select {
		case <-old.started:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := stopAll(ctx, older, StopRequest{Cause: events.CauseReplaced}); err != nil {
		return fmt.Errorf("replace the old copy: %w", err)
	}
	return ctx.Err()
}

// attempt records the intent and starts the leader. The keeper is started first, so
// that the intent names it and its start overlaps with the commit.
func (l *launch) attempt(ctx context.Context) (err error) {
	if err := l.foresee(ctx, l.admit); err != nil {
		return err
	}
	select {
	case l.eng.startSlots <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	err = l.start(ctx)
	<-l.eng.startSlots
	if err != nil {
		return err
	}
	spawned := l.about(events.Event{
		Kind: events.Spawned, Time: l.born, PID: l.leader.PID, PGID: l.leader.PGID,
		Leader: new(l.leader.Process()), Containment: l.leader.Containment,
	})
	if l.leader.NoKeeper != nil {
		spawned.Reason = "no keeper: " + l.leader.NoKeeper.Error()
		l.eng.notices.warn(l.subject, "has "+spawned.Reason)
	}
	posted := l.eng.log.Post(func(emit store.Emit) {
		l.emit(emit, spawned)
		// Another process may have asked for a stop while there was nothing to signal.
		if in, _ := l.eng.ledgers.Instance(l.id); in.Cause != "" {
			l.request(StopRequest{Cause: in.Cause, Signal: events.SIGTERM})
		}
	})
	l.supervise(l.spec)
	_ = l.eng.settle(posted) // the intent is enough for a recovery
	return nil
}

func (l *launch) start(ctx context.Context) (err error) {
	opts := l.eng.opts
	family.during(l.Server, func() events.Identity {
		l.child, err = l.eng.sys.prepare(platform.Plan{Instance: l.id, NoKeeper: opts.NoKeeper, KeeperPath: opts.KeeperPath, NoCgroup: opts.NoCgroup})
		if err == nil {
			l.cleanup.Keeper, l.cleanup.Box = l.child.Holders()
		}
		return l.cleanup.Keeper
	})
	if err != nil {
		return startError(l.spec.Command, err)
	}
	if err := l.open(ctx, l.admit, l.intentEvent()); err != nil {
		l.child.Release()
		return err
	}
	family.during(l.Server, func() events.Identity {
		l.born = time.Now()
		l.leader, err = l.child.Start(ctx, platform.Order{
			Command: l.command, Claim: l.claim(),
			Filing: platform.Filing{StateDir: opts.Dir, Run: l.run, Scope: l.scope, Server: l.name},
		})
		if err != nil {
			return events.Identity{}
		}
		return l.leader.Identity
	})
	if err != nil {
		return l.startFailed(ctx, err)
	}
	return nil
}

func (l *launch) intentEvent() events.Event {
	return events.Event{
		Kind: events.SpawnRequested, Fingerprint: l.fingerprint, Cleanup: new(l.cleanup), Dir: l.redactor.Text(l.dir),
		Command: abridge(l.redactor.Args(slices.Concat([]string{l.spec.Command}, l.spec.Args))),
	}
}

// claim is what this engine knows of the server's processes.
func (s *Server) claim() platform.Claim {
	claim := platform.Claim{Instance: s.id, Cleanup: s.cleanup, Owner: *s.eng.started.Owner, Ancestors: s.eng.started.Ancestors}
	if s.leader != nil {
		claim.Leader = s.leader.Process()
	}
	return claim
}
