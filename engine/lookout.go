package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
)

// The pause between a lookout's scans doubles from the one to the other. No portable
// call announces a new child.
const firstLook, lastLook = 5 * time.Millisecond, 250 * time.Millisecond

// lookout finds and adopts the new children for one Track.
type lookout struct {
	TrackOptions
	eng *Engine
	by  tracking
	// settled holds, by pid, the children that need no further look.
	settled map[int]events.Identity
	adopted []*Server
}

func newLookout(e *Engine, opts TrackOptions, by tracking, before *platform.Census) *lookout {
	l := &lookout{TrackOptions: opts, eng: e, by: by, settled: map[int]events.Identity{}}
	for _, child := range before.Children(e.started.Owner.PID) {
		l.settled[child.PID] = child.Identity
	}
	return l
}

// during keeps looking while start runs. It leaves a failure to the last look, which
// tries again and can report it.
func (l *lookout) during(ctx context.Context, start func() error) error {
	over := make(chan struct{})
	var looking sync.WaitGroup
	defer looking.Wait()
	defer close(over)
	looking.Go(func() {
		for pause := firstLook; !within(pause, over) && l.look(ctx) == nil; {
			pause = min(2*pause, lastLook)
		}
	})
	return start()
}

func (l *lookout) look(ctx context.Context) error {
	table := l.eng.sys.table()
	census, err := table.Scan()
	if err != nil {
		return err
	}
	var errs []error
	byPID := func(a, b platform.Info) int { return a.PID - b.PID }
	for _, listed := range slices.SortedFunc(slices.Values(census.Children(l.eng.started.Owner.PID)), byPID) {
		if l.settled[listed.PID].Same(listed.Identity) {
			continue
		}
		if family.knows(listed.Identity) {
			l.settled[listed.PID] = listed.Identity
			continue
		}
		if !l.accepts(listed.PID) {
			continue
		}
		// Read last, it shows whose arguments those were, and the group that it has joined since.
		child, err := platform.Reread(table, listed.Identity)
		if err != nil || !l.eng.isChild(child) {
			continue
		}
		if s, err := l.eng.adopt(ctx, child, l.Spec, l.by); err == nil {
			l.adopted, l.settled[child.PID] = append(l.adopted, s), child.Identity
		} else {
			errs = append(errs, fmt.Errorf("pid %d is not adopted, and still yours to end: %w", child.PID, err))
		}
	}
	return errors.Join(errs...)
}

func (l *lookout) accepts(pid int) bool {
	table := l.eng.sys.table()
	args := table.Program(pid).Args
	// Until its exec a child shows the host's arguments, and a reading across it a mix of both.
	if len(args) == 0 || slices.Equal(args, table.Program(l.eng.started.Owner.PID).Args) || !slices.Equal(args, table.Program(pid).Args) {
		return false
	}
	rest := strings.ToLower(strings.Join(args[1:], "\x00"))
	marked := slices.ContainsFunc(l.Skip, func(marker string) bool { return strings.Contains(rest, strings.ToLower(marker)) })
	return !marked && l.Match(pid, args)
}
