package wrapper

import (
	"bytes"
	"io"
	"time"

	"github.com/mcplc/mcplc/internal/wait"
)

// Notices is a writer for mcplc's own lines that never blocks, because a client
// that does not read stderr must not hold up a stop. It drops what has no room.
type Notices struct{ queue *wait.Queue[[]byte] }

// NewNotices returns a writer in front of stderr, until it is flushed.
func NewNotices(stderr io.Writer) *Notices {
	return &Notices{wait.NewQueue(64, func(line []byte) {
		_, _ = stderr.Write(line) // there is nowhere else to complain
	})}
}

func (n *Notices) Write(p []byte) (int, error) {
	n.queue.Offer(bytes.Clone(p), 0)
	return len(p), nil
}

// Flush waits, within a limit, until all that was written is out. It is the writer's end.
func (n *Notices) Flush() {
	n.queue.Close()
	wait.Within(time.Second, n.queue.Done())
}
