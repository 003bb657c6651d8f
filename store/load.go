package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/store/internal/pages"
	"github.com/mcplc/mcplc/store/internal/segment"
)

// errBeforeHistory says that retention has dropped the events that a load needs.
var errBeforeHistory = errors.New("the kept history begins later")

// load makes into the projection after event upTo, and returns the state that it
// started from.
func (h *history) load(ctx context.Context, into Projection, upTo uint64) (start *segment.State, err error) {
	err = h.parts(upTo+1, func(p *part) error {
		if upTo < p.First-1 {
			return fmt.Errorf("no ledgers for event %d: %w, at event %d", upTo, errBeforeHistory, p.First)
		}
		if start, err = h.loadPart(ctx, into, p, upTo); err != nil {
			return err
		}
		h.miss(p.Last+1, upTo)
		return ErrStop
	})
	return start, ignoreStop(err)
}

func ignoreStop(err error) error {
	if errors.Is(err, ErrStop) {
		return nil
	}
	return err
}

func (h *history) loadPart(ctx context.Context, into Projection, p *part, upTo uint64) (*segment.State, error) {
	start, err := h.snapshot(p, into.Revision())
	if err != nil {
		return nil, err
	}
	if start == nil || start.Seq > upTo || into.Restore(start.Data) != nil {
		if start, err = h.restoreCheckpoint(ctx, into, p); err != nil {
			return nil, err
		}
	}
	return start, h.records(ctx, p, start.Seq+1, min(upTo, p.Last), func(_ segment.Record, e *events.Event) error {
		into.Apply(e)
		return nil
	})
}

// snapshot returns a file's snapshot, or nil. That of a damaged file is not used,
// since it may know what the events that are left do not.
func (h *history) snapshot(p *part, revision uint32) (*segment.State, error) {
	if p.remains != nil {
		return nil, nil
	}
	s, err := p.file.Snapshot(revision)
	return s, h.salvage(p, p.Span, err)
}

// checkpoint returns a file's checkpoint, or nil if it is lost.
func (h *history) checkpoint(p *part) (*segment.State, error) {
	if p.remains == nil {
		s, err := p.file.Checkpoint()
		if !pages.IsDamage(err) {
			return s, err
		}
		if err := h.salvage(p, p.Span, err); err != nil {
			return nil, err
		}
	}
	return p.remains.Checkpoint, nil
}

// restoreCheckpoint makes into the projection before a file's first event. If the
// checkpoint is lost, it is folded again from the file before, or else left empty.
func (h *history) restoreCheckpoint(ctx context.Context, into Projection, p *part) (*segment.State, error) {
	s, err := h.checkpoint(p)
	if err != nil {
		return nil, err
	}
	if s != nil {
		if err := into.Restore(s.Data); err != nil {
			return nil, fmt.Errorf("cannot use the checkpoint of %s: %w; upgrade mcplc or use another state directory", p.name, err)
		}
		return s, nil
	}
	s = &segment.State{Mark: segment.Mark{Seq: p.First - 1, Revision: into.Revision()}}
	if err := into.Restore(nil); err != nil || s.Seq == 0 {
		return s, err
	}
	err = h.parts(s.Seq, func(before *part) error {
		if before.First >= p.First {
			return ErrStop
		}
		if _, err := h.loadPart(ctx, into, before, s.Seq); err != nil {
			return err
		}
		if s.Data, err = into.Snapshot(); err != nil {
			return err
		}
		return ErrStop
	})
	return s, ignoreStop(err)
}
