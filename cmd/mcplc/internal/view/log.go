// Package view chooses what the commands show, and shows it: events, lines of stderr, servers
// by name, and times as people write them.
package view

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/replay"
	"github.com/mcplc/mcplc/store"
)

// LogOptions says which events to list, and how.
type LogOptions struct {
	LogFilter
	// After leaves out the events up to that seq.
	After uint64
	// Tail, if set, keeps only that many of the last events that are in the log already.
	Tail   *int
	Follow bool
	// Warn receives what a reader should know, but that does not end the listing.
	Warn func(string)
}

type listing struct {
	LogOptions
	reader  *store.Reader
	origin  store.Origin
	last    uint64
	missing error // events that were asked for and that the log cannot give
}

// ListLog prints the selected events of the log at path. If some are missing, it
// prints all the others and then returns an error that says which; a follower is
// warned instead, and goes on.
func ListLog(ctx context.Context, path string, o LogOptions, out *LogPrinter) error {
	l := &listing{LogOptions: o}
	if exists, err := l.open(ctx, path); !exists || err != nil {
		return err
	}
	from, err := l.start(ctx)
	if err != nil {
		return err
	}
	m, err := l.matcher(ctx, from)
	if err != nil {
		return err
	}
	caughtUp := from > l.last
	visit := func(e *events.Event) error {
		if l.Tail != nil && !l.Follow && e.Seq > l.last { // it would be one too many
			return store.ErrStop
		}
		matches := m.match(e)
		if matches {
			if err := out.print(e); err != nil {
				return err
			}
		}
		caughtUp = caughtUp || e.Seq >= l.last
		if caughtUp {
			return out.flush()
		}
		return nil
	}
	if l.Follow {
		err = l.follow(ctx, from, visit, out)
		return cmp.Or(out.flush(), err)
	}
	err = l.reader.Scan(ctx, from, visit)
	return cmp.Or(out.flush(), err, l.missing)
}

func (l *listing) follow(ctx context.Context, from uint64, visit func(*events.Event) error, out *LogPrinter) error {
	var said string // finding the start may have met the same damage as the first read
	if l.missing != nil {
		said = l.missing.Error()
		l.Warn(said)
	}
	return l.reader.Follow(ctx, from, visit, func(damage error) error {
		err := out.flush() // the event that would have caught up may be among the missing
		if damage.Error() != said {
			l.Warn(damage.Error())
		}
		said = ""
		return err
	})
}

// open finds the log and its ends. A follower waits for a directory that nothing has created yet.
func (l *listing) open(ctx context.Context, path string) (exists bool, err error) {
	for l.reader, err = store.NewReader(path); errors.Is(err, fs.ErrNotExist); l.reader, err = store.NewReader(path) {
		if !l.Follow {
			_, err := l.checkRange()
			return false, cmp.Or(err, newSeenNames(&l.LogFilter).missing())
		}
		l.Tail = nil // all that comes is new
		ended := wait.Within(100*time.Millisecond, ctx.Done())
		if ended {
			return false, ctx.Err()
		}
	}
	if err != nil {
		return false, err
	}
	l.last, err = l.reader.Last()
	if err != nil {
		return false, err
	}
	l.origin, err = l.reader.Begins()
	if l.origin.Seq == 0 {
		l.origin.Seq = l.last + 1 // a file holds no event just after a rotation
	}
	return true, err
}

// keepDamage keeps damage for the end of the listing, and returns any other error.
func (l *listing) keepDamage(err error) error {
	if !errors.Is(err, store.ErrDamaged) {
		return err
	}
	l.missing = err
	return nil
}

// start checks the options against the log and returns the first seq to look at.
func (l *listing) start(ctx context.Context) (from uint64, err error) {
	from, err = l.checkRange()
	if err != nil {
		return 0, err
	}
	if err := l.checkNames(ctx); err != nil {
		if !l.Follow || errors.Is(err, ErrUnknownKind) {
			return 0, err
		}
		l.Warn(err.Error() + " (following all the same)")
	}
	if l.Tail != nil {
		from, err = l.tail(ctx, from)
		if err != nil {
			return 0, err
		}
	}
	if l.origin.Seq > 1 && from <= l.origin.Seq && l.missing == nil && !l.Since.After(l.origin.Time) {
		l.Warn("the kept history " + l.begins())
	}
	return from, nil
}

