package logdir

import (
	"io"
	"os"

	"github.com/mcplc/mcplc/store/internal/segment"
)

// Note is the content of the lock file. It is never synced and nothing depends on
// it, but it names a stuck holder and tells how much a destroyed file held.
type Note struct {
	PID  uint32 // of the latest holder
	Turn uint64 // counts the times that the lock was taken
	// Span is what the current file held after the latest commit.
	Span segment.Span
}

// Note reads the note without the lock. It is zero if it cannot be read.
func (d Dir) Note() Note {
	f, err := os.Open(d.path(lockName))
	if err != nil {
		return Note{}
	}
	defer f.Close()
	return readNote(f)
}

const noteSize = 32

func readNote(r io.ReaderAt) Note {
	value := make([]byte, noteSize)
	n, _ := r.ReadAt(value, 0) // a short read fails the CRC
	note, _, _ := segment.Unseal[Note]([]byte(lockName), value[:n])
	return note
}

func (n Note) write(w io.WriterAt) {
	_, _ = w.WriteAt(segment.Seal([]byte(lockName), n, nil), 0) // a full disk must not cost the lock
}
