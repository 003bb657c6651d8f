package catalogue

import (
	"time"
)

const (
	// A server's processor time is read so often. It works in a period in which it used a twentieth,
	// and rests after restPeriods without.
	lookPeriod, restPeriods = 500 * time.Millisecond, 2
	// indexWork is how much unasked work in one go makes a server an indexer.
	indexWork = time.Second
	// A server may begin to listen late, so it is looked at soon, and last before it would be stopped.
	soon, last = 2 * time.Second, 28 * time.Second
	// workingLimit is how long a server that is still working then is given to come to rest.
	workingLimit = 3 * time.Minute
)

// Activity is what a server does unasked after its handshake.
type Activity struct {
	// Port is a TCP port on which it listens, and Indexes is set if it works and then rests.
	Port    int
	Indexes bool
	// Each was seen so long after the handshake. An earlier look cannot refute it.
	PortAfter, IndexesAfter time.Duration
}

// Watch finds out a server's [Activity] at one start.
type Watch struct {
	// Activity is that of the start before, until this one confirms or refutes it.
	Activity
	server            Process
	began             time.Time
	portLooks         []time.Duration
	listens, indexing bool // as seen at this start

	// cpu was read at the age cpuAt. The present stretch of work began at the age since, and
	// unasked is the part of it that came before any call.
	cpu, cpuAt, since, work, unasked time.Duration
	quiet                            int
}

// NewWatch begins to watch a server at the end of its handshake.
func NewWatch(server Process, known Activity) *Watch {
	_, cpu := server.Usage()
	return &Watch{Activity: known, server: server, began: time.Now(), portLooks: []time.Duration{0, soon, last}, cpu: cpu}
}

// Look updates the Activity. Called says whether the server has had a call, after which neither a
// new port nor new work counts. It returns the time to the next look, or 0 after the last.
func (w *Watch) Look(called bool) time.Duration {
	age := time.Since(w.began)
	if len(w.portLooks) > 0 && age >= w.portLooks[0] {
		w.lookForPort(w.portLooks[0], called)
		w.portLooks = w.portLooks[1:]
	}
	if age-w.cpuAt >= lookPeriod/2 {
		w.lookAtWork(age, called)
	}
	inDoubt := w.Port != 0 && !w.listens || w.Indexes && !w.indexing
	if age < workingLimit && w.unasked > 0 && !w.indexing || len(w.portLooks) > 0 && (!called || inDoubt) {
		return lookPeriod
	}
	return 0
}

// Settled reports whether the server has had time to listen and is at rest, so that further looks
// seldom find more.
func (w *Watch) Settled() bool {
	return w.listens || w.indexing || len(w.portLooks) <= 1 && w.work == 0
}

func (w *Watch) lookForPort(after time.Duration, called bool) {
	if w.listens || called && w.Port == 0 {
		return
	}
	processes, _ := w.server.Processes() // what is seen will do
	port := Port(processes)
	if port != 0 {
		w.Port, w.listens = port, true
	}
	if port != 0 && !called {
		w.PortAfter = after
	} else if port == 0 && len(processes) > 0 && after >= w.PortAfter {
		w.Port, w.PortAfter = 0, 0
	}
}

func (w *Watch) lookAtWork(age time.Duration, called bool) {
	_, cpu := w.server.Usage()
	used, before := cpu-w.cpu, w.cpuAt // it is negative when a process has ended
	w.cpu, w.cpuAt = cpu, age
	if used >= (age-before)/20 {
		if w.work == 0 {
			w.since = before
		}
		w.work, w.quiet = w.work+used, 0
		if !called {
			w.unasked = w.work
		}
		return
	}
	w.quiet++
	if w.quiet < restPeriods || w.indexing {
		return
	}
	processes, _ := w.server.Processes() // what is seen will do
	switch {
	case len(processes) == 0 || w.work > 0 && Working(processes): // on a busy machine it may only be waiting its turn
		return
	case w.unasked >= indexWork:
		w.Indexes, w.IndexesAfter, w.indexing = true, w.since, true
	case w.work >= indexWork: // a call came too early to tell
		w.indexing = w.Indexes
	case age > w.IndexesAfter+lookPeriod:
		w.Indexes, w.IndexesAfter = false, 0
	}
	w.work, w.unasked = 0, 0
}
