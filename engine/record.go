package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/redact"
	"github.com/mcplc/mcplc/internal/stderrlog"
	"github.com/mcplc/mcplc/internal/sys"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/usage"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// subject is the instance that events are about.
type subject struct {
	run         events.RunID
	id          events.InstanceID
	scope, name string
}

func subjectOf(in projector.Instance) subject { return subject{in.Run, in.ID, in.Scope, in.Server} }

// about fills in whom an event concerns, and when it happened if that is now.
func (s subject) about(e events.Event) events.Event {
	e.Run, e.Instance, e.Scope, e.Server = s.run, s.id, s.scope, s.name
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	return e
}

func (s subject) label() string { return label(s.scope, s.name) }

// waitDurable waits for a posted record, within a limit. One that fails is not lost: the
// log keeps trying, and whatever it records has already been done.
func (e *Engine) waitDurable(posted <-chan error) error {
	return e.waitWithin(2*e.opts.LockTimeout, posted)
}

func (e *Engine) waitWithin(limit time.Duration, posted <-chan error) (err error) {
	select {
	case err = <-posted:
	case <-time.After(limit):
		err = fmt.Errorf("no write has finished in %s", limit)
	}
	if err != nil {
		e.notices.logFailed(err)
		return logError(err)
	}
	return nil
}

// flush returns nil once all that was posted is on record.
func (e *Engine) flush(ctx context.Context) error {
	return e.log.Update(ctx, func(store.Emit) error { return nil })
}

// emit records one of the server's events from within a decision, and remembers the
// latest of each kind for restate.
func (s *Server) emit(emit store.Emit, e events.Event) {
	e = s.redactor.Event(s.about(e)) // the gate knows only the host's secrets
	s.mu.Lock()
	s.latest = append(slices.DeleteFunc(s.latest, func(old events.Event) bool { return old.Kind == e.Kind }), e)
	s.mu.Unlock()
	emit(e)
}

func (s *Server) latestEvents() []events.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.latest)
}

// record posts one of the server's events. It never waits for the log.
func (s *Server) record(e events.Event) <-chan error {
	e = s.about(e)
	if e.Kind == events.Ready {
		e.Usage = s.takeUsage((*usage.Meter).Take)
	}
	if e.Signal != "" {
		s.signalled.Store(true)
	}
	handled := s.warnOfDetached(e)
	if !handled {
		s.eng.notices.step(e)
	}
	return s.eng.log.Post(func(emit store.Emit) { s.emit(emit, e) })
}

