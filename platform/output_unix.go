//go:build unix

package platform

import (
	"bytes"
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// maxLeftover is the most that a pipe holds by default, and so all that a tree can
// have left in it. It keeps a spared writer from holding Finish up.
const maxLeftover = 1 << 20

type output struct {
	pipe *os.File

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
	_ = o.pipe.SetReadDeadline(time.Unix(1, 0)) // wakes a reader; fails if closed already
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.finished {
		o.drain()
	}
}

// drain moves what is in the pipe to memory, without waiting, and closes it.
func (o *output) drain() {
	o.finished = true
	if conn, err := o.pipe.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { // fails if the reader has closed it
			var buf [4096]byte
			for o.leftover.Len() < maxLeftover {
				n, _ := unix.Read(int(fd), buf[:])
				if n <= 0 {
					return
				}
				o.leftover.Write(buf[:n])
			}
		})
	}
	_ = o.Close()
}

func (o *output) Close() error {
	if err := o.pipe.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}
