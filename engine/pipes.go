package engine

import (
	"errors"
	"io"
	"sync"
)

// stdin passes the caller's bytes to the server, and shows them to the tracker.
type stdin struct {
	server *Server
	pipe   io.WriteCloser // nil if adopted

	// mu orders writes and touches against an idle stop, so that a request is either
	// seen in flight or refused unsent.
	mu sync.Mutex
	// dismissed is set if the caller closed stdin while the server was still there.
	dismissed bool
	closeOnce sync.Once
}

func (in *stdin) Write(p []byte) (int, error) {
	in.mu.Lock()
	refused := in.pipe == nil || isClosed(in.server.stopping)
	if !refused {
		in.server.frames.Sent(p)
	}
	in.mu.Unlock()
	if refused {
		return 0, ErrStopped
	}
	return in.pipe.Write(p)
}

func (in *stdin) Close() error {
	// The server may obey this before a stop that was just requested is acknowledged.
	dismissed := in.pipe != nil && !in.server.doomed() && !in.server.leaving()
	in.mu.Lock()
	in.dismissed = in.dismissed || dismissed
	in.mu.Unlock()
	in.closePipe()
	return nil
}

func (in *stdin) closePipe() {
	if in.pipe != nil {
		in.closeOnce.Do(func() { _ = in.pipe.Close() }) // a pipe has nothing to flush
	}
}

func (in *stdin) wasDismissed() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.dismissed
}

// stopIf requests a stop if no request is in flight and due agrees.
func (in *stdin) stopIf(due func() bool, req StopRequest) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.server.frames.Busy() || !due() {
		return false
	}
	in.server.request(req)
	return true
}

// stdout passes the server's bytes to the caller, and shows them to the tracker.
type stdout struct {
	server *Server
	pipe   io.ReadCloser // nil if adopted
	// hungUp is given when the caller has read the end.
	hungUp signal
}

func (out *stdout) Read(p []byte) (int, error) {
	if out.pipe == nil {
		return 0, io.EOF
	}
	n, err := out.pipe.Read(p)
	out.server.frames.Received(p[:n])
	if errors.Is(err, io.EOF) {
		out.hungUp.give()
	}
	return n, err
}

func (out *stdout) Close() error {
	if out.pipe == nil {
		return nil
	}
	return out.pipe.Close()
}