// open commits the event that opens the instance, if admit allows.
func (s *Server) open(ctx context.Context, admit func() error, opening events.Event) error {
	var decidedAt time.Time // if it has to wait in the backlog
	record := func(emit store.Emit) {
		opening.Time = cmp.Or(opening.Time, decidedAt)
		s.eng.recordRun(emit)
		if _, open := s.eng.ledgers.Instance(s.id); !open { // a commit can fail and still be written
			s.emit(emit, opening)
		}
		in, _ := s.eng.ledgers.Instance(s.id)
		s.intent.Store(in.Seq)
	}
	if s.unrecorded {
		decidedAt = time.Now()
		s.eng.log.Post(record)
		return nil
	}
	var refusal error
	offered := false
	err := s.eng.log.Update(ctx, func(emit store.Emit) error {
		refusal = admit()
		if s.standby != nil && wait.Closed(s.standby.stopped) {
			refusal = ErrStopped
		}
		if refusal != nil {
			return refusal
		}
		offered = true
		record(emit)
		return nil
	})
	if err == nil || refusal != nil {
		return refusal
	}
	anyway := false
	if ctx.Err() == nil {
		anyway = s.startsAnyway(err)
	}
	if anyway {
		decidedAt = time.Now()
		s.eng.log.Post(record)
		return nil
	}
	if offered {
		s.recordClosing(events.Event{Kind: events.SpawnFailed, Reason: "its intent was not confirmed: " + err.Error()})
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return logError(err)
}

// recordClosing posts the event that ends the instance, unless it is closed already.
// Its standby becomes dormant in the same decision, so that a stop finds one or the other.
func (s *Server) recordClosing(closing events.Event) <-chan error {
	closing = s.about(closing)
	s.eng.notices.step(closing)
	s.mu.Lock()
	s.outcome.Survivors = closing.Kind == events.ReapFailed
	s.mu.Unlock()
	var follow func(store.Emit)
	if s.standby != nil {
		follow = s.standby.follow(s)
	}
	return s.eng.log.Post(func(emit store.Emit) {
		if _, open := s.eng.ledgers.Instance(s.id); open {
			s.emit(emit, closing)
		}
		if follow != nil {
			follow(emit)
		}
	})
}

// abridge keeps a huge command line from bloating the log and every snapshot of it.
func abridge(words []string) []string {
	const maxWords, maxWord = 128, 1024
	short := slices.Clone(words[:min(len(words), maxWords)])
	for i, word := range short {
		short[i] = text.Clip(word, maxWord)
	}
	if len(words) > maxWords {
		short = append(short, "…")
	}
	return short
}

// checkLog lets an idle engine notice that the log was replaced under it.
func (e *Engine) checkLog() {
	now := time.Now().Unix()
	last := e.lastCheck.Swap(now)
	if now != last {
		e.log.Check()
	}
}

// restate records the run and its instances again after the log has lost events, so
// that a crash now would still be cleaned up.
func (e *Engine) restate(emit store.Emit) {
	if !e.recorded.Load() {
		return
	}
	again := func(event events.Event) {
		event.Restated = true
		emit(e.redactor.Event(event))
	}
	if _, ok := e.ledgers.Run(e.Run()); !ok {
		again(e.started)
	}
	e.mu.Lock()
	servers := append(e.serversWhere(everyServer), e.stuck...)
	var dormant []events.Event
	for _, b := range e.standbys {
		if b.record != nil && !wait.Closed(b.stopped) {
			dormant = append(dormant, *b.record) // a later intent undoes it
		}
	}
	e.mu.Unlock()
	for _, event := range dormant {
		again(event)
	}
	known := map[events.InstanceID]bool{}
	for _, s := range servers {
		known[s.id] = true
		for _, event := range s.latestEvents() {
			again(event)
		}
	}
	view := e.ledgers.ViewInstances()
	for _, in := range slices.Concat(view.Active, view.Orphans) {
		if in.Run == e.Run() && !known[in.ID] {
			again(subjectOf(in).about(events.Event{
				Kind: events.Reaped, Actor: events.ActorOwner,
				Reason: "it had ended, but the record of how is lost",
			}))
		}
	}
}

// gate is the log as the engine writes to it. Every event loses its secrets here, and
// none closes an instance without a word about a container that nobody could see.
type gate struct {
	journal
	ledgers  *projector.Ledgers
	redactor *redact.Redactor
	// clients are the unlabelled container clients that were seen in open instances. The
	// log runs one decision at a time, so they need no lock.
	clients map[events.InstanceID]string
}

func newGate(log journal, ledgers *projector.Ledgers, redactor *redact.Redactor) *gate {
	return &gate{log, ledgers, redactor, map[events.InstanceID]string{}}
}

func (g *gate) Update(ctx context.Context, decide func(store.Emit) error) error {
	return g.journal.Update(ctx, func(emit store.Emit) error { return decide(g.before(emit)) })
}

func (g *gate) Post(decide func(store.Emit)) <-chan error {
	return g.journal.Post(func(emit store.Emit) { decide(g.before(emit)) })
}

func (g *gate) before(emit store.Emit) store.Emit {
	return func(e events.Event) {
		if in, open := g.ledgers.Instance(e.Instance); open && in.Cleanup.Containers == nil {
			client := cmp.Or(g.clients[in.ID], sys.ContainerClient(in.Processes...), sys.ContainerClientIn(&e))
			if client != "" && e.Kind == events.Reaped {
				e.Reason = cmp.Or(e.Reason, sys.UnlabelledReason(client))
				delete(g.clients, in.ID)
			} else if client != "" {
				g.clients[in.ID] = client
			}
		}
		emit(g.redactor.Event(e))
	}
}

const (
	// A call is noted once it has waited for noteAfter, if it is among the maxNoted oldest.
	noteAfter = time.Second
	maxNoted  = 8
)

// keepStderr begins the server's files beside the log, unless it is to have none.
func (l *launch) keepStderr() {
	e := l.eng
	if e.opts.Dir == "" || l.spec.NoStderrLog || l.leader.Stderr == nil {
		return
	}
	l.files = stderrlog.In(e.opts.Dir).NewWriter(l.id, stderrlog.Note{Scope: l.scope, Server: l.name}, l.redactor, e.isOpen)
}

// loggedHealth is what the log has of the server's connection.
type loggedHealth struct {
	sync.Mutex
	handshake events.Handshake
	overdue   []events.Request
	// unready is set while a reply that was a refusal has kept Ready from the log.
	unready bool
}

// observe records what has gone wrong on the connection since it last looked, and reports
// whether the handshake stands refused. Once the end has begun, running is false: what the
// client was waiting for then stays on record as it was.
func (s *Server) observe(running bool) (refused bool) {
	s.logged.Lock()
	defer s.logged.Unlock()
	now, was := s.frames.TakeHealth(), s.logged.handshake
	if now.Handshake == "" && was != "" {
		now.Handshake = events.HandshakeDone
	}
	if now.Handshake != was && (running || was == "" && now.Handshake == events.HandshakeRefused) {
		s.logged.handshake = now.Handshake
		s.record(events.Event{Kind: events.HandshakeChanged, Handshake: now.Handshake, Reason: s.redactor.Excerpt(now.Refusal)})
	}
	if s.logged.unready && s.logged.handshake == events.HandshakeDone {
		s.logged.unready = false
		s.record(events.Event{Kind: events.Ready, Duration: time.Since(s.born)})
	}
	if running && !slices.Equal(now.Overdue, s.logged.overdue) {
		s.logged.overdue = now.Overdue
		s.record(events.Event{Kind: events.CallsOverdue, Requests: now.Overdue})
	}
	if len(now.Cancelled) > 0 {
		s.record(events.Event{Kind: events.CallsCancelled, Requests: now.Cancelled})
	}
	if now.Stray != "" {
		s.record(events.Event{Kind: events.StrayOutput, Reason: s.redactor.Excerpt(now.Stray)})
	}
	return now.Handshake == events.HandshakeRefused
}

// recordObserved records an event of the lifecycle after all that led to it. A refusal
// is a reply, but does not make the server ready.
func (s *Server) recordObserved(e events.Event) {
	refused := s.observe(e.Kind == events.StopRequested || !wait.Closed(s.stopping))
	if !refused || e.Kind != events.Ready {
		s.record(e)
		return
	}
	s.logged.Lock()
	defer s.logged.Unlock()
	s.logged.unready = true
}
