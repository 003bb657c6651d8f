package platform

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/mcplc/mcplc/platform/internal/proc"
)

type output struct {
	pipe *os.File
	// wake happens once, lest a second Finish interrupt the draining.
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
	o.wake.Do(func() { _ = o.pipe.SetReadDeadline(time.Unix(1, 0)) }) // fails if closed already
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.finished {
		o.drain()
	}
}

// drain moves what is in the pipe now to memory, and closes it. Each step fails only
// if the reader has closed it first.
func (o *output) drain() {
	o.finished = true
	unread := 0
	if conn, err := o.pipe.SyscallConn(); err == nil {
		_ = conn.Control(func(h uintptr) { unread = proc.Unread(h) })
	}
	// The limit is for a spared writer that takes back a write that was waiting for room.
	_ = o.pipe.SetReadDeadline(time.Now().Add(KillLimit))
	_, _ = io.CopyN(&o.leftover, o.pipe, int64(unread))
	_ = o.Close()
}

func (o *output) Close() error {
	if err := o.pipe.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}
