package caller

import (
	"bytes"
	"io"
	"time"
)

const (
	maxNotices = 64
	flushLimit = time.Second
)

// Notices is a writer for mcplc's own lines that never blocks, because a client
// that does not read stderr must not hold up a stop. It drops what has no room.
type Notices struct {
	queue chan notice
}

type notice struct {
	line    []byte
	reached chan struct{} // set, in place of a line, by Flush
}

// NewNotices returns a writer in front of stderr, for the rest of the process's life.
func NewNotices(stderr io.Writer) *Notices {
	n := &Notices{queue: make(chan notice, maxNotices)}
	go func() {
		for next := range n.queue {
			if next.reached != nil {
				close(next.reached)
			} else {
				_, _ = stderr.Write(next.line) // there is nowhere else to complain
			}
		}
	}()
	return n
}

func (n *Notices) Write(p []byte) (int, error) {
	select {
	case n.queue <- notice{line: bytes.Clone(p)}:
	default:
	}
	return len(p), nil
}

// Flush waits, within a limit, until all that was written is out.
func (n *Notices) Flush() {
	reached, limit := make(chan struct{}), time.After(flushLimit)
	select {
	case n.queue <- notice{reached: reached}:
	case <-limit:
		return
	}
	select {
	case <-reached:
	case <-limit:
	}
}
