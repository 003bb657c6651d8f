package segment

import (
	"fmt"
	"os"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/store/internal/pages"
)

// maxRereads bounds how often a read starts over because a writer changed the file.
const maxRereads = 200

// Visit receives a record and its event, which are valid until it returns.
type Visit func(Record, *events.Event) error

// File reads a file up to the head that it had when it was opened. It takes no
// lock: what a concurrent commit overwrites fails its checks and is read again.
type File struct {
	Head
	// Damage is why the head could not be read. Only Salvage works then.
	Damage error

	file    *os.File
	stamp   pages.Stamp
	db      *pages.DB
	buckets map[string]pages.Bucket
	end     uint64 // the last event in db, which a reread may have taken past the head
}

// Open reads a file's head.
func Open(path string) (*File, error) {
	file, err := statedir.OpenShared(path)
	if err != nil {
		return nil, err
	}
	f := &File{file: file}
	f.Head, err = f.refresh()
	if pages.IsDamage(err) {
		f.Damage = err
	} else if err != nil {
		file.Close()
		return nil, err
	}
	return f, nil
}

// Close closes the file, if there is one.
func (f *File) Close() {
	if f != nil {
		f.file.Close()
	}
}

// Path returns the name by which the file was opened.
func (f *File) Path() string { return f.file.Name() }

// Named reports whether there is a file, and its path still leads to it.
func (f *File) Named() bool {
	if f == nil {
		return false
	}
	named, _ := statedir.StillNamed(f.file) // a path that cannot be read leads nowhere
	return named
}

// Used returns how many bytes of the file its pages take.
func (f *File) Used() int64 { return int64(f.db.Pages * pages.Size) }

// refresh finds the latest commit. It trusts what it read only if no commit came
// between: a reused page could hold the head of a transaction that will yet fail.
func (f *File) refresh() (Head, error) {
	for range maxRereads {
		stamp, err := pages.ReadStamp(f.file)
		if err != nil {
			return Head{}, err
		}
		f.stamp = stamp
		head, err := f.readHead()
		if !f.moved() {
			return head, err
		}
	}
	return Head{}, fmt.Errorf("%s changes too fast to be read", f.Path())
}

func (f *File) moved() bool {
	now, err := pages.ReadStamp(f.file)
	return err == nil && now != f.stamp
}

func (f *File) readHead() (Head, error) {
	info, err := f.file.Stat()
	if err != nil {
		return Head{}, err
	}
	db, err := pages.Open(f.file, info.Size(), &f.stamp)
	if err != nil {
		return Head{}, err
	}
	buckets, err := db.Buckets()
	if err != nil {
		return Head{}, err
	}
	format, err := buckets[metaBucket].Get([]byte(formatKey))
	if err != nil {
		return Head{}, err
	}
	if err := checkFormat(format); err != nil {
		return Head{}, fmt.Errorf("%s: %w", f.Path(), err)
	}
	value, err := buckets[metaBucket].Get([]byte(headKey))
	if err != nil {
		return Head{}, err
	}
	head, _, ok := Unseal[Head]([]byte(headKey), value)
	if !ok || head.First == 0 || head.Last < head.First-1 {
		return Head{}, pages.Damage("the head is missing or unreadable")
	}
	f.db, f.buckets, f.end = db, buckets, head.Last
	return head, nil
}

// retryRead repeats read for as long as a writer may be the cause of the damage it finds.
func (f *File) retryRead(read func() error) error {
	for try := 0; ; try++ {
		err := read()
		if !pages.IsDamage(err) || try == maxRereads || !f.moved() {
			return err
		}
		if _, err := f.refresh(); err != nil {
			return err
		}
	}
}

// Records visits the events from one number to another, both within the head's. It
// stops at the first that is damaged.
func (f *File) Records(from, to uint64, visit Visit) error {
	var (
		e       events.Event
		next    = from
		prev    uint32
		visited error
	)
	step := func(key, value []byte) error {
		r, ok := decodeRecord(key, value, &e)
		if !ok || r.Seq != next || (next > from && r.Prev != prev) || (next == f.Last && r.Sum != f.Sum) {
			return pages.Damagef("event %d fails its check", next)
		}
		next, prev = next+1, r.Sum
		visited = visit(r, &e)
		if visited != nil || next > to {
			return pages.ErrStop
		}
		return nil
	}
	for next <= to && visited == nil {
		err := f.retryRead(func() error {
			start := next
			err := f.buckets[eventsBucket].Walk(eventKey(next), step)
			if next > start {
				return nil // only a place that keeps failing is damaged
			}
			if err == nil {
				return pages.Damagef("event %d is missing", next)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return visited
}

// Checkpoint returns the projection of all events before the file's first.
func (f *File) Checkpoint() (s *State, err error) {
	err = f.retryRead(func() error {
		s, err = f.state(checkpointBucket, []byte(checkpointKey))
		if err == nil && (s == nil || s.Seq != f.First-1) {
			return pages.Damage("the checkpoint is missing")
		}
		return err
	})
	return s, err
}

// Snapshot returns the snapshot that was folded by the given rules, or nil.
func (f *File) Snapshot(revision uint32) (s *State, err error) {
	err = f.retryRead(func() error {
		s, err = f.state(snapshotsBucket, snapshotKey(revision))
		return err
	})
	if err != nil || s == nil || s.Seq < f.First-1 || s.Seq > f.Last {
		return nil, err
	}
	return s, nil
}

func (f *File) state(bucket string, key []byte) (*State, error) {
	value, err := f.buckets[bucket].Get(key)
	if err != nil || value == nil {
		return nil, err
	}
	s, ok := decodeState(key, value)
	if !ok {
		return nil, pages.Damagef("the value in the %s bucket fails its check", bucket)
	}
	return s, nil
}

// Audit checks every page and CRC of the file, unless a writer keeps it from that.
func (f *File) Audit() error {
	err := f.audit(nil, checkpointBucket, snapshotsBucket)
	if pages.IsDamage(err) && f.moved() {
		return nil
	}
	return err
}

// audit checks the list of free pages, the events from a key on, the meta bucket
// and the other buckets named.
func (f *File) audit(from []byte, others ...string) error {
	return f.db.Audit(func() error {
		buckets, err := f.db.Buckets()
		if err != nil {
			return err
		}
		for _, name := range []string{eventsBucket, checkpointBucket} {
			if _, ok := buckets[name]; !ok {
				return pages.Damagef("the %s bucket is missing", name)
			}
		}
		for _, name := range append(others, metaBucket) {
			err := buckets[name].Walk(nil, func(key, value []byte) error {
				if !intact(key, value) {
					return pages.Damagef("a value in the %s bucket fails its check", name)
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
		return f.auditEvents(buckets[eventsBucket], from)
	})
}

func (f *File) auditEvents(bucket pages.Bucket, from []byte) error {
	last := f.First - 1
	err := bucket.Walk(from, func(key, value []byte) error {
		if len(key) != 8 || !intact(key, value) {
			return pages.Damagef("the record with key %x fails its check", key)
		}
		last = order.Uint64(key)
		return nil
	})
	if err == nil && last != f.end {
		return pages.Damagef("the events do not end at %d, as the head says", f.end)
	}
	return err
}
