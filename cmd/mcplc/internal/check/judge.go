package check

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/platform"
)

// logTimeout is how long the last events of a stopped server may take to be written.
const logTimeout = 10 * time.Second

// maxQuote is how many bytes of a server's own text a finding shows.
const maxQuote = 120

// historyOf returns the events of an instance that has been stopped.
func historyOf(subscription *engine.Subscription, id events.InstanceID) (history []events.Event, err error) {
	limit := time.After(logTimeout)
	for {
		select {
		case e := <-subscription.Events():
			if e.Instance != id {
				continue
			}
			history = append(history, e)
			if e.Kind == events.Reaped || e.Kind == events.ReapFailed {
				return history, nil
			}
		case <-limit:
			return nil, errors.New("the server's end did not reach the log; see whether the state directory's disk is full")
		}
	}
}

// read takes the figures from an instance's events.
func (r *Report) read(history []events.Event, exit engine.Exit) {
	if exit.Cause != "" {
		r.Rung = RungStdin
	}
	for _, e := range history {
		switch e.Kind {
		case events.Spawned:
			r.leader = e.PID
		case events.Ready:
			r.Ready = max(e.Duration, 1) // a coarse clock may see no time pass
		case events.KillSent:
			if r.Rung != RungKill {
				r.Rung = Rung(e.Signal)
			}
			r.Leaked = merge(r.Leaked, e.Processes)
		case events.ContainersRemoved:
			r.LeakedContainers = append(r.LeakedContainers, e.Containers...)
		case events.Reaped:
			r.Spared = merge(nil, e.Processes)
		case events.ReapFailed:
			r.Leaked, r.survivors = merge(r.Leaked, e.Processes), e.Reason
		}
	}
}

func merge(known []Process, more []events.Process) []Process {
	for _, p := range more {
		if !slices.ContainsFunc(known, func(k Process) bool { return k.PID == p.PID }) {
			known = append(known, Process{p.PID, p.Name})
		}
	}
	return known
}

// judgeEnd turns what the stop needed into findings.
func (r *Report) judgeEnd(grace time.Duration) {
	switch {
	case slices.ContainsFunc(r.Leaked, func(p Process) bool { return p.PID == r.leader }):
		r.find(IgnoresStdin, "still ran %s after its stdin closed, so a client that crashes would leak %s", grace, List(r.Leaked))
	case len(r.Leaked) > 0:
		r.find(Leaks, "exited without its children, so any client would leak %s", List(r.Leaked))
	}
	if len(r.LeakedContainers) > 0 {
		r.find(Leaks, "left %s behind", text.Count(len(r.LeakedContainers), "container"))
	}
	if r.Rung == RungKill && platform.HasSignals {
		r.find(IgnoresTerm, "not all of it ended within %s of SIGTERM; it took SIGKILL", grace)
	}
	if r.survivors != "" {
		r.find(Survives, "could not be ended: %s", r.survivors)
	}
}

// List counts processes and names the first few.
func List(processes []Process) string {
	const shown = 5
	var names []string
	for _, p := range processes[:min(shown, len(processes))] {
		names = append(names, p.String())
	}
	if len(processes) > shown {
		names = append(names, fmt.Sprintf("and %d more", len(processes)-shown))
	}
	return text.Count(len(processes), "process") + ": " + strings.Join(names, ", ")
}

// strayLines counts the lines of stdout that are not JSON-RPC.
type strayLines struct {
	mu    sync.Mutex
	count int
	first string
}

func (s *strayLines) add(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count++
	if s.count == 1 {
		s.first = text.Clip(line, maxQuote)
	}
}

func (s *strayLines) judge(r *Report) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.count > 0 {
		r.find(StrayOutput, "wrote %s other than JSON-RPC to stdout, which breaks some clients; use stderr. The first: %s",
			text.Count(s.count, "line"), s.first)
	}
}
