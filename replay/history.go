// Package replay reads history: the ledgers as they stood at any moment, and
// explanations of what happened, as text or as a page.
//
// Every function takes the path of a state directory, which may be live or read-only,
// or of a copied events.db; one that does not exist yet is an empty history. None
// changes it, signals anything or looks at this machine's processes: that an owner lives,
// it knows from the lock that the owner holds. From a damaged
// log each returns what is readable together with an error that matches
// [store.ErrDamaged] and says what is missing.
package replay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/replay/internal/words"
	"github.com/mcplc/mcplc/store"
)

// History is the stretch of a log that is still kept. It is zero for an empty log.
type History struct {
	// First is above 1 once older events have been dropped. In a file that holds only
	// the ledgers, as one does just after a rotation, it is above Last.
	First  uint64    `json:"first_seq"`
	Begins time.Time `json:"begins,omitzero"`
	Last   uint64    `json:"last_seq"`
}

// source is a log being read.
type source struct {
	path   string
	reader *store.Reader // nil if there is no log
	History
	shortcut *shortcut // nil to read it all
	damage   error
}

func open(path string) (*source, error) {
	reader, err := store.NewReader(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &source{}, nil
	} else if err != nil {
		return nil, err
	}
	s := &source{path: path, reader: reader}
	s.Last, err = reader.Last()
	if err != nil {
		return nil, err
	}
	origin, err := reader.Begins()
	s.First, s.Begins = origin.Seq, origin.Time
	if s.First == 0 && s.Last > 0 {
		s.First = s.Last + 1
	}
	return s, err
}

// keepDamage remembers damage, for the caller to return with its result, and returns any other error.
func (s *source) keepDamage(err error) error {
	if !errors.Is(err, store.ErrDamaged) {
		return err
	}
	s.damage = err
	return nil
}

// checkpoint returns the ledgers from which the kept history goes on.
func (s *source) checkpoint(ctx context.Context) (*projector.Ledgers, error) {
	ledgers := new(projector.Ledgers)
	if s.First <= 1 {
		return ledgers, nil
	}
	return ledgers, s.keepDamage(s.reader.Load(ctx, ledgers, s.First-1))
}

// scan visits the kept events up to the seq upTo, or all of them if it is 0.
func (s *source) scan(ctx context.Context, upTo uint64, visit func(*events.Event)) error {
	if s.reader == nil {
		return nil
	}
	var from uint64 // not First, which is the first that is readable
	if s.shortcut != nil {
		from = s.shortcut.Seq + 1
	}
	return s.keepDamage(s.reader.Scan(ctx, from, func(e *events.Event) error {
		if upTo != 0 && e.Seq > upTo {
			return store.ErrStop
		}
		s.Last = max(s.Last, e.Seq)
		visit(e)
		return nil
	}))
}

// checkTime refuses a time of which the log can say nothing.
func (h History) checkTime(t time.Time, zone *time.Location) error {
	if t.IsZero() || !t.Before(h.Begins) && h.First <= h.Last {
		return nil
	}
	return h.before(words.Stamp(t, zone), zone)
}

func (h History) before(what string, zone *time.Location) error {
	return fmt.Errorf("%s is before the kept history, which %s", what, h.extent(zone))
}

func (h History) note(zone *time.Location) string {
	return "The kept history " + h.extent(zone) + "."
}

func (h History) extent(zone *time.Location) string {
	if h.First > h.Last {
		return fmt.Sprintf("begins after event %d, with nothing readable yet; older events are in the state directory's other files", h.Last)
	}
	return fmt.Sprintf("begins at %s with event %d", words.Stamp(h.Begins, zone), h.First)
}
