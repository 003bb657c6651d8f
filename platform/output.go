package platform

import (
	"bytes"
	"errors"
	"os"
	"sync"
	"time"
)

// fullPipe is what a pipe holds to begin with.
const fullPipe = 64 << 10

// output is an [Output] on a pipe that takes deadlines.
type output struct {
	pipe *os.File
	// wake happens once, lest a second Finish interrupt the draining.
	wake sync.Once
	busy sync.Once

	mu       sync.Mutex
	finished bool
	leftover bytes.Buffer
}

func (o *output) Read(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.finished {
		if n, err := o.pipe.Read(p); !errors.Is(err, os.ErrDeadlineExceeded) {
			if n >= fullPipe {
				o.busy.Do(func() { widen(o.pipe) })
			}
			return n, err
		}
		o.drain()
	}
	return o.leftover.Read(p)
}

func (o *output) Finish() {
	o.wake.Do(func() { _ = o.pipe.SetReadDeadline(time.Unix(1, 0)) }) // fails if closed already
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
