package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/mcplc/mcplc/events"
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
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot read %s: %w", path, pathErr.Err)
	} else if err != nil {
		return nil, err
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
	h, err := r.open()
	if err != nil {
		return err
	}
	defer h.current.file.Close()
	return use(h)
}

func (r *Reader) open() (*history, error) {
	if r.file == "" {
		return openHistory(r.dir, func() segment.Span { return r.dir.LockInfo().Span })
	}
	f, err := segment.Open(r.file)
	if err != nil {
		return nil, err
	}
	h, err := newHistory("", f, func() segment.Span { return segment.Span{} })
	if err != nil {
		f.Close()
	}
	return h, err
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
		if err := ignoreStop(err); err != nil {
			return err
		}
		return h.err()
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
		if _, err := h.load(ctx, p, upTo); err != nil {
			return err
		}
		return h.err()
	})
}
