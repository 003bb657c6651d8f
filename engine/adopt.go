package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/redact"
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
	return e.adopt(ctx, child, spec, nil, "")
}

func (e *Engine) isChild(p platform.Info) bool {
	self := e.started.Owner
	return p.PPID == self.PID && p.Start >= self.Start && !p.Ended
}

// adopt takes charge of a child, or on a person's word of a process that is none.
func (e *Engine) adopt(ctx context.Context, child platform.Info, spec Spec, by *tracking, word string) (_ *Server, err error) {
	s, _, err := e.register(Spec{Name: spec.Name, Scope: spec.Scope, Grace: spec.Grace, Spare: spec.Spare, NoDefaultSpare: spec.NoDefaultSpare}, nil, by, func(error) {})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.abandon()
		}
	}()
	claimed := family.claim(s, child.Identity)
	if !claimed {
		return nil, fmt.Errorf("%w: pid %d already belongs to an engine", ErrInvalid, child.PID)
	}
	host, err := platform.Reread(e.sys.table(), e.started.Owner.Identity)
	if err != nil {
		return nil, err
	}
	s.cleanup.PIDOnly = child.PGID == host.PGID || child.SID == host.SID
	leader := child.Process()
	if word != "" {
		leader.Proof, s.cleanup.PIDOnly = events.ProofConfirmed, true // its group may be its old client's
	}
	args := e.sys.table().Program(child.PID).Args
	s.redactor, s.born = redact.New(os.Environ(), args), time.Now()
	err = s.open(ctx, func() error { return nil }, events.Event{
		Kind: events.Adopted, Command: abridge(s.redactor.Args(args)), Cleanup: ptr.To(s.cleanup),
		PID: child.PID, PGID: child.PGID, Leader: &leader, Containment: events.ContainedByNothing, Reason: word,
	})
	if err != nil {
		return nil, err
	}
	if s.cleanup.PIDOnly && platform.HasSignals && word == "" {
		e.notices.warn(s.subject, "shares the host's process group or session, and will be signalled by pid only")
	}
	watching, stopWatching := context.WithCancel(context.Background())
	s.leader = &platform.Leader{Info: child, Containment: events.ContainedByNothing, Exited: e.sys.watch(watching, child.Identity)}
	s.begin(nil)
	go func() {
		<-s.done
		stopWatching()
	}()
	return s, nil
}

// TrackOptions say which of the children that appear are servers.
type TrackOptions struct {
	// Spec is what [Engine.Adopt] gets for each.
	Spec Spec
	// Match must accept a child for it to be adopted, and so to be killed one day. It
	// gets the child's arguments, the program's name first. Be strict: other
	// goroutines may start children at the same time.
	Match func(pid int, args []string) bool
	// Skip lists markers of children that are never servers. A child is skipped if an
	// argument after its name contains one, in any case. Nil means [DefaultSkip].
	Skip []string
}

// DefaultSkip returns the markers of the children that gateways are known to start
// beside their servers: workers of their own, and Eclipse's language server.
func DefaultSkip() []string {
	return []string{
		"tui_gateway.slash_worker", "tui_gateway.entry",
		"-dorg.eclipse.equinox.launcher", "eclipse.jdt.ls", "org.eclipse.equinox.launcher_",
	}
}

// trackTurn lets one Track run at a time in the process, since a child does not say
// which of two started it.
var trackTurn = make(chan struct{}, 1)

