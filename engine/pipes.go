package engine

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/stderrlog"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/wait"
)

// stdin is the server's input, by way of its [frames.Conn].
type stdin struct {
	server *Server
	pipe   io.WriteCloser // nil if adopted
	once   sync.Once
}

func (in *stdin) Write(p []byte) (int, error) {
	if in.pipe == nil {
		return 0, ErrStopped
	}
	if wait.Closed(in.server.stopping) { // a cancellation that ends a drain must not close the pipe on itself
		defer in.server.frames.Hold()()
	}
	return in.server.frames.Write(p)
}

func (in *stdin) Close() error {
	if in.pipe != nil {
		in.server.frames.HangUp()
		in.server.send(lifecycle.StdinClosed{Exiting: in.server.exiting()})
		in.closePipe()
	}
	return nil
}

// Conn and the methods below it implement [private.Server].
func (in *stdin) Conn() *frames.Conn          { return in.server.frames }
func (in *stdin) Follows() lifecycle.End      { return in.server.before.End }
func (in *stdin) Input(input lifecycle.Input) { in.server.send(input) }

func (in *stdin) AddStderr(p []byte) { in.server.stderr.add(p) }

func (in *stdin) closePipe() {
	if in.pipe != nil {
		in.once.Do(func() {
			_ = in.pipe.Close() // a pipe has nothing to flush
			go in.server.frames.CloseInput()
		})
	}
}

// stdout is the server's output, by way of its [frames.Conn].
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
	n, err := out.server.frames.Read(p)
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
	drained chan struct{}       // closed at the pipe's end
	sink    *wait.Queue[[]byte] // or nil
	files   *stderrlog.Writer
	stalled atomic.Bool // the sink has had no room

	mu   sync.Mutex
	tail []byte
}

func drainStderr(pipe io.Reader, sink io.Writer, files *stderrlog.Writer) *stderr {
	s := &stderr{files: files, drained: make(chan struct{})}
	if sink != nil {
		s.sink = wait.NewQueue(sinkChunks, func(chunk []byte) {
			_, _ = sink.Write(chunk) // a broken sink must not harm the server
		})
	}
	go s.drain(pipe)
	return s
}

// flushed is closed once the pipe has ended and the sink has had it all.
func (s *stderr) flushed() <-chan struct{} {
	if s.sink == nil {
		return s.drained
	}
	return s.sink.Done()
}

func (s *stderr) drain(pipe io.Reader) {
	defer close(s.drained)
	if s.sink != nil {
		defer s.sink.Close()
	}
	buf := make([]byte, 1<<10) // most servers say little
	for {
		n, err := pipe.Read(buf)
		s.add(buf[:n])
		if err != nil {
			return
		}
		if n == len(buf) && n < 32<<10 {
			buf = make([]byte, 32<<10)
		}
	}
}

// add waits for a slow sink, but not again for one that has stalled.
func (s *stderr) add(p []byte) {
	s.keep(p)
	s.files.Add(p)
	if len(p) == 0 || s.sink == nil {
		return
	}
	limit := sinkLimit
	if s.stalled.Load() {
		limit = 0
	}
	s.stalled.Store(!s.sink.Offer(bytes.Clone(p), limit))
}

func (s *stderr) keep(p []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tail = append(s.tail, p...)
	if len(s.tail) > 2*tailKept { // twice, so that not every write pays for this
		short := text.FitTraces(string(s.tail), tailStored)
		s.tail = append(s.tail[:0], short[max(0, len(short)-tailKept):]...)
	}
}

func (s *stderr) text() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return text.FitTraces(string(s.tail), tailStored)
}
