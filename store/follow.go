package store

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/store/internal/segment"
)

// followInterval is how often Follow looks for new events.
const followInterval = 100 * time.Millisecond

// Follow is Scan, and then waits for more until ctx ends. It misses and repeats
// nothing across a rotation or a repair.
//
// damaged is told once of each thing that it had to go without, by an error that
// matches [ErrDamaged]: damage, events that retention dropped before they were read,
// or a replaced log that uses numbers again. Following goes on if it returns nil.
func (r *Reader) Follow(ctx context.Context, from uint64, visit func(*events.Event) error, damaged func(error) error) error {
	f := follower{next: from, visit: visit, damaged: damaged}
	tick := time.NewTicker(followInterval)
	defer tick.Stop()
	var before fs.FileInfo
	for {
		// Each read of a file without a head searches all of it, and nothing is appended to one.
		now, _ := os.Stat(cmp.Or(r.file, r.dir.Current()))
		if !f.headless || !unchanged(before, now) {
			if err := r.read(func(h *history) error { return f.advance(ctx, h) }); err != nil {
				return ignoreStop(err)
			}
		}
		before = now
		select {
		case <-tick.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// follower is what Follow remembers from one read to the next.
type follower struct {
	visit   func(*events.Event) error
	damaged func(error) error

	next     uint64
	resumed  bool
	seen     segment.Head // the latest epoch that was readable, and how far the log went
	headless bool
	causes   []string // of the damage that the latest read met
}

func (f *follower) advance(ctx context.Context, h *history) error {
	if h.current.salvaged != nil {
		f.seen.Last, f.headless = max(f.seen.Last, h.current.Last), true
	} else {
		if err := f.checkReplaced(h.current); err != nil {
			return err
		}
		f.seen, f.headless = h.current.file.Head, false
	}
	h.resumed = f.resumed
	if err := h.scan(ctx, f.next, func(_ segment.Record, e *events.Event) error { return f.visit(e) }); err != nil {
		return err
	}
	newDamage := len(h.damage.missing) > 0 || len(h.damage.causes) > 0 && !slices.Equal(h.damage.causes, f.causes)
	f.next, f.resumed, f.causes = max(f.next, h.current.Last+1), true, h.damage.causes
	if newDamage {
		return f.damaged(h.err())
	}
	return nil
}

// checkReplaced reports numbers that are used again, and goes back to them if it is
// known where they begin.
func (f *follower) checkReplaced(current *part) error {
	var reused string
	if at := resumeAt(f.seen, current.file.Head); at <= f.seen.Last && at < f.next {
		reused, f.next = fmt.Sprintf("the numbers from %d on", at), at
	} else if !f.headless && current.file.Epoch == f.seen.Epoch {
		// A backup may have grown past us unseen. What cannot be read is the scan's to report.
		if same, err := continued(f.seen, current.file); !same && err == nil {
			reused = fmt.Sprintf("some numbers up to %d", f.seen.Last)
		}
	}
	if reused == "" {
		return nil
	}
	return f.damaged(&damageError{causes: []string{fmt.Sprintf("%s: it was replaced, and %s are used again", current.name, reused)}})
}

// resumeAt returns the first event under a new head that is new to a reader that has
// read up to an old one. A repaired or replaced log may use a number again.
func resumeAt(old, now segment.Head) uint64 {
	next := min(old.Last, now.Last) + 1
	if now.Epoch != old.Epoch {
		return min(next, now.Since)
	}
	return next
}

// unchanged compares two stats of a file. One that found none is a change.
func unchanged(before, now fs.FileInfo) bool {
	return before != nil && now != nil && os.SameFile(before, now) && before.Size() == now.Size() && before.ModTime().Equal(now.ModTime())
}
