package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/redact"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/projector"
)

// launch is the state of a Spawn, which the server need not carry for life.
type launch struct {
	*Server
	spec     Spec
	command  platform.Command
	dir, why string
	// demand says whether the start is still wanted.
	demand Demand
	// reaped is set once the server's orphans have had their reap.
	reaped bool
}

// Spawn starts a server, once its orphans are gone and its intent is durable. The
// context bounds the start, not the server's life.
func (e *Engine) Spawn(ctx context.Context, spec Spec) (*Server, error) {
	if err := spec.validate(); err != nil {
		return nil, err
	}
	return e.spawn(ctx, spec, nil, "", always)
}

func (e *Engine) spawn(ctx context.Context, spec Spec, standby *Standby, why string, demand Demand) (*Server, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s, older, err := e.register(spec, standby, nil, cancel)
	if err != nil {
		return nil, err
	}
	l := &launch{Server: s, spec: spec, why: why, demand: demand}
	err = l.launch(ctx, older)
	if standby != nil && (err == nil || s.intent.Load() != 0) {
		e.mu.Lock()
		standby.latest = s
		e.mu.Unlock()
	}
	if err != nil {
		if errors.Is(err, context.Canceled) && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if errors.Is(err, ErrCap) {
			s.recordRefusal(events.LimitCopies, err)
		}
		s.abandon()
		return nil, err
	}
	s.Touch() // the caller could not use it while the log was awaited
	s.handedOut.Store(true)
	if standby != nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		standby.current = s
	}
	return s, nil
}

// register makes a server known before it starts, so that a shutdown finds it, and starts
// its loop. It also returns the copies of it that were there first. A Track that Close is
// waiting for may still register.
func (e *Engine) register(spec Spec, standby *Standby, by *tracking, cancelStart context.CancelCauseFunc) (s *Server, older []*Server, err error) {
	s = &Server{
		subject: subject{e.Run(), events.InstanceID(e.sys.newID()), spec.Scope, spec.Name},
		eng:     e, standby: standby, frames: frames.NewConn(), cancelStart: cancelStart, registered: time.Now(),
		cleanup: events.Cleanup{
			Grace: cmp.Or(spec.Grace, e.opts.Grace), Spare: slices.Clone(spec.Spare), NoDefaultSpare: spec.NoDefaultSpare,
			Host: spec.Host != nil, PIDOnly: spec.Host != nil,
		},
		host:    newHosting(spec.Host),
		started: make(chan struct{}), stopping: make(chan struct{}), judged: make(chan struct{}), done: make(chan struct{}),
		queued: make(chan struct{}, 1), released: make(chan struct{}),
	}
	if spec.Patience > s.cleanup.Grace {
		s.cleanup.Patience = spec.Patience
	}
	s.stdin, s.stdout = &stdin{server: s}, newStdout(s)
	e.pruneScopes()
	e.pruneFailures()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed && !e.tracking[by] {
		return nil, nil, ErrClosed
	}
	if e.draining[spec.Scope] > 0 && by == nil {
		return nil, nil, ErrStopped
	}
	if standby != nil {
		s.id, s.before = cmp.Or(standby.next, s.id), standby.last
		s.direct = standby.direct
	}
	if spec.Replace {
		older = e.serversWhere(func(other *Server) bool { return other.scope == s.scope && other.name == s.name })
	}
	e.servers[s.id], e.scopes[s.scope] = s, true
	go s.supervise(lifecycle.Limits{
		Ready: spec.ReadyTimeout, Idle: spec.IdleTimeout, Lifetime: spec.MaxLifetime, Hang: spec.HangTimeout,
		Memory: uint64(spec.MaxMemory), Stable: e.opts.Cooldown.Stable,
	})
	return s, older, nil
}

