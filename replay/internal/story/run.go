package story

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
)

// Run is what the log holds about one run.
type Run struct {
	ID      events.RunID
	Start   time.Time // zero if unknown
	Command []string
	PID     int
	Host    string
	Zone    string
	Client  string
	// Started, Ended and Crash are its own events, each nil if the log has none.
	Started, Ended, Crash *events.Event
	// Left holds the instances that were open when it crashed, oldest first.
	Left []*Life
	// Starts counts its instances.
	Starts int

	open         int  // instances
	over         bool // it ended or crashed, perhaps before the kept history
	crashed      bool
	clientClosed bool // its latest instance was stopped because the client left
}

func (r *Run) add(e *events.Event) {
	own := *e
	switch {
	case e.Kind == events.RunStarted && r.Started == nil:
		r.Started, r.Start, r.Command, r.Zone, r.Client = &own, e.Time, e.Command, e.Zone, e.Client
		if e.Owner != nil {
			r.PID = e.Owner.PID
		}
		if e.Place != nil {
			r.Host = e.Place.Host
		}
	case e.Kind == events.RunEnded && !r.over:
		r.Ended, r.over = &own, true
	case e.Kind == events.RunCrashed && !r.over:
		r.Crash, r.over, r.crashed = &own, true, true
	}
}

// Outcome judges how the run ended. A wrapper's crash is routine unless one of the
// instances that it left says otherwise.
func (r *Run) Outcome() Outcome {
	switch {
	case !r.over:
		return Running
	case !r.crashed:
		return Stopped
	case r.Client != "" && !slices.ContainsFunc(r.Left, func(l *Life) bool { return l.Outcome() == OwnerDied }):
		return ClosedByClient
	}
	return OwnerDied
}

// End returns when the run ended or was last seen alive, or the zero time.
func (r *Run) End() time.Time {
	switch {
	case r.Ended != nil:
		return r.Ended.Time
	case r.Crash == nil:
		return time.Time{}
	case r.Crash.Actor == events.ActorKeeper || r.Crash.LastSeen.IsZero():
		return r.Crash.Time
	}
	return r.Crash.LastSeen
}

// Record returns the run's own events.
func (r *Run) Record() []*events.Event {
	return slices.DeleteFunc([]*events.Event{r.Started, r.Ended, r.Crash}, func(e *events.Event) bool { return e == nil })
}

// BySeq orders events as the log does.
func BySeq(a, b *events.Event) int { return cmp.Compare(a.Seq, b.Seq) }
