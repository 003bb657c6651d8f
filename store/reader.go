package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/store/internal/logdir"
	"github.com/mcplc/mcplc/store/internal/segment"
)

// Reader reads a log. It changes nothing, takes no lock and keeps no file open
// between calls, and it is safe for concurrent use.
type Reader struct {
	dir  logdir.Dir
	file string
}

// Origin is the first event that is still kept. It is zero if there is none.
type Origin struct {
	Seq  uint64    `json:"seq"`
	Time time.Time `json:"time,omitzero"`
}

// NewReader reads a state directory, or one file of a log. A directory without a log
// is an empty history; a path that does not exist matches [fs.ErrNotExist].
func NewReader(path string) (*Reader, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, errors.Unwrap(err))
	}
	r := &Reader{file: path}
	if info.IsDir() {
		r = &Reader{dir: logdir.Dir(path)}
	}
	notLog := fmt.Errorf("%s is not an mcplc log; name a state directory or a copy of its events.db", path)
	if !info.IsDir() && !info.Mode().IsRegular() {
		return nil, notLog
	}
	err = r.read(func(h *history) error {
		if salvaged := h.current.salvaged; r.file != "" && salvaged != nil && !salvaged.Recognised {
			return notLog
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Reader) read(use func(*history) error) error {
	if r.file == "" {
		h, err := openHistory(r.dir, func() segment.Span { return r.dir.LockInfo().Span })
		if err != nil {
			return err
		}
		defer h.current.file.Close()
		return use(h)
	}
	f, err := segment.Open(r.file)
	if err != nil {
		return err
	}
	defer f.Close()
	h, err := newHistory("", f, func() segment.Span { return segment.Span{} })
	if err != nil {
		return err
	}
	return use(h)
}

// Begins returns where the kept history begins.
func (r *Reader) Begins() (o Origin, err error) {
	err = r.read(func(h *history) error {
		return h.scan(context.Background(), 0, func(_ segment.Record, e *events.Event) error {
			o = Origin{e.Seq, e.Time}
			return ErrStop
		})
	})
	return o, ignoreStop(err)
}

// Last returns the number of the latest event, or 0.
func (r *Reader) Last() (last uint64, err error) {
	err = r.read(func(h *history) error {
		last = h.current.Last
		return nil
	})
	return last, err
}

// Scan visits the kept events from a number on, up to where the log ended when the
// call began. The event is reused for the next visit, but what it points to is not.
// On damage it visits all that is readable and then returns an error that matches
// [ErrDamaged]. visit may return [ErrStop].
func (r *Reader) Scan(ctx context.Context, from uint64, visit func(*events.Event) error) error {
	return r.read(func(h *history) error {
		err := h.scan(ctx, from, func(_ segment.Record, e *events.Event) error { return visit(e) })
		return cmp.Or(ignoreStop(err), h.err())
	})
}

// Load makes p the projection after event upTo, from the best snapshot or checkpoint
// and the events since. 0 means the end, and the number before the [Origin] gives the
// state that the history begins with. On damage it folds all that is readable and
// then returns an error that matches [ErrDamaged].
func (r *Reader) Load(ctx context.Context, p Projection, upTo uint64) error {
	return r.read(func(h *history) error {
		if upTo == 0 || upTo > h.current.Last {
			upTo = h.current.Last
		}
		_, err := h.load(ctx, p, upTo)
		return cmp.Or(err, h.err())
	})
}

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
		ended := wait.Within(followInterval, ctx.Done())
		if ended {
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