// begin hands a leader that has just started, or been adopted, to the loop.
func (s *Server) begin(sink io.Writer) {
	s.tree = platform.NewTree(s.eng.sys.table(), s.claim(), s.leader.Emptied)
	s.stdin.pipe, s.stdout.pipe = s.leader.Stdin, s.leader.Stdout
	s.frames.RecordCalls(s.usage.addCall)
	s.frames.Attach(s.leader.Stdin, s.leader.Stdout)
	if s.leader.Stderr == nil {
		s.stderr = drainStderr(strings.NewReader(""), nil, nil)
	} else {
		s.stderr = drainStderr(s.leader.Stderr, sink, s.files)
	}
	s.occupy()
	s.beginHost()
	s.Touch()
	s.send(lifecycle.Started{At: s.born})
	close(s.started)
}

// abandon ends the loop of a server that did not start.
func (s *Server) abandon() {
	s.send(lifecycle.StartFailed{})
	close(s.started)
	<-s.done
}

func (l *launch) launch(ctx context.Context, older []*Server) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	l.dir, _ = filepath.Abs(l.spec.Dir) // empty if the host's own was deleted
	args := append([]string{l.spec.Command}, l.spec.Args...)
	l.command = platform.Command{Args: args, Env: l.spec.environ(l.id), Dir: l.spec.Dir, Attached: l.cleanup.Host}
	explicit := l.spec.explicitEnv()
	if l.direct != nil {
		l.leaveOutNpx()
		explicit = append(explicit, l.direct.Package.Version) // a new release is a mended entry
	}
	l.redactor = redact.New(l.command.Env, args)
	var err error
	l.fingerprint, err = l.eng.fingerprintOf(ctx, args, l.dir, explicit)
	if err != nil && ctx.Err() != nil {
		return logError(err)
	}
	if err != nil {
		anyway := l.startsAnyway(err)
		if !anyway {
			return logError(err)
		}
	}
	l.command.Path, err = l.eng.sys.resolve(l.command.Args[0], l.dir)
	if err != nil {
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
	if err := l.attemptInTurn(ctx); !errors.Is(err, errOrphans) {
		return err
	}
	// What survives has been reported, and does not bar the new copy.
	l.reaped = true
	_, _ = l.eng.reap(ctx, context.Background(), ReapOptions{Filter: Filter{Scope: &l.scope, Server: l.name}}, true)
	return l.attempt(ctx)
}

