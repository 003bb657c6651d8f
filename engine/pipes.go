package engine

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/stderrlog"
	"github.com/mcplc/mcplc/internal/wait"
)

// stdin passes the caller's bytes to the server, and shows them to the tracker.
type stdin struct {
	server *Server
	pipe   io.WriteCloser // nil if adopted
	once   sync.Once
	// writing is held during a write, and guards midLine.
	writing sync.Mutex
	midLine bool
}

func (in *stdin) Write(p []byte) (int, error) {
	if wait.Closed(in.server.stopping) { // a cancellation that ends a drain must not close the pipe on itself
		defer in.server.frames.Hold()()
	}
	if in.pipe == nil || !in.server.frames.Sent(p) {
		return 0, ErrStopped
	}
	in.writing.Lock()
	defer in.writing.Unlock()
	if len(p) > 0 {
		in.midLine = p[len(p)-1] != '\n'
	}
	return in.pipe.Write(p)
}

func (in *stdin) Close() error {
	if in.pipe != nil {
		in.server.frames.HangUp()
		in.server.send(lifecycle.StdinClosed{Exiting: in.server.exiting()})
		in.closePipe()
	}
	return nil
}

// Tracker implements [frames.Tracked].
func (in *stdin) Tracker() *frames.Tracker { return in.server.frames }

func (in *stdin) closePipe() {
	if in.pipe != nil {
		in.once.Do(func() { _ = in.pipe.Close() }) // a pipe has nothing to flush
	}
}

// stdout passes the server's bytes to the caller, and shows them to the tracker.
type stdout struct {
	server *Server
	pipe   io.ReadCloser // nil if adopted
	// closed is closed when the pipe's end has been read, and mayEnd when the caller may hear of it.
	closed, mayEnd    chan struct{}
	noteEnd, allowEnd func()
}

func newStdout(s *Server) *stdout {
	out := &stdout{server: s, closed: make(chan struct{}), mayEnd: make(chan struct{})}
	out.allowEnd = sync.OnceFunc(func() { close(out.mayEnd) })
	out.noteEnd = sync.OnceFunc(func() {
		s.send(lifecycle.StdoutClosed{})
		close(out.closed)
	})
	return out
}

func (out *stdout) Read(p []byte) (int, error) {
	if out.pipe == nil {
		return 0, io.EOF
	}
	n, err := out.pipe.Read(p)
	out.server.frames.Received(p[:n])
	if errors.Is(err, io.EOF) {
		out.noteEnd()
		<-out.mayEnd
	}
	return n, err
}

func (out *stdout) Close() error {
	if out.pipe == nil {
		return nil
	}
	return out.pipe.Close()
}

const (
	// tailKept is more than tailStored so that redaction sees a secret whole.
	tailKept   = 16 << 10
	tailStored = 4 << 10
	// sinkLimit is how long the server is held up by a sink that does not move.
	sinkLimit  = time.Second
	sinkChunks = 16
)

// stderr always drains the server's stderr, keeps its end, and copies it to a sink.
type stderr struct {
	// drained is closed at the pipe's end, and flushed once the sink has had it all.
	drained, flushed chan struct{}
	files            *stderrlog.Writer

	mu   sync.Mutex
	tail []byte
}

func drainStderr(pipe io.Reader, sink io.Writer, files *stderrlog.Writer) *stderr {
	s := &stderr{files: files, drained: make(chan struct{}), flushed: make(chan struct{})}
	var chunks chan []byte
	if sink == nil {
		s.flushed = s.drained
	} else {
		chunks = make(chan []byte, sinkChunks)
		go func() {
			defer close(s.flushed)
			for chunk := range chunks {
				_, _ = sink.Write(chunk) // a broken sink must not harm the server
			}
		}()
	}
	go s.drain(pipe, chunks)
	return s
}

func (s *stderr) drain(pipe io.Reader, chunks chan<- []byte) {
	defer close(s.drained)
	if chunks != nil {
		defer close(chunks)
	}
	buf := make([]byte, 1<<10) // most servers say little
	for stalled := false; ; {
		n, err := pipe.Read(buf)
		s.keep(buf[:n])
		s.files.Add(buf[:n])
		if n > 0 && chunks != nil {
			stalled = !offer(chunks, bytes.Clone(buf[:n]), stalled)
		}
		if err != nil {
			return
		}
		if n == len(buf) && n < 32<<10 {
			buf = make([]byte, 32<<10)
		}
	}
}

// offer waits for a slow sink, but not again for one that has stalled.
func offer(chunks chan<- []byte, chunk []byte, stalled bool) (taken bool) {
	select {
	case chunks <- chunk:
		return true
	default:
		if stalled {
			return false
		}
	}
	select {
	case chunks <- chunk:
		return true
	case <-time.After(sinkLimit):
		return false
	}
}

func (s *stderr) keep(p []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tail = append(s.tail, p[max(0, len(p)-tailKept):]...)
	if excess := len(s.tail) - tailKept; excess > 0 {
		s.tail = s.tail[:copy(s.tail, s.tail[excess:])]
	}
}

func (s *stderr) text() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.tail)
}
