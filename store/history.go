package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/store/internal/logdir"
	"github.com/mcplc/mcplc/store/internal/pages"
	"github.com/mcplc/mcplc/store/internal/segment"
)

// history is one read of the log's files, up to where the log ended when the read
// began. It reads around damage and keeps a note of it.
type history struct {
	dir     logdir.Dir // empty for a single file
	current *part
	damage  damageError
	// resumed says that this read goes on from another, so that what retention has
	// dropped between the two is missing.
	resumed bool
}

// part is one file of a history.
type part struct {
	segment.Span
	name     string
	file     *segment.File     // nil if there is none
	salvaged *segment.Salvaged // set once the file proved damaged
}

// openHistory is newHistory for a caller that does not hold the lock, and must close the
// current file.
func openHistory(dir logdir.Dir, known func() segment.Span) (*history, error) {
	for again := true; ; again = false {
		f, err := dir.Open()
		if err != nil {
			return nil, err
		}
		h, err := newHistory(dir, f, known)
		if err != nil {
			f.Close()
			return nil, err
		}
		// What is known may be of a file that a writer has put in place just now, and
		// then its events would pass for lost.
		if h.err() == nil || !again || f.Named() {
			return h, nil
		}
		f.Close()
	}
}

// newHistory starts from the current file, which may be nil and stays the caller's
// to close. known is what that file held according to a source outside it.
func newHistory(dir logdir.Dir, f *segment.File, known func() segment.Span) (*history, error) {
	h := &history{dir: dir, current: &part{name: filepath.Base(dir.Current()), file: f}}
	if f != nil {
		h.current.name = filepath.Base(f.Path())
		if f.Damage == nil {
			h.current.Span = segment.Span{First: f.First, Last: f.Last}
			return h, nil
		}
	}
	hint, err := h.afterArchives(known())
	if err != nil {
		return nil, err
	}
	if f != nil {
		return h, h.salvage(h.current, hint, f.Damage)
	}
	h.current.salvaged, err = f.Salvage(hint)
	h.current.Span = h.current.salvaged.Span
	if h.current.Last > 0 {
		h.addCause(h.current.name, errors.New("the file was deleted"))
	}
	return h, err
}

// afterArchives corrects a hint about the current file by where the rotated ones end.
func (h *history) afterArchives(hint segment.Span) (segment.Span, error) {
	firsts, err := h.archives(^uint64(0))
	if err != nil || len(firsts) == 0 {
		return hint, err
	}
	aside := history{dir: h.dir} // damage to that file is not this read's concern yet
	newest, err := aside.openArchive(firsts[len(firsts)-1], 0)
	if err != nil {
		return hint, err
	}
	defer newest.file.Close()
	hint.First = max(hint.First, newest.Last+1)
	return hint, nil
}

// archives lists the rotated files that begin before an event.
func (h *history) archives(before uint64) ([]uint64, error) {
	if h.dir == "" {
		return nil, nil
	}
	firsts, err := h.dir.Archives()
	n, _ := slices.BinarySearch(firsts, before)
	return firsts[:n], err
}

// openArchive opens a rotated file that should reach up to event last. One that
// retention has just removed comes back empty.
func (h *history) openArchive(first, last uint64) (*part, error) {
	path := h.dir.ArchivePath(first)
	f, err := segment.Open(path)
	p := &part{name: filepath.Base(path), file: f, Span: segment.Span{First: first, Last: first - 1}}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		p.salvaged, err = f.Salvage(p.Span)
	case err == nil && f.Damage != nil:
		err = h.salvage(p, segment.Span{First: first, Last: last}, f.Damage)
	case err == nil:
		p.Span = segment.Span{First: f.First, Last: f.Last}
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return p, nil
}

// salvage recovers what is readable of a file if cause is damage, and else returns cause.
func (h *history) salvage(p *part, hint segment.Span, cause error) (err error) {
	if !pages.IsDamage(cause) {
		return cause
	}
	if p.salvaged == nil {
		p.salvaged, err = p.file.Salvage(hint)
		if err != nil {
			return err
		}
		p.Span = p.salvaged.Span
	}
	h.addCause(p.name, cause)
	return nil
}

func (h *history) addCause(name string, cause error) {
	var damage pages.Damage
	if errors.As(cause, &damage) {
		cause = damage
	}
	if line := fmt.Sprintf("%s: %v", name, cause); !slices.Contains(h.damage.causes, line) {
		h.damage.causes = append(h.damage.causes, line)
	}
}

