package wrapper

import (
	"bytes"
	"io"
	"time"

	"github.com/mcplc/mcplc/internal/wait"
)

const (
	maxNotices = 64
	flushLimit = time.Second
)

// Notices is a writer for mcplc's own lines that never blocks, because a client
// that does not read stderr must not hold up a stop. It drops what has no room.
type Notices struct {
	stderr io.Writer
	queue  chan func()
}

// NewNotices returns a writer in front of stderr, for the rest of the process's life.
func NewNotices(stderr io.Writer) *Notices {
	n := &Notices{stderr: stderr, queue: make(chan func(), maxNotices)}
	go func() {
		for next := range n.queue {
			next()
		}
	}()
	return n
}

func (n *Notices) Write(p []byte) (int, error) {
	line := bytes.Clone(p)
	select {
	case n.queue <- func() { _, _ = n.stderr.Write(line) }: // there is nowhere else to complain
	default:
	}
	return len(p), nil
}

// Flush waits, within a limit, until all that was written is out.
func (n *Notices) Flush() {
	reached, deadline := make(chan struct{}), time.Now().Add(flushLimit)
	select {
	case n.queue <- func() { close(reached) }:
		wait.Within(time.Until(deadline), reached)
	case <-time.After(flushLimit):
	}
}
