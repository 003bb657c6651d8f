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

// busy is how much must pass in pieces that fill a pipe before it is widened. The pages of
// all a user's pipes are rationed, and past the ration new ones come out tiny.
const busy = 1 << 20

// WrapPipe returns an end that widens its pipe if that proves busy.
func WrapPipe(f *os.File) Pipe { return &growing{File: f} }

type growing struct {
	*os.File
	bulk atomic.Int64
	once sync.Once
}

func (g *growing) Read(p []byte) (int, error) {
	n, err := g.File.Read(p)
	g.carries(n)
	return n, err
}

func (g *growing) Write(p []byte) (int, error) {
	g.carries(len(p))
	return g.File.Write(p)
}

func (g *growing) carries(n int) {
	if n >= NarrowPipe && g.bulk.Add(int64(n)) >= busy {
		g.once.Do(func() { widen(g.File) })
	}
}

func (g *growing) Interrupt() { _ = g.SetReadDeadline(time.Unix(1, 0)) } // fails if it is closed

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
