package engine

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/mcplc/mcplc/engine/internal/redact"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
)

// Adopt takes charge of a child that the host started some other way. From then on it
// and its descendants get the ladder, from SIGTERM, and are reaped after a crash.
// Adoption is the caller's word: the engine checks only that pid is a live child.
//
// Of the spec only Name, Scope, Grace, Spare and NoDefaultSpare apply. The child's
// pipes and exit status are left to whoever started it, and it has no keeper. If it
// shares the host's process group or session, it is signalled by pid only.
func (e *Engine) Adopt(ctx context.Context, pid int, spec Spec) (*Server, error) {
	if err := spec.validateAdopted(); err != nil {
		return nil, err
	}
	if e.life.Err() != nil {
		return nil, ErrClosed
	}
	child, err := platform.Lookup(e.sys.table(), pid)
	if err != nil || !e.isChild(child) {
		return nil, fmt.Errorf("pid %d is %w, or has ended", pid, ErrNotChild)
	}
	return e.adopt(ctx, child, spec, nil)
}

func (e *Engine) isChild(p platform.Info) bool {
	self := e.started.Owner
	return p.PPID == self.PID && p.Start >= self.Start && !p.Ended
}

func (e *Engine) adopt(ctx context.Context, child platform.Info, spec Spec, by *tracking) (_ *Server, err error) {
	s, _, err := e.enlist(spec, by)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			close(s.started)
			s.retire(nil)
		}
	}()
	if !family.claim(s, child.Identity) {
		return nil, fmt.Errorf("%w: pid %d already belongs to an engine", ErrInvalid, child.PID)
	}
	host, err := platform.Reread(e.sys.table(), e.started.Owner.Identity)
	if err != nil {
		return nil, err
	}
	s.cleanup.PIDOnly = child.PGID == host.PGID || child.SID == host.SID
	args := e.sys.table().Program(child.PID).Args
	s.redactor, s.born = redact.New(os.Environ(), args), time.Now()
	err = s.open(ctx, func() error { return nil }, events.Event{
		Kind: events.Adopted, Command: abridge(s.redactor.Args(args)), Cleanup: new(s.cleanup),
		PID: child.PID, PGID: child.PGID, Leader: new(child.Process()), Containment: events.ContainedByNothing,
	})
	if err != nil {
		return nil, err
	}
	if s.cleanup.PIDOnly && platform.HasSignals {
		e.notices.warn(s.subject, "shares the host's process group or session, and will be signalled by pid only")
	}
	watching, stopWatching := context.WithCancel(context.Background())
	s.leader = &platform.Leader{Info: child, Containment: events.ContainedByNothing, Exited: e.sys.watch(watching, child.Identity)}
	s.supervise(Spec{})
	go func() {
		<-s.done
		stopWatching()
	}()
	return s, nil
}
