package catalogue

import (
	"cmp"
	"context"
	"time"

	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/wait"
)

// A server that a client starts has the client's roots long before any call. One that is started
// for a call would get that first, and might serve what lies outside them. So its first call waits.

const (
	// startUp is the time after its handshake in which a server's request for roots counts as
	// part of its start.
	startUp = 5 * time.Second
	// clientLimit is how long the client may take to answer.
	clientLimit = 10 * time.Second
	// No message says that a server has finished with its roots. It is taken to have when
	// none of its threads could run in so many samples in a row, or else after a pause.
	samples, samplePause = 3, 3 * time.Millisecond
	workLimit            = 3 * time.Second
	blindPause           = 150 * time.Millisecond
)

// expectRoots takes what a catalogue knows of the server, unless this client knows better.
func (s *Seen) expectRoots(delay time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.roots = cmp.Or(s.roots, delay)
}

// AwaitRoots returns once a call may go to a server whose handshake is done.
func (s *Seen) AwaitRoots(server Process, conn *frames.Conn) {
	s.mu.Lock()
	expected := s.roots
	s.mu.Unlock()
	awaitRoots(server, conn, expected)
	if expected > 0 && !wait.Closed(conn.RootsAsked()) && !wait.Closed(server.Stopping()) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.waitedInVain = conn
	}
}

// awaitRoots takes how long after its handshake the server is known to ask for roots, or zero.
func awaitRoots(server Process, conn *frames.Conn, expected time.Duration) {
	await := func(c <-chan struct{}, limit time.Duration) bool {
		select {
		case <-c:
		case <-time.After(limit):
		case <-server.Stopping():
		}
		return wait.Closed(c)
	}
	if expected > 0 {
		await(conn.RootsAsked(), 2*expected+time.Second)
	}
	if !wait.Closed(conn.RootsAsked()) {
		return
	}
	processes, err := server.Processes()
	given := await(conn.RootsGiven(), clientLimit)
	if !given {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), listLimit)
	defer cancel()
	_, _ = conn.Ask(ctx, frames.MethodPing, []byte("{}")) // it is only the round trip that counts
	if err != nil || !SeesThreads {
		time.Sleep(blindPause)
		return
	}
	for quiet, began := 0, time.Now(); quiet < samples && time.Since(began) < workLimit; {
		time.Sleep(samplePause)
		quiet++
		if Working(processes) {
			quiet = 0
		}
	}
}

// NoteRoots remembers whether, and when, a process has asked for roots, and returns what to
// expect of the next. One that was waited for in vain, and then asked during a call, only asks
// when it needs to.
func (s *Seen) NoteRoots(conn *frames.Conn) time.Duration {
	delay, duringCall := conn.RootsDelay()
	s.mu.Lock()
	defer s.mu.Unlock()
	inVain := s.waitedInVain == conn || s.roots < 0
	switch {
	case delay > 0 && delay <= startUp && (!duringCall || !inVain):
		s.roots = delay
	case inVain:
		s.roots = -1
	case delay > 0:
		s.roots = 0
	}
	return s.roots
}
