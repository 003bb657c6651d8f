package segment

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/store/internal/pages"
)

// ErrBusy says that a program that ignores the lock file has the file open.
var ErrBusy = errors.New("another program has it open; close that program")

// Batch is what one commit writes.
type Batch struct {
	Head     Head // after the entries
	Entries  []Entry
	Snapshot *State // optional
}

// CheckAppend reads every page that bbolt would for [File.Append], so that bbolt
// never meets a damaged one. The caller holds the lock from before Open.
func (f *File) CheckAppend() error { return f.audit(eventKey(f.Last)) }

// CheckSnapshots does the same for a batch with a snapshot.
func (f *File) CheckSnapshots() error { return f.audit(eventKey(f.Last), snapshotsBucket) }

// Append commits a batch durably. The file grows in steps of the given size. After
// an error the batch may or may not be in it.
func (f *File) Append(b Batch, growth int) error {
	return withDB(f.Path(), 0, func(db *bolt.DB) error {
		db.AllocSize = growth
		return update(db, func(tx *bolt.Tx) error {
			if uint64(tx.ID()) != f.db.Txid+1 {
				return errors.New("it changed while it was locked")
			}
			return put(tx, b)
		})
	})
}

// Create writes a new file and syncs it. fill commits its content, in as many
// batches as it likes but at least one.
func Create(path string, checkpoint State, fill func(commit func(Batch) error) error) error {
	return withDB(path, os.O_CREATE|os.O_EXCL, func(db *bolt.DB) error {
		db.NoSync, db.NoGrowSync = true, true // nothing counts before the sync below
		err := update(db, func(tx *bolt.Tx) error {
			return errors.Join(
				putIn(tx, metaBucket, sealed([]byte(formatKey), uint32(Format), nil)),
				putIn(tx, checkpointBucket, sealed([]byte(checkpointKey), checkpoint.Mark, checkpoint.Data)),
			)
		})
		if err != nil {
			return err
		}
		err = fill(func(b Batch) error { return update(db, func(tx *bolt.Tx) error { return put(tx, b) }) })
		if err != nil {
			return err
		}
		return db.Sync()
	})
}

func sealed[T any](key []byte, fields T, rest []byte) Entry {
	return Entry{key, Seal(key, fields, rest)}
}

func put(tx *bolt.Tx, b Batch) error {
	if s := b.Snapshot; s != nil {
		if err := putIn(tx, snapshotsBucket, sealed(snapshotKey(s.Revision), s.Mark, s.Data)); err != nil {
			return err
		}
	}
	if err := putIn(tx, eventsBucket, b.Entries...); err != nil {
		return err
	}
	b.Head.Written = time.Now().UnixNano()
	return putIn(tx, metaBucket, sealed([]byte(headKey), b.Head, nil))
}

func putIn(tx *bolt.Tx, name string, entries ...Entry) error {
	bucket, err := tx.CreateBucketIfNotExists([]byte(name))
	if err != nil {
		return err
	}
	bucket.FillPercent = 1 // nothing is ever inserted between two events
	for _, e := range entries {
		if err := bucket.Put(e.key, e.value); err != nil {
			return err
		}
	}
	return nil
}

// update is db.Update, but after a panic it reads no page while it rolls back.
func update(db *bolt.DB, write func(*bolt.Tx) error) error {
	tx, err := db.Begin(true)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // fails only after a commit
	if err := write(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// withDB opens the file in bbolt for one use. A file can still be cut short, or a
// disk fail, under bbolt's memory map; that fault becomes an error.
func withDB(path string, create int, use func(*bolt.DB) error) (err error) {
	var file *os.File
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			// A leaked memory map would keep bbolt's lock for good.
			_ = statedir.ReleaseLock(file) // fails if bbolt has closed the file itself
			err = fmt.Errorf("bbolt failed: %v", cause)
		}
	}()
	db, err := bolt.Open(path, 0o600, &bolt.Options{
		PageSize: pages.Size,
		Timeout:  time.Second,
		OpenFile: func(name string, _ int, mode fs.FileMode) (_ *os.File, err error) {
			file, err = os.OpenFile(name, os.O_RDWR|create, mode)
			return file, err
		},
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return ErrBusy
	} else if err != nil {
		return err
	}
	defer db.Close() // what was synced stays so, whether or not this fails
	return use(db)
}