func (h *history) addGap(first, last uint64) {
	if first <= last {
		h.damage.missing = append(h.damage.missing, gap{first, last})
	}
}

// skipFiles notes the events between two files.
func (h *history) skipFiles(first, last uint64) {
	h.addGap(first, last)
	if first <= last && h.pruned(first) {
		h.damage.dropped++
	}
}

// pruned reports whether retention explains why the file of an event is gone. It takes
// the oldest first, so no earlier file may be left.
func (h *history) pruned(seq uint64) bool {
	earlier, err := h.archives(seq + 1)
	return err == nil && len(earlier) == 0
}

// err returns the damage that was met, if any.
func (h *history) err() error {
	if len(h.damage.causes)+len(h.damage.missing) == 0 {
		return nil
	}
	return &h.damage
}

// parts calls use for each file in order, from the one that holds an event, or from
// the oldest.
func (h *history) parts(from uint64, use func(*part) error) error {
	if from >= h.current.First {
		return use(h.current)
	}
	firsts, err := h.archives(h.current.First)
	if err != nil {
		return err
	}
	for i, first := range firsts {
		last := h.current.First - 1
		if i+1 < len(firsts) {
			last = firsts[i+1] - 1
		}
		if last < from {
			continue
		}
		p, err := h.openArchive(first, last)
		if err != nil {
			return err
		}
		if p.file == nil {
			continue
		}
		p.Last = min(p.Last, last)
		err = use(p)
		p.file.Close()
		if err != nil {
			return err
		}
	}
	return use(h.current)
}

// scan visits the events from one on. What comes before the oldest file is not missing
// from a first read.
func (h *history) scan(ctx context.Context, from uint64, visit segment.Visit) error {
	begun := h.resumed
	return h.parts(from, func(p *part) error {
		if begun {
			h.skipFiles(from, p.First-1)
		}
		begun, from = true, max(from, p.First)
		err := h.records(ctx, p, from, p.Last, visit)
		from = max(from, p.Last+1)
		return err
	})
}

// records visits what is readable of some events of one file.
func (h *history) records(ctx context.Context, p *part, next, last uint64, visit segment.Visit) error {
	step := func(r segment.Record, e *events.Event) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		h.addGap(next, r.Seq-1)
		next = r.Seq + 1
		return visit(r, e)
	}
	if p.salvaged == nil {
		err := p.file.Records(next, last, step)
		if !pages.IsDamage(err) {
			return err
		}
		if err := h.salvage(p, p.Span, err); err != nil {
			return err
		}
	}
	if err := p.salvaged.Records(next, last, step); err != nil {
		return err
	}
	h.addGap(next, last)
	return nil
}

// errBeforeHistory says that retention has dropped the events that a load needs.
var errBeforeHistory = errors.New("the kept history begins later")

// load makes into the projection after event upTo, and returns the state that it
// started from.
func (h *history) load(ctx context.Context, into Projection, upTo uint64) (start *segment.State, err error) {
	err = h.parts(upTo+1, func(p *part) error {
		if upTo < p.First-1 {
			return fmt.Errorf("no ledgers for event %d: %w, at event %d", upTo, errBeforeHistory, p.First)
		}
		start, err = h.loadPart(ctx, into, p, upTo)
		if err != nil {
			return err
		}
		h.addGap(p.Last+1, upTo)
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
	restored := false
	if start != nil && start.Seq <= upTo {
		restored = into.Restore(start.Data) == nil
	}
	if !restored {
		start, err = h.restoreCheckpoint(ctx, into, p)
		if err != nil {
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
	if p.salvaged != nil {
		return nil, nil
	}
	s, err := p.file.Snapshot(revision)
	return s, h.salvage(p, p.Span, err)
}

// checkpoint returns a file's checkpoint, or nil if it is lost.
func (h *history) checkpoint(p *part) (*segment.State, error) {
	if p.salvaged == nil {
		s, err := p.file.Checkpoint()
		if !pages.IsDamage(err) {
			return s, err
		}
		if err := h.salvage(p, p.Span, err); err != nil {
			return nil, err
		}
	}
	return p.salvaged.Checkpoint, nil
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
		s.Data, err = into.Snapshot()
		if err != nil {
			return err
		}
		return ErrStop
	})
	return s, ignoreStop(err)
}