// Track runs start, which uses some other library to start servers, and then adopts the
// direct children that appeared meanwhile, from any thread, if Match accepts them. It
// does so also if start fails, since that is when servers leak, and returns them with
// the error. A child is judged by what it runs then, not sooner, as a launcher may yet
// turn into something that is to be skipped. Until then it is not on record.
//
// It skips zombies, children that it cannot read, those that belong to an engine, and
// those with the host's own command line, as each has between fork and exec. One Track
// runs at a time, so start must not call another. Close waits up to 3 s for it, and
// then calls Match itself, to end the children that there are so far.
func (e *Engine) Track(ctx context.Context, opts TrackOptions, start func() error) (adopted []*Server, err error) {
	if opts.Match == nil || start == nil {
		return nil, fmt.Errorf("%w: Track needs a Match and a function to run", ErrInvalid)
	}
	if err := opts.Spec.validateAdopted(); err != nil {
		return nil, err
	}
	if opts.Skip == nil {
		opts.Skip = DefaultSkip()
	}
	t, err := e.beginTracking()
	if err != nil {
		return nil, err
	}
	defer e.endTracking(t)
	select {
	case trackTurn <- struct{}{}:
		defer func() { <-trackTurn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	before, err := e.sys.table().Scan()
	if err != nil {
		return nil, err
	}
	t.lookWith(func() ([]*Server, error) { return e.adoptNewcomers(context.WithoutCancel(ctx), before, opts, t) })
	defer func() { // also if start panics
		found, lookErr := t.look()
		t.lookWith(nil) // later children are not its own
		adopted, err = found, errors.Join(err, lookErr)
	}()
	return nil, start()
}

func (e *Engine) adoptNewcomers(ctx context.Context, before *platform.Census, opts TrackOptions, by *tracking) (adopted []*Server, _ error) {
	children, err := e.newcomers(before, opts)
	errs := []error{err}
	for _, child := range children {
		if s, err := e.adopt(ctx, child, opts.Spec, by, ""); err == nil {
			adopted = append(adopted, s)
		} else {
			errs = append(errs, fmt.Errorf("pid %d is not adopted, and still yours to end: %w", child.PID, err))
		}
	}
	return adopted, errors.Join(errs...)
}

// tracking is a Track under way.
type tracking struct {
	done chan struct{}

	mu      sync.Mutex
	adopt   func() ([]*Server, error) // nil outside its turn
	adopted []*Server
}

func (t *tracking) lookWith(adopt func() ([]*Server, error)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.adopt = adopt
}

// look adopts the children that have appeared, and returns all that it has adopted so far.
func (t *tracking) look() ([]*Server, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.adopt == nil {
		return nil, nil
	}
	more, err := t.adopt()
	t.adopted = append(t.adopted, more...)
	return slices.Clone(t.adopted), err
}

func (e *Engine) beginTracking() (*tracking, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, ErrClosed
	}
	t := &tracking{done: make(chan struct{})}
	e.tracking[t] = true
	return t, nil
}

func (e *Engine) endTracking(t *tracking) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.tracking, t)
	close(t.done)
}

