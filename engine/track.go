package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/mcplc/mcplc/platform"
)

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
		if s, err := e.adopt(ctx, child, opts.Spec, by); err == nil {
			adopted = append(adopted, s)
		} else {
			errs = append(errs, fmt.Errorf("pid %d is not adopted, and still yours to end: %w", child.PID, err))
		}
	}
	return adopted, errors.Join(errs...)
}
