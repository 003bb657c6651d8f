package platform

import (
	"bytes"
	"errors"
	"os"
	"sync"

	"github.com/mcplc/mcplc/internal/sys"
)

// output is an [Output] on a pipe.
type output struct {
	pipe sys.Pipe
	// wake happens once, so that a second Finish does not interrupt the draining.
	wake sync.Once

	mu       sync.Mutex
	finished bool
	leftover bytes.Buffer
}

func (o *output) Read(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.finished {
		if n, err := o.pipe.Read(p); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		o.drain()
	}
	return o.leftover.Read(p)
}

func (o *output) Finish() {
	o.wake.Do(o.pipe.Interrupt)
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.finished {
		o.drain()
	}
}

func (o *output) Close() error {
	if err := o.pipe.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}
