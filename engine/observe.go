package engine

import (
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/plain"
	"github.com/mcplc/mcplc/internal/stderrlog"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/store"
)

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
	l.files = stderrlog.In(e.opts.Dir).NewWriter(l.id, l.scope, l.name, l.redactor, func(id events.InstanceID) (open bool) {
		e.log.Peek(func() { _, open = e.ledgers.Instance(id) })
		return open
	})
}

// noteUse tells other processes how the server is used. It goes with the samples of the
// tree, so it adds no wake-up, and nothing to the path of a request.
func (s *Server) noteUse() {
	use := stderrlog.Use{LastUse: s.frames.LastUse()}
	for _, call := range s.frames.InFlight() {
		if time.Since(call.Since) >= noteAfter && len(use.Waiting) < maxNoted {
			use.Waiting = append(use.Waiting, call)
		}
	}
	use.Waiting = s.redactor.Event(events.Event{Requests: use.Waiting}).Requests
	s.files.SetUse(use)
}

// told is what the log has of the server's connection.
type told struct {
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
	s.told.Lock()
	defer s.told.Unlock()
	now, was := s.frames.TakeHealth(), s.told.handshake
	if now.Handshake == "" && was != "" {
		now.Handshake = events.HandshakeDone
	}
	if now.Handshake != was && (running || was == "" && now.Handshake == events.HandshakeRefused) {
		s.told.handshake = now.Handshake
		s.record(events.Event{Kind: events.HandshakeChanged, Handshake: now.Handshake, Reason: s.excerpt(now.Refusal)})
	}
	if s.told.unready && s.told.handshake == events.HandshakeDone {
		s.told.unready = false
		s.record(events.Event{Kind: events.Ready, Duration: time.Since(s.born)})
	}
	if running && !slices.Equal(now.Overdue, s.told.overdue) {
		s.told.overdue = now.Overdue
		s.record(events.Event{Kind: events.CallsOverdue, Requests: now.Overdue})
	}
	if len(now.Cancelled) > 0 {
		s.record(events.Event{Kind: events.CallsCancelled, Requests: now.Cancelled})
	}
	if now.Stray != "" {
		s.record(events.Event{Kind: events.StrayOutput, Reason: s.excerpt(now.Stray)})
	}
	return now.Handshake == events.HandshakeRefused
}

// excerpt shortens a text that may itself have been cut within a secret.
func (s *Server) excerpt(text string) string {
	return plain.Clip(strings.ToValidUTF8(s.redactor.Tail(text, math.MaxInt), "\uFFFD"), 200)
}

// recordObserved records an event of the lifecycle after all that led to it. A refusal
// is a reply, but does not make the server ready.
func (s *Server) recordObserved(e events.Event) {
	if refused := s.observe(e.Kind == events.StopRequested || !wait.Closed(s.stopping)); !refused || e.Kind != events.Ready {
		s.record(e)
		return
	}
	s.told.Lock()
	defer s.told.Unlock()
	s.told.unready = true
}

// refusalPause keeps a caller that retries in a loop from filling the log.
const refusalPause = time.Minute

// recordRefusal records that a limit on copies kept the server from starting.
func (s *Server) recordRefusal(cause error) {
	e, server := s.eng, subject{run: s.run, scope: s.scope, name: s.name}
	e.mu.Lock()
	lately := time.Since(e.refused[server]) < refusalPause
	if !lately {
		if e.refused == nil || len(e.refused) > 1000 {
			e.refused = map[subject]time.Time{}
		}
		e.refused[server] = time.Now()
	}
	e.mu.Unlock()
	if !lately {
		refusal := server.about(events.Event{Kind: events.SpawnRefused, Reason: cause.Error()})
		e.log.Post(func(emit store.Emit) { e.recordRun(emit); emit(refusal) })
	}
}
