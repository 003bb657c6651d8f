package store

import (
	"math/bits"

	"github.com/mcplc/mcplc/store/internal/pages"
	"github.com/mcplc/mcplc/store/internal/segment"
)

// The bounds of one file's size. Opening costs the same for any, but a repair and a
// load of an earlier moment read a whole file.
const (
	minFileLimit = 64 << 10
	maxFileLimit = 32 << 20
)

// fileLimit is the size of a full file: about an eighth of the history, and a power
// of two because on Windows bbolt knows no other sizes.
func (l *Log) fileLimit() int64 {
	return min(max(int64(1)<<(bits.Len64(uint64(l.options.History/8))-1), minFileLimit), maxFileLimit)
}

// growth is the step in which a file grows. Each step costs a sync.
func (l *Log) growth() int { return int(l.fileLimit() / 32) }

// maintain rotates and prunes after a commit to f. The commit stands whether or not
// that works, and a rotation that failed is tried again after the next.
func (l *Log) maintain(f *segment.File, b *batch) {
	used := int64(b.Head.Bytes)
	if f != nil {
		used += f.Used() - int64(f.Bytes)
	}
	if b.Snapshot != nil {
		used += int64(len(b.Snapshot.Data))
	}
	// A file must hold more than its checkpoint, or each commit would rotate it.
	full := used >= l.fileLimit()/8*7 && b.Head.Bytes >= l.tail.storedSize
	// A kill may have come between the last rotation and its pruning.
	if (full && l.rotate() == nil) || (f != nil && f.Last < f.First) {
		// Beside its events a file holds a checkpoint, a snapshot and the room of the last.
		reserve := max(l.fileLimit(), 6*int64(l.tail.storedSize)) + pages.Size // for the lock file
		_ = l.dir.Prune(l.tail.at.First, l.options.History-reserve)
	}
}

// rotate archives the current file and starts its successor with a checkpoint.
func (l *Log) rotate() error {
	head := l.tail.at
	head.First, head.Bytes = head.Last+1, 0
	checkpoint, err := l.tail.state(head)
	if err != nil {
		return err
	}
	err = l.dir.Replace(l.dir.ArchivePath(l.tail.at.First), func(path string) error {
		return segment.Create(path, *checkpoint, func(commit func(segment.Batch) error) error {
			return commit(segment.Batch{Head: head})
		})
	})
	if err != nil {
		return err
	}
	l.tail.at = head
	l.tail.stored(checkpoint)
	return nil
}
