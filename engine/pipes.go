package engine

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"sync/atomic"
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

const (
	// firstProbe is the id of the first probe. Clients count up from 1, and this module's
	// count down from 1<<31. Not every server takes a string.
	firstProbe = 1<<30 + 1<<29
	// maxProbeReply is the longest line that is held to see whether it answers a probe.
	maxProbeReply = 1 << 20
)

// prober asks a server with a hang timeout whether it is there, unseen by its caller. It is
// the server's stdout, without the replies to that.
type prober struct {
	io.ReadCloser
	// listening is since when a read has waited for the server, and nil while none does. A
	// server whose output nobody takes is not silent.
	listening atomic.Pointer[time.Time]
	// sent and answered count probes, and writing is set while one waits to be written.
	sent, answered atomic.Int64
	writing        atomic.Bool

	// These are the reader's. Held is the start of a line, and ready what the caller may have.
	held, ready []byte
	passing     bool // the current line is known to be the caller's
	err         error
}

// silentSince returns when the server was last heard, which is now if nobody listens.
func (p *prober) silentSince() time.Time {
	if since := p.listening.Load(); since != nil {
		return *since
	}
	return time.Now()
}

// probe writes a probe between two lines of the caller's. It waits behind a write that the
// server does not read, so it needs a goroutine of its own.
func (p *prober) probe(in *stdin) {
	if p.writing.Swap(true) {
		return
	}
	defer p.writing.Store(false)
	in.writing.Lock()
	defer in.writing.Unlock()
	if in.midLine { // a server that cannot be asked is not to blame
		if since := p.listening.Load(); since != nil {
			p.listening.CompareAndSwap(since, new(time.Now()))
		}
		return
	}
	method, params := in.server.frames.ProbeRequest()
	// What cannot be written is not answered either.
	_, _ = fmt.Fprintf(in.pipe, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", firstProbe+p.sent.Add(1)-1, method, params)
}

func (p *prober) Read(b []byte) (int, error) {
	for len(p.ready) == 0 && p.err == nil && len(b) > 0 {
		p.listening.Store(new(time.Now()))
		n, err := p.ReadCloser.Read(b)
		p.listening.Store(nil)
		if n > 0 && len(p.held) == 0 && p.answered.Load() >= p.sent.Load() {
			p.passing = b[n-1] != '\n'
			return n, err
		}
		p.sift(b[:n])
		if err != nil {
			p.ready, p.held, p.err = append(p.ready, p.held...), nil, err
		}
	}
	n := copy(b, p.ready)
	p.ready = p.ready[n:]
	if len(p.ready) > 0 {
		return n, nil
	}
	p.ready = nil
	return n, p.err
}

// sift makes all lines ready but the replies to probes.
func (p *prober) sift(data []byte) {
	for piece := range bytes.Lines(data) {
		p.held = append(p.held, piece...)
		ended := bytes.HasSuffix(piece, []byte{'\n'})
		switch {
		case !ended && !p.passing && len(p.held) < maxProbeReply:
			return
		case ended && !p.passing && p.isReply(p.held):
			p.answered.Add(1)
		default:
			p.ready = append(p.ready, p.held...)
		}
		p.held, p.passing = nil, !ended
	}
}

func (p *prober) isReply(line []byte) bool {
	var found []frames.Frame
	new(frames.Scanner).Scan(line, func(f frames.Frame) { found = append(found, f) })
	if len(found) != 1 || !found[0].Reply() {
		return false
	}
	id, err := strconv.ParseInt(string(found[0].ID), 10, 64)
	return err == nil && id >= firstProbe && id < firstProbe+p.sent.Load()
}
