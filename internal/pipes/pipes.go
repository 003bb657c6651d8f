// Package pipes makes a server's bytes cheap to pass on.
package pipes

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
	Narrow = 64 << 10
	Wide   = 256 << 10
)

// End is one end of a pipe, or any other file.
type End interface {
	io.ReadWriteCloser
	syscall.Conn
	SetReadDeadline(time.Time) error
	// Interrupt makes a Read that waits, now or later, fail with [os.ErrDeadlineExceeded].
	Interrupt()
}

// busy is how much must pass in pieces that fill a pipe before it is widened. The pages of
// all a user's pipes are rationed, and past the ration new ones come out tiny.
const busy = 1 << 20

// Wrap returns an end that widens its pipe if that proves busy.
func Wrap(f *os.File) End { return &growing{File: f} }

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
	if n >= Narrow && g.bulk.Add(int64(n)) >= busy {
		g.once.Do(func() { widen(g.File) })
	}
}

func (g *growing) Interrupt() { _ = g.SetReadDeadline(time.Unix(1, 0)) } // fails if it is closed

var useBlocking atomic.Bool

// UseBlockingReads has [Stdout] give each pipe a thread from now on. That is for a process with
// one server, whose every reply would otherwise take a detour through Go's poller.
func UseBlockingReads() { useBlocking.Store(true) }

// Stdout is [Wrap] for the reading end of a server's stdout. It takes f over.
func Stdout(f *os.File) End {
	if useBlocking.Load() {
		return makeBlocking(f)
	}
	return Wrap(f)
}