// replace stops the older copies, unless the new one could not take their place.
// Each gets to start first, so of many at once all are recorded and the last stays.
func (l *launch) replace(ctx context.Context, older []*Server) error {
	if err := l.precheck(ctx, l.cooling); err != nil {
		return err
	}
	for _, old := range older {
		select {
		case <-old.started:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := stopAll(ctx, nil, older, lifecycle.Stop{Cause: events.CauseReplaced}); err != nil {
		return fmt.Errorf("replace the old copy: %w", err)
	}
	return ctx.Err()
}

// attempt records the intent and starts the leader. The keeper is started first, so
// that the intent names it and its start overlaps with the commit.
func (l *launch) attempt(ctx context.Context) (err error) {
	if err := l.precheck(ctx, l.admit); err != nil {
		return err
	}
	if err := l.makeRoom(ctx); err != nil {
		return err
	}
	if err := l.takeStartSlot(ctx); err != nil {
		return err
	}
	err = l.start(ctx)
	<-l.eng.startSlots
	if err != nil {
		return err
	}
	spawned := events.Event{
		Kind: events.Spawned, Time: l.born, PID: l.leader.PID, PGID: l.leader.PGID,
		Leader: ptr.To(l.leader.Process()), Containment: l.leader.Containment,
	}
	if l.leader.NoKeeper != nil {
		spawned.Reason = "no keeper: " + l.leader.NoKeeper.Error()
		l.eng.notices.warn(l.subject, "has "+spawned.Reason)
	}
	posted := l.record(spawned)
	l.keepStderr()
	l.usage.keepLines(l.eng, l.subject, l.spec.NoCallLog, l.redactor, false)
	l.begin(l.spec.Stderr)
	if !l.unrecorded {
		_ = l.eng.waitDurable(posted) // the intent is enough for a recovery
	}
	return nil
}

// takeStartSlot asks for the demand again if it has had to wait.
func (l *launch) takeStartSlot(ctx context.Context) error {
	select {
	case l.eng.startSlots <- struct{}{}:
		return nil
	default:
	}
	select {
	case l.eng.startSlots <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if wanted, _, _ := l.demand(); !wanted {
		<-l.eng.startSlots
		return errUnwanted
	}
	return nil
}

func (l *launch) start(ctx context.Context) (err error) {
	opts := l.eng.opts
	family.during(l.Server, func() events.Identity {
		l.child, err = l.eng.sys.prepare(platform.Plan{Instance: l.id, NoKeeper: opts.NoKeeper, KeeperPath: opts.KeeperPath, NoCgroup: opts.NoCgroup, Attached: l.cleanup.Host})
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
		Kind: events.SpawnRequested, Fingerprint: l.fingerprint, Reason: l.why, Cleanup: ptr.To(l.cleanup), Dir: l.dir,
		Restartable: l.spec.Restartable, Command: abridge(l.redactor.Args(slices.Concat([]string{l.spec.Command}, l.spec.Args))),
		Package: l.packageStarted(),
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

// errOrphans sends a spawn to reap first. Callers never see it.
var errOrphans = errors.New("the server has orphans")

// admit decides, on the ledgers, whether the server may start now.
func (l *launch) admit() error {
	cooling := l.cooling()
	c := lifecycle.Candidate{Cooling: cooling != nil, Max: l.spec.Max, Reaped: l.reaped}
	owners := map[events.RunID]Liveness{l.run: Live}
	l.noteEarlier()
	for in := range l.eng.ledgers.Copies(l.scope, l.name) {
		if owners[in.Run] == "" {
			owners[in.Run] = liveness(l.eng.sys, runOf(l.eng.ledgers, in))
		}
		if owners[in.Run] == Live && !leaderless(in) {
			c.Copies++
		} else if owners[in.Run] != Foreign {
			c.Orphans = true
		}
	}
	switch lifecycle.Admit(c) {
	case lifecycle.Cooling:
		return cooling
	case lifecycle.ReapFirst:
		return errOrphans
	case lifecycle.AtCap:
		return fmt.Errorf("%w: %s may have %d and has %d; stop one or raise the limit", ErrCap, l.label(), c.Max, c.Copies)
	}
	return nil
}

func leaderless(in projector.Instance) bool { return in.Exited || in.State.Orphan() }

// precheck asks a check of the ledgers in memory, and believes a refusal once the log
// confirms it. It saves a client that retries in a loop from starting a keeper each time.
func (l *launch) precheck(ctx context.Context, check func() error) (refusal error) {
	l.eng.log.Peek(func() { refusal = check() })
	if refusal == nil {
		return nil
	}
	if err := l.eng.log.View(ctx, func() { refusal = check() }); err != nil {
		return logError(err)
	}
	return refusal
}

// neverStarts records a command that is known not to start, without trying it.
func (l *launch) neverStarts(ctx context.Context, cause error) error {
	if err := l.open(ctx, l.cooling, l.intentEvent()); errors.Is(err, ErrCooldown) {
		return &hiddenError{cause, err}
	} else if err != nil {
		return cause
	}
	l.recordFailure(cause)
	return cause
}

// hiddenError reads as one error and also matches another.
type hiddenError struct{ shown, hidden error }

func (e *hiddenError) Error() string   { return e.shown.Error() }
func (e *hiddenError) Unwrap() []error { return []error{e.shown, e.hidden} }

func (l *launch) startFailed(ctx context.Context, cause error) error {
	if errors.Is(cause, platform.ErrMaybeStarted) {
		l.tree = platform.NewTree(l.eng.sys.table(), l.claim(), nil)
		closing := l.endTree(context.Background())
		if closing.Kind == events.ReapFailed {
			l.releaseAfter(closing, l.recordClosing(closing))
			return errors.Join(startError(l.spec.Command, cause), l.err)
		}
	}
	defer l.release()
	if ctx.Err() != nil {
		_ = l.eng.waitDurable(l.recordClosing(events.Event{Kind: events.SpawnFailed, Reason: "called off: " + context.Cause(ctx).Error()}))
		return ctx.Err()
	}
	err := startError(l.spec.Command, cause)
	l.recordFailure(err)
	return err
}

func (l *launch) recordFailure(cause error) {
	reason := l.redactor.Text(cause.Error())
	l.recordClosing(events.Event{Kind: events.SpawnFailed, Reason: reason})
	l.postFailure(reason)
}

// A client that reconnects starts a new copy while the old one is still ending. If they turn
// out to be in each other's way, the new one waits. Otherwise no start waits for another.

// stopLag is how long a start that is over the cap looks for the stop of an earlier copy,
// whose wrapper may have heard of it only a moment ago.
const stopLag = 200 * time.Millisecond

// wraps reports whether the engine stands between one client and its server.
func (e *Engine) wraps() bool { return e.opts.Client != "" }

func askedToEnd(cause events.Cause) bool { return cause != "" && !cause.Failure() }

// noteEarlier remembers, within a decision, the copies that the server starts beside.
func (s *Server) noteEarlier() {
	if !s.eng.wraps() {
		return
	}
	earlier := map[events.InstanceID]bool{}
	for in := range s.eng.ledgers.Copies(s.scope, s.name) {
		earlier[in.ID] = askedToEnd(in.Cause)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.earlier = earlier
}

// noteEnding takes an event from the log, under the engine's mutex. The ledgers would not do:
// the copy may have left them by the time it matters.
func (e *Engine) noteEnding(event events.Event) {
	if !e.wraps() || event.Kind != events.StopRequested || !askedToEnd(event.Cause) {
		return
	}
	for _, s := range e.servers {
		s.mu.Lock()
		if _, ok := s.earlier[event.Instance]; ok {
			s.earlier[event.Instance] = true
		}
		s.mu.Unlock()
	}
}

// endingCopies returns the earlier copies that were asked to end.
func (s *Server) endingCopies() (ids []events.InstanceID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, asked := range s.earlier {
		if asked {
			ids = append(ids, id)
		}
	}
	return ids
}

func (s *Server) overlapped() bool { return len(s.endingCopies()) > 0 }

// waitForOldCopies delays the next spawn until the earlier copies that are ending have ended.
func (s *Server) waitForOldCopies() {
	ending := s.endingCopies()
	s.eng.mu.Lock()
	defer s.eng.mu.Unlock()
	s.eng.awaited = ending
}

// attemptInTurn is attempt, after any copies that the last one gave way to, or that are
// ending and fill the cap.
func (l *launch) attemptInTurn(ctx context.Context) error {
	l.eng.mu.Lock()
	awaited := l.eng.awaited
	l.eng.awaited = nil
	l.eng.mu.Unlock()
	l.awaitCopies(ctx, awaited)
	err := l.attempt(ctx)
	if !errors.Is(err, ErrCap) || !l.eng.wraps() {
		return err
	}
	if !l.overlapped() {
		ended := wait.Within(stopLag, ctx.Done())
		if !ended {
			_ = l.eng.log.View(ctx, func() {}) // the attempt reports a log that cannot be read
		}
	}
	l.awaitCopies(ctx, l.endingCopies())
	return l.attempt(ctx)
}

// awaitCopies waits until their owners have ended them or died, or have had the time for it.
func (l *launch) awaitCopies(ctx context.Context, ids []events.InstanceID) {
	for began := time.Now(); len(ids) > 0; {
		busy := false
		_ = l.eng.log.View(ctx, func() { // the attempt reports a log that cannot be read
			for in := range l.eng.ledgers.Copies(l.scope, l.name) {
				limit := 2*max(in.Cleanup.Grace, in.Cleanup.Patience) + platform.KillLimit
				busy = busy || slices.Contains(ids, in.ID) && !leaderless(in) && time.Since(began) < limit &&
					liveness(l.eng.sys, runOf(l.eng.ledgers, in)) == Live
			}
		})
		if !busy {
			return // what is left has no leader or no owner, and every start reaps that
		}
		ended := wait.Within(pollPause, ctx.Done())
		if ended {
			return
		}
	}
}
