package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/plain"
	"github.com/mcplc/mcplc/internal/redact"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/platform"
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
	if e.Signal != "" {
		s.signalled.Store(true)
	}
	if !s.tellOfJobs(e) {
		s.eng.notices.step(e)
	}
	return s.eng.log.Post(func(emit store.Emit) { s.emit(emit, e) })
}

// open commits the event that opens the instance, if admit allows.
func (s *Server) open(ctx context.Context, admit func() error, opening events.Event) error {
	var refusal error
	offered := false
	err := s.eng.log.Update(ctx, func(emit store.Emit) error {
		if refusal = admit(); s.standby != nil && wait.Closed(s.standby.stopped) {
			refusal = ErrStopped
		}
		if refusal != nil {
			return refusal
		}
		offered = true
		s.eng.recordRun(emit)
		s.emit(emit, opening)
		in, _ := s.eng.ledgers.Instance(s.id)
		s.intent.Store(in.Seq)
		return nil
	})
	if err == nil || refusal != nil {
		return refusal
	}
	if offered { // a commit can fail and still be written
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
	var sleep func(store.Emit, events.Cause)
	if s.standby != nil && (s.host == nil || !s.host.finished.Load()) {
		sleep = s.standby.sleep(s.id)
	}
	return s.eng.log.Post(func(emit store.Emit) {
		in, open := s.eng.ledgers.Instance(s.id)
		if open {
			s.emit(emit, closing)
		}
		if sleep == nil {
			return
		}
		if cause := s.standby.dormancy(closing.Kind, in.Cause); cause != "" {
			sleep(emit, cause)
		}
	})
}

// abridge keeps a huge command line from bloating the log and every snapshot of it.
func abridge(words []string) []string {
	const maxWords, maxWord = 128, 1024
	short := slices.Clone(words[:min(len(words), maxWords)])
	for i, word := range short {
		short[i] = plain.Clip(word, maxWord)
	}
	if len(words) > maxWords {
		short = append(short, "…")
	}
	return short
}

// checkLog lets an idle engine notice that the log was replaced under it.
func (e *Engine) checkLog() {
	now, last := time.Now().Unix(), e.lastCheck.Load()
	if now != last && e.lastCheck.CompareAndSwap(last, now) {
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

// A keeper that has ended its dead owner's tree comes here to record that. It is not
// the host, though it runs the host's executable, and must never reach main.
func init() {
	if account, ok := platform.KeeperAccount(); ok {
		if recordAccount(account) != nil {
			syscall.Exit(1) // the next run closes the record
		}
		syscall.Exit(0)
	}
}

func recordAccount(account platform.Account) error {
	if _, err := os.Stat(account.Filing.StateDir); err != nil {
		return err // somebody wanted it gone
	}
	sys, err := newLocal(account.Filing.StateDir)
	if err != nil {
		return err
	}
	history, _ := sys.history(0) // a bad setting would have kept the owner from opening
	ledgers := &projector.Ledgers{}
	log, err := store.Open(account.Filing.StateDir, ledgers, store.Options{History: history})
	if err != nil {
		return err
	}
	defer log.Close()
	return appendAccount(sys, newGate(log, ledgers, redact.New(os.Environ(), nil)), ledgers, account)
}

func appendAccount(sys system, log journal, ledgers *projector.Ledgers, account platform.Account) error {
	steps, closing, err := decodeSteps(account.Events)
	if err != nil {
		return err
	}
	signalled := slices.ContainsFunc(steps, func(e events.Event) bool { return e.Signal != "" })
	closing = removeRemains(sys, account.Instance, account.Cleanup, signalled, closing, func(e events.Event) { steps = append(steps, e) })
	steps = append(steps, closing)

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	err = log.Update(ctx, func(emit store.Emit) error {
		if run, _ := ledgers.Run(account.Filing.Run); run.State == projector.RunOpen && !account.Died.IsZero() {
			emit(events.Event{Kind: events.RunCrashed, Time: account.Died, Run: run.ID, PID: run.PID, LastSeen: account.Died, Actor: events.ActorKeeper})
		}
		for _, e := range steps {
			e = subject{account.Filing.Run, account.Instance, account.Filing.Scope, account.Filing.Server}.about(e)
			if e.Actor = events.ActorKeeper; isNew(ledgers, e) {
				emit(e)
			}
		}
		return nil
	})
	if err == nil && !account.Died.IsZero() {
		sys.removeLock(runLock(account.Filing.Run))
	}
	return err
}

// decodeSteps reads what a keeper did, in the order of time.
func decodeSteps(encoded [][]byte) (steps []events.Event, closing events.Event, err error) {
	if len(encoded) == 0 {
		return nil, closing, errors.New("the keeper gave no account")
	}
	steps = make([]events.Event, len(encoded))
	for i, data := range encoded {
		if err := events.Decode(data, &steps[i]); err != nil {
			return nil, closing, err
		}
	}
	steps, closing = steps[:len(steps)-1], steps[len(steps)-1]
	slices.SortStableFunc(steps, func(a, b events.Event) int { return a.Time.Compare(b.Time) })
	return steps, closing, nil
}
