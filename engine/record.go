package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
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

// settle waits for a posted record, within a limit. One that fails is not lost: the
// log keeps trying, and whatever it records has already been done.
func (e *Engine) settle(posted <-chan error) error {
	limit := time.NewTimer(2 * e.opts.LockTimeout)
	defer limit.Stop()
	var err error
	select {
	case err = <-posted:
	case <-limit.C:
		err = fmt.Errorf("no write has finished in %s", 2*e.opts.LockTimeout)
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
	e = s.about(e)
	s.mu.Lock()
	s.told = append(slices.DeleteFunc(s.told, func(old events.Event) bool { return old.Kind == e.Kind }), e)
	s.mu.Unlock()
	emit(e)
}

func (s *Server) story() []events.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.told)
}

// record posts one of the server's events. It never waits for the log.
func (s *Server) record(e events.Event) {
	e = s.about(e)
	s.eng.notices.step(e)
	s.eng.log.Post(func(emit store.Emit) { s.emit(emit, e) })
}

// open commits the event that opens the instance, if admit allows.
func (s *Server) open(ctx context.Context, admit func() error, opening events.Event) error {
	var refusal error
	offered := false
	err := s.eng.log.Update(ctx, func(emit store.Emit) error {
		if refusal = admit(); refusal != nil {
			return refusal
		}
		offered = true
		s.emit(emit, opening)
		in, _ := s.eng.ledgers.Instance(s.id)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.intent = in.Seq
		return nil
	})
	if err == nil || refusal != nil {
		return refusal
	}
	if offered { // a commit can fail and still be written
		s.conclude(events.Event{Kind: events.SpawnFailed, Reason: "its intent was not confirmed: " + err.Error()})
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return logError(err)
}

// conclude posts the event that ends the instance, unless it is closed already.
func (s *Server) conclude(closing events.Event) <-chan error {
	closing = s.about(closing)
	s.eng.notices.step(closing)
	return s.eng.log.Post(func(emit store.Emit) {
		if _, open := s.eng.ledgers.Instance(s.id); open {
			s.emit(emit, closing)
		}
	})
}

// abridge keeps a huge command line from bloating the log and every snapshot of it.
func abridge(words []string) []string {
	const maxWords, maxWord = 128, 1024
	short := slices.Clone(words[:min(len(words), maxWords)])
	for i, word := range short {
		short[i] = clip(word, maxWord)
	}
	if len(words) > maxWords {
		short = append(short, "…")
	}
	return short
}

func clip(text string, limit int) string {
	for i := range text {
		if i >= limit {
			return text[:i] + "…"
		}
	}
	return text
}
