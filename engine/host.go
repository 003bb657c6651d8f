package engine

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
)

// Host makes a [Spec] describe a whole gateway or client, for a caller that stands in for
// it as mcplc guard does. It shares the caller's stdin, stdout, stderr, terminal and process
// group. On Unix the caller is stopped for as long as it is, and for that time gives the
// signal that stopped it its default action. Exiting with 0 is never a failure, and
// the wrappers in its tree get to end their own trees first.
type Host struct {
	// Signals are sent on to the host's own process, and are no stop.
	Signals <-chan events.Signal
	// Dismissed, if set, is asked about an exit before it is recorded. A reason that it
	// returns makes the exit one that was asked for, as by a Ctrl-C that only the caller saw.
	Dismissed func(code *int, signal events.Signal) (reason string)
	// SpareDetached, if set, is asked after Dismissed when the host has exited with 0 and no
	// stop was requested. If it says yes, only the host's stdio servers are ended, with their
	// trees. They are known by a stdin that came from the host.
	SpareDetached func() bool
	// Leftovers, if set, is told in the end what was left running, and what was ended although
	// it was not known to be of a server's tree.
	Leftovers func(left, ended []events.Process)
}

// hosting is what only a host's Server has.
type hosting struct {
	Host
	// spared is what other instances have left running since, under the engine's mutex.
	spared []events.Process
}

func newHosting(h *Host) *hosting {
	if h == nil {
		return nil
	}
	return &hosting{Host: *h}
}

// spareEntry returns the variable that tells a host above which programs a server spares.
func (s Spec) spareEntry() []string {
	if len(s.Spare) == 0 {
		return nil
	}
	globs, _ := json.Marshal(s.Spare) // strings always encode
	return []string{platform.SpareVariable + "=" + string(globs)}
}

// beginHost connects a host's tree to its caller and to the log.
func (s *Server) beginHost() {
	if s.host == nil {
		return
	}
	s.tree.SpareWith(func() []events.Process {
		look, cancel := context.WithTimeout(context.Background(), diskWait)
		defer cancel()
		_ = s.eng.log.View(look, func() {}) // what was read before has to do
		s.eng.mu.Lock()
		defer s.eng.mu.Unlock()
		s.host.spared = slices.DeleteFunc(s.host.spared, func(p events.Process) bool { return p.Start < s.leader.Start })
		return slices.Clone(s.host.spared)
	})
	go func() {
		for {
			select {
			case sig := <-s.host.Signals:
				s.tree.Forward(sig)
			case <-s.done:
				return
			}
		}
	}()
	go func() {
		for {
			select {
			case suspend := <-s.leader.Stopped:
				s.eng.log.Pause(s.eng.opts.LockTimeout, suspend)
			case <-s.done:
				return
			}
		}
	}()
}

// noteSpared tells the hosts what an instance has left running. It needs e.mu held.
func (e *Engine) noteSpared(event events.Event) {
	if event.Kind != events.Reaped || len(event.Processes) == 0 {
		return
	}
	for _, s := range e.servers {
		if s.host != nil {
			s.host.spared = append(s.host.spared, event.Processes...)
		}
	}
}

// withHost adds to an exit what the caller knows of a host's, and has the tree act on it.
func (s *Server) withHost(x lifecycle.RecordExit) lifecycle.RecordExit {
	x.Host = s.host != nil
	if !x.Host {
		return x
	}
	if s.host.Dismissed != nil {
		x.AskedToEnd = s.host.Dismissed(x.Code, x.Signal)
	}
	if x.HandedOver() && s.host.SpareDetached != nil && s.host.SpareDetached() {
		s.tree.SpareDetached()
	}
	return x
}

func (s *Server) tellLeftovers(closing events.Event) {
	if s.host != nil && s.host.Leftovers != nil && closing.Kind == events.Reaped {
		s.host.Leftovers(closing.Processes, s.tree.DetachedEnded())
	}
}