func (l *listing) begins() string {
	if l.origin.Time.IsZero() {
		return fmt.Sprintf("begins after event %d; any older events are in other files", l.last)
	}
	return fmt.Sprintf("begins at %s with event %d", FormatTime(l.origin.Time, time.Local), l.origin.Seq)
}

func (l *listing) checkRange() (from uint64, err error) {
	switch {
	case !l.Until.IsZero() && l.Until.Before(l.origin.Time):
		return 0, fmt.Errorf("%s is before the kept history, which %s", FormatTime(l.Until, time.Local), l.begins())
	case l.After > l.last:
		return 0, fmt.Errorf("the log has no event %d: its last is %d; if it was replaced, start again with --after 0", l.After, l.last)
	case l.After > 0 && l.After+1 < l.origin.Seq:
		l.missing = fmt.Errorf("events %d to %d are no longer kept: the history %s", l.After+1, l.origin.Seq-1, l.begins())
	}
	return l.After + 1, nil
}

// tail returns the seq from which the last few selected events follow.
func (l *listing) tail(ctx context.Context, from uint64) (uint64, error) {
	n := uint64(*l.Tail)
	if n == 0 || !l.selects() {
		return max(from, l.last+1-min(n, l.last)), nil
	}
	m, err := l.matcher(ctx, from)
	if err != nil {
		return 0, err
	}
	var seqs []uint64
	err = l.reader.Scan(ctx, from, func(e *events.Event) error {
		matches := m.match(e)
		if matches && e.Seq <= l.last {
			seqs = append(seqs, e.Seq)
			if uint64(len(seqs)) > n {
				seqs = seqs[1:]
			}
		}
		return nil
	})
	if uint64(len(seqs)) == n {
		from = seqs[0]
	}
	return from, l.keepDamage(err)
}

// matcher returns a matcher for the events from a seq on.
func (l *listing) matcher(ctx context.Context, from uint64) (*matcher, error) {
	m := &matcher{LogFilter: &l.LogFilter, inDir: map[string]bool{}}
	if len(l.Dirs) == 0 {
		return m, nil
	}
	before, err := l.ledgersBefore(ctx, from)
	for _, run := range before.Runs {
		m.enter(string(run.ID), run.Dir)
	}
	for _, in := range slices.Concat(before.Active, before.Orphans) {
		m.enter(string(in.ID), in.Dir)
	}
	return m, err
}

func (l *listing) ledgersBefore(ctx context.Context, seq uint64) (_ projector.View, err error) {
	var ledgers projector.Ledgers
	seq = max(seq, l.origin.Seq)
	if seq > 1 {
		err = l.keepDamage(l.reader.Load(ctx, &ledgers, seq-1))
	}
	return ledgers.View(), err
}

// LogPrinter writes events a line each. Every write ends with a line, so a listing
// that is interrupted leaves no half of one.
type LogPrinter struct {
	w     io.Writer
	lines bytes.Buffer
	json  *json.Encoder // nil for lines that people read
}

// NewLogPrinter returns a printer of lines for people, or of JSON objects.
func NewLogPrinter(w io.Writer, asJSON bool) *LogPrinter {
	p := &LogPrinter{w: w}
	if asJSON {
		p.json = json.NewEncoder(text.JSON(&p.lines))
		p.json.SetEscapeHTML(false)
	}
	return p
}

func (p *LogPrinter) print(e *events.Event) error {
	const batch = 32 << 10
	if p.json == nil {
		p.lines.WriteString(replay.Line(e, time.Local))
		p.lines.WriteByte('\n')
	} else if err := p.json.Encode(e); err != nil {
		return err
	}
	if p.lines.Len() < batch {
		return nil
	}
	return p.flush()
}

func (p *LogPrinter) flush() error {
	_, err := p.lines.WriteTo(p.w)
	return err
}
