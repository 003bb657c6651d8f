package store

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/store/internal/pages"
	"github.com/mcplc/mcplc/store/internal/segment"
)

// repair sets the current file aside and puts one in its place that has all that is
// readable of it, under a new epoch. f is nil if the file was deleted. repair closes it.
func (l *Log) repair(f *segment.File, cause error) error {
	defer f.Close()
	h, err := newHistory(l.dir, f, l.known)
	if err != nil {
		return err
	}
	p := h.current
	if p.salvaged == nil {
		var damage *damageError
		if errors.As(cause, &damage) {
			cause = pages.Damage(strings.TrimPrefix(strings.Join(damage.causes, "; "), p.name+": "))
		}
		if err := h.salvage(p, p.Span, cause); err != nil {
			return err
		}
	}
	now := time.Now()
	record := events.Event{Kind: events.LogDamaged, Time: now, Reason: strings.Join(h.damage.causes, "; ")}
	checkpoint, err := l.tail.useAsScratch(func(into Projection) (*segment.State, error) {
		return h.restoreCheckpoint(context.Background(), into, p)
	})
	if err != nil {
		return err
	}
	keepAs := ""
	if f != nil {
		keepAs = l.dir.AsidePath(now)
		record.File = filepath.Base(keepAs)
	} else if firsts, err := h.archives(p.First); err == nil && len(firsts) == 0 {
		// With nothing left before it there is no gap to fill: history begins anew.
		record.Lost, p.First, checkpoint.Seq = p.Last+1-p.First, p.Last+1, p.Last
	}
	return l.dir.Replace(keepAs, func(path string) error {
		return segment.Create(path, *checkpoint, func(commit func(segment.Batch) error) error {
			return copySalvaged(p, record, commit)
		})
	})
}

// useAsScratch lets use overwrite the projection, and then puts its content back.
func (t *tail) useAsScratch(use func(Projection) (*segment.State, error)) (*segment.State, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	content, err := t.projection.Snapshot()
	if err != nil {
		return nil, err
	}
	s, err := use(t.projection)
	return s, errors.Join(err, t.projection.Restore(content))
}

// copySalvaged commits what was salvaged of a file, a placeholder for each event that is lost,
// and then the record of the damage.
func copySalvaged(p *part, record events.Event, commit func(segment.Batch) error) error {
	c := copier{commit: commit}
	c.Head = segment.Head{Epoch: newEpoch(), Since: p.Last + 1, First: p.First, Last: p.First - 1}
	// A placeholder takes the time of its neighbour, so that searches by time hold.
	var when time.Time
	fill := func(upTo uint64, next time.Time) error {
		if when.IsZero() {
			when = next
		}
		for ; c.Head.Last < upTo; record.Lost++ {
			if err := c.addEvent(events.Event{Kind: events.Lost, Time: when}); err != nil {
				return err
			}
		}
		when = next
		return nil
	}
	err := p.salvaged.Records(p.First, p.Last, func(r segment.Record, e *events.Event) error {
		if err := fill(r.Seq-1, e.Time); err != nil {
			return err
		}
		return c.add(r.Payload)
	})
	if err != nil {
		return err
	}
	if err := fill(p.Last, record.Time); err != nil {
		return err
	}
	if err := c.addEvent(record); err != nil {
		return err
	}
	return commit(c.Batch)
}

// copier commits records in batches of a bounded size.
type copier struct {
	segment.Batch
	commit  func(segment.Batch) error
	flushed uint64
}

func (c *copier) addEvent(e events.Event) error {
	e.Seq = c.Head.Last + 1
	payload, err := events.Encode(&e)
	if err != nil {
		return err
	}
	return c.add(payload)
}

func (c *copier) add(payload []byte) error {
	c.Entries = append(c.Entries, c.Head.Add(payload))
	if c.Head.Bytes-c.flushed < maxBatchBytes {
		return nil
	}
	err := c.commit(c.Batch)
	c.Entries, c.flushed = nil, c.Head.Bytes
	return err
}
