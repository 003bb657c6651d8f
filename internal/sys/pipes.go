package sys

import (
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// What a pipe holds to begin with, and once it has proved busy.
const (
	NarrowPipe = 64 << 10
	WidePipe   = 256 << 10
)

// Pipe is one end of a pipe, or any other file.
type Pipe interface {
	io.ReadWriteCloser
	syscall.Conn
	SetReadDeadline(time.Time) error
	// Interrupt makes a Read that waits, now or later, fail with [os.ErrDeadlineExceeded].
	Interrupt()
}

// widenAfter is how much must pass in pieces that fill a pipe before it is widened. The pages of
// all a user's pipes are rationed, and past the ration new ones come out tiny.
const widenAfter = 1 << 20

// WrapPipe returns an end that widens its pipe if that proves busy.
func WrapPipe(f *os.File) Pipe { return &wideningPipe{File: f} }

type wideningPipe struct {
	*os.File
	bulkBytes atomic.Int64
	once      sync.Once
}

func (g *wideningPipe) Read(p []byte) (int, error) {
	n, err := g.File.Read(p)
	g.noteTransfer(n)
	return n, err
}

func (g *wideningPipe) Write(p []byte) (int, error) {
	g.noteTransfer(len(p))
	return g.File.Write(p)
}

func (g *wideningPipe) noteTransfer(n int) {
	if n < NarrowPipe {
		return
	}
	total := g.bulkBytes.Add(int64(n))
	if total >= widenAfter {
		g.once.Do(func() { widen(g.File) })
	}
}

func (g *wideningPipe) Interrupt() { _ = g.SetReadDeadline(time.Unix(1, 0)) } // fails if it is closed

var useBlocking atomic.Bool

// UseBlockingReads has [WrapStdout] give each pipe a thread from now on. That is for a process with
// one server, whose every reply would otherwise take a detour through Go's poller.
func UseBlockingReads() { useBlocking.Store(true) }

// WrapStdout is [WrapPipe] for the reading end of a server's stdout. It takes f over.
func WrapStdout(f *os.File) Pipe {
	if useBlocking.Load() {
		return makeBlocking(f)
	}
	return WrapPipe(f)
}