// drainTracking lets each Track under way adopt its children, so that Close ends them.
// For one that takes too long, it adopts those that there are.
func (e *Engine) drainTracking() error {
	var errs []error
	for _, t := range drain(&e.mu, e.tracking, func(t *tracking) <-chan struct{} { return t.done }) {
		_, err := t.look()
		errs = append(errs, errors.New("a Track is still running, and any child that it starts from now on is yours to end"), err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	clear(e.tracking)
	return errors.Join(errs...)
}

// execLooks is how often, a millisecond apart, a child is read until it shows what it
// runs. No portable call announces an exec.
const execLooks = 100

// newcomers lists the host's children that an earlier census lacks and opts accepts.
func (e *Engine) newcomers(before *platform.Census, opts TrackOptions) (found []platform.Info, err error) {
	table, host := e.sys.table(), e.started.Owner.PID
	now, err := table.Scan()
	if err != nil {
		return nil, err
	}
	seen, hostArgs := slices.Clone(before.Children(host)), table.Program(host).Args
	byPID := func(a, b platform.Info) int { return a.PID - b.PID }
	for _, listed := range slices.SortedFunc(slices.Values(now.Children(host)), byPID) {
		if slices.ContainsFunc(seen, func(p platform.Info) bool { return p.Same(listed.Identity) }) || family.knows(listed.Identity) {
			continue
		}
		seen = append(seen, listed)
		args := argsAfterExec(table, listed, hostArgs)
		if len(args) == 0 || helper(table, listed.PID) || opts.skips(args) || !opts.Match(listed.PID, args) {
			continue
		}
		// Read last, it shows whose arguments those were, and the group that it has joined since.
		if child, err := platform.Reread(table, listed.Identity); err == nil && e.isChild(child) {
			found = append(found, child)
		}
	}
	return found, nil
}

// argsAfterExec returns a child's own arguments, or none. Until its exec it shows the
// host's, and during one nothing or a mix.
func argsAfterExec(table platform.Table, child platform.Info, hostArgs []string) []string {
	for range execLooks {
		args := table.Program(child.PID).Args
		if len(args) > 0 && !slices.Equal(args, hostArgs) && slices.Equal(args, table.Program(child.PID).Args) {
			return args
		}
		if p, err := platform.Reread(table, child.Identity); err != nil || p.Ended {
			break
		}
		time.Sleep(time.Millisecond)
	}
	return nil
}

// helper recognises a program that an engine runs for itself, such as docker, by a
// marker that it has not inherited.
func helper(table platform.Table, pid int) bool {
	marker := table.Variable(pid, platform.MarkerVariable)
	return marker != "" && marker != os.Getenv(platform.MarkerVariable)
}

func (opts TrackOptions) skips(args []string) bool {
	rest := strings.ToLower(strings.Join(args[1:], "\x00"))
	return slices.ContainsFunc(opts.Skip, func(marker string) bool { return strings.Contains(rest, strings.ToLower(marker)) })
}

// family knows the children that belong to any engine of this process, so that none
// is adopted a second time.
var family = children{of: map[*Server][]events.Identity{}}

type children struct {
	// births is read-locked from before a fork until its child is known here.
	births sync.RWMutex
	mu     sync.Mutex
	of     map[*Server][]events.Identity
}

// during runs a function that may start a child, and notes the child that it returns.
func (c *children) during(s *Server, start func() events.Identity) {
	c.births.RLock()
	defer c.births.RUnlock()
	id := start()
	if id.PID != 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.of[s] = append(c.of[s], id)
	}
}

// claim notes a child that was started elsewhere, unless it is known already.
func (c *children) claim(s *Server, id events.Identity) bool {
	c.births.Lock()
	defer c.births.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.has(id) {
		return false
	}
	c.of[s] = append(c.of[s], id)
	return true
}

func (c *children) knows(id events.Identity) bool {
	c.births.Lock()
	defer c.births.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.has(id)
}

func (c *children) has(id events.Identity) bool {
	for _, ids := range c.of {
		if slices.ContainsFunc(ids, id.Same) {
			return true
		}
	}
	return false
}

func (c *children) forget(s *Server) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.of, s)
}

// EndLeak ends a process that no engine started, with its descendants, as mcplc doctor
// --end-leaks does. The only proof is a person's word: word says who gave it and on what
// evidence, and is durable before the first signal. The process is adopted as by
// [Engine.Adopt] and then stopped, so a later reap finishes the job if the caller dies.
// If it has ended, or its pid is another's, nothing is recorded or signalled.
func (e *Engine) EndLeak(ctx context.Context, leader events.Identity, spec Spec, word string) (Reaping, error) {
	nothing := Reaping{Scope: spec.Scope, Server: spec.Name}
	if err := spec.validateAdopted(); err != nil {
		return nothing, err
	} else if word == "" {
		return nothing, fmt.Errorf("%w: a leak is ended only on somebody's word", ErrInvalid)
	}
	p, err := platform.Reread(e.sys.table(), leader)
	if errors.Is(err, platform.ErrGone) || p.Ended {
		return nothing, nil
	} else if err != nil {
		return nothing, err
	}
	s, err := e.adopt(ctx, p, spec, nil, word)
	if err != nil {
		return nothing, err
	}
	reaping := Reaping{Instance: s.ID(), Run: e.Run(), Scope: spec.Scope, Server: spec.Name}
	err = s.Stop(ctx)
	for _, step := range s.latestEvents() {
		reaping.note(step)
	}
	return reaping, err
}
