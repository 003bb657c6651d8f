package segment

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/store/internal/pages"
)

// Span is a range of events, both ends included. Zeros mean that it is unknown.
type Span struct{ First, Last uint64 }

// Salvaged is what can still be read of a damaged file.
type Salvaged struct {
	// Span is what the file held, as far as anything tells.
	Span
	// Checkpoint is nil if it was lost.
	Checkpoint *State
	// Recognised says that something in the file is part of a log.
	Recognised bool

	file  *File
	found []found // in order; after choose, one for each event
}

type found struct {
	seq       uint64
	offset    int64
	size      int
	sum, prev uint32
}

// Salvage searches the whole file for intact records, so that a bad page costs no
// more than the records on it. hint is what the file is known to have held; it counts
// where the head is lost. A nil file gives an empty result.
func (f *File) Salvage(hint Span) (*Salvaged, error) {
	r := &Salvaged{file: f}
	var head Head
	if f != nil {
		var err error
		head, err = r.carve()
		if err != nil {
			return nil, err
		}
	}
	if f != nil && f.Damage == nil {
		head, r.Span = f.Head, Span{f.First, f.Last}
	} else {
		r.estimate(head, hint)
	}
	r.choose(head)
	if r.Checkpoint != nil && r.Checkpoint.Seq != r.First-1 {
		r.Checkpoint = nil
	}
	return r, nil
}

// carve collects every intact value, and returns the latest of the heads among them.
func (r *Salvaged) carve() (latest Head, err error) {
	info, err := r.file.file.Stat()
	if err != nil {
		return latest, err
	}
	var newer error
	var e events.Event
	err = pages.Carve(r.file.file, info.Size(), func(key, value []byte, offset int64) {
		if !intact(key, value) {
			return
		}
		switch string(key) {
		case formatKey:
			if err := checkFormat(value); errors.Is(err, ErrNewerFormat) {
				newer = fmt.Errorf("%s: %w", r.file.Path(), err)
			}
		case headKey:
			if head, _, ok := Unseal[Head](key, value); ok && cmp.Or(cmp.Compare(head.Written, latest.Written), cmp.Compare(head.Last, latest.Last)) > 0 {
				latest = head
			}
		case checkpointKey:
			if s, ok := decodeState(key, bytes.Clone(value)); ok {
				r.Checkpoint = s
			}
		default:
			record, ok := decodeRecord(key, value, &e)
			if !ok {
				return
			}
			r.found = append(r.found, found{record.Seq, offset, len(value), record.Sum, record.Prev})
		}
		r.Recognised = true
	})
	slices.SortFunc(r.found, func(a, b found) int { return cmp.Or(cmp.Compare(a.seq, b.seq), cmp.Compare(a.sum, b.sum)) })
	r.found = slices.CompactFunc(r.found, func(a, b found) bool { return a.seq == b.seq && a.sum == b.sum })
	return latest, cmp.Or(err, newer)
}

// estimate finds the span of a file whose current head is lost.
func (r *Salvaged) estimate(head Head, hint Span) {
	switch {
	case head.First > 0:
		r.First = head.First
	case r.Checkpoint != nil:
		r.First = r.Checkpoint.Seq + 1
	case len(r.found) > 0 && (hint.First == 0 || r.found[0].seq < hint.First):
		r.First = r.found[0].seq
	default:
		r.First = max(hint.First, 1)
	}
	r.Last = head.Last
	if hint.First == r.First {
		r.Last = max(r.Last, hint.Last)
	}
	if r.Last == 0 && len(r.found) > 0 {
		r.Last = r.found[len(r.found)-1].seq
	}
	r.Last = max(r.Last, r.First-1)
	// What lies beyond counts only if it follows on: else a failed commit left it.
	for _, next := range r.found {
		follows := func(f found) bool { return f.sum == next.prev }
		if next.seq == r.Last+1 && (next.seq == r.First || slices.ContainsFunc(r.candidates(r.Last), follows)) {
			r.Last++
		}
	}
}

func (r *Salvaged) candidates(seq uint64) []found {
	from := sort.Search(len(r.found), func(i int) bool { return r.found[i].seq >= seq })
	to := sort.Search(len(r.found), func(i int) bool { return r.found[i].seq > seq })
	return r.found[from:to]
}

// choose follows the chain back from the end. Where it is broken, a record counts
// only if no other claims its number.
func (r *Salvaged) choose(head Head) {
	var chosen []found
	wantSeq, wantSum := head.Last, head.Sum
	for _, f := range slices.Backward(r.found) {
		if f.seq < r.First || f.seq > r.Last {
			continue
		}
		if (f.seq == wantSeq && f.sum == wantSum) || (f.seq != wantSeq && len(r.candidates(f.seq)) == 1) {
			chosen = append(chosen, f)
			wantSeq, wantSum = f.seq-1, f.prev
		}
	}
	slices.Reverse(chosen)
	r.found = chosen
}

// Records visits what is left of the events from one number to another.
func (r *Salvaged) Records(from, to uint64, visit Visit) error {
	var e events.Event
	var value []byte
	for _, f := range r.found {
		if f.seq < from || f.seq > to {
			continue
		}
		value = slices.Grow(value[:0], f.size)[:f.size]
		if _, err := r.file.file.ReadAt(value, f.offset); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		var err error
		if record, ok := decodeRecord(eventKey(f.seq), value, &e); ok && record.Sum == f.sum {
			err = visit(record, &e)
		} else if r.file.Damage == nil { // a writer has moved it since
			err = r.file.Records(f.seq, f.seq, visit)
		}
		if err != nil && !pages.IsDamage(err) {
			return err
		}
	}
	return nil
}
