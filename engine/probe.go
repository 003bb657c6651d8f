package engine

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/mcplc/mcplc/internal/frames"
)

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
		if p.sift(b[:n]); err != nil {
			p.ready, p.held, p.err = append(p.ready, p.held...), nil, err
		}
	}
	n := copy(b, p.ready)
	if p.ready = p.ready[n:]; len(p.ready) > 0 {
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
