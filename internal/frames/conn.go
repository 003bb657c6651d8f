package frames

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// The errors of a [Conn].
var (
	// ErrRefused is a write to a server whose end has begun. Nothing of it was sent.
	ErrRefused = errors.New("the server was stopped")
	// ErrEnded is a request that was unanswered when the server's output ended.
	ErrEnded = errors.New("the server has ended")
)

const (
	// MaxReply is the longest line that is held to see whether it answers a request of
	// mcplc's own. While only probes are unanswered, the limit is maxProbeReply.
	MaxReply      = 256 << 20
	maxProbeReply = 1 << 20
)

// Conn is a server's stdin and stdout. It shows the client's bytes to its Tracker, sends
// mcplc's own requests between the client's lines, and keeps their replies from the client.
type Conn struct {
	*Tracker
	in  io.Writer
	out io.Reader

	// writing is held during a write, and guards midLine.
	writing   sync.Mutex
	midLine   bool
	lineEnded sync.Cond
	probing   atomic.Bool // a probe waits to be written

	opened time.Time
	// listening is how long after opened the present read began, and zero if there is none.
	listening atomic.Int64
	maxReply  atomic.Int64
	ended     chan struct{}

	// These are the reader's. Held is the start of a line, and ready what the client may have.
	held, ready []byte
	passing     bool // the current line is known to be the client's
	err         error
}

// NewConn returns a connection that starts now. It needs [Conn.Attach] before any byte passes.
func NewConn() *Conn {
	c := &Conn{Tracker: NewTracker(), opened: time.Now(), ended: make(chan struct{})}
	c.lineEnded.L = &c.writing
	c.maxReply.Store(MaxReply)
	return c
}

// Attach gives the connection the server's stdin and stdout.
func (c *Conn) Attach(in io.Writer, out io.Reader) { c.in, c.out = in, out }

// LimitReplies lowers [MaxReply]. A longer reply goes to the client.
func (c *Conn) LimitReplies(size int) { c.maxReply.Store(int64(size)) }

// Write passes the client's bytes on. It fails with [ErrRefused] once the server's end has begun.
func (c *Conn) Write(p []byte) (int, error) {
	taken := c.Sent(p)
	if !taken {
		return 0, ErrRefused
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	if len(p) > 0 {
		c.midLine = p[len(p)-1] != '\n'
		c.lineEnded.Broadcast()
	}
	return c.in.Write(p)
}

// Read returns the server's bytes, without the replies to mcplc's own requests.
func (c *Conn) Read(b []byte) (int, error) {
	for len(c.ready) == 0 && c.err == nil && len(b) > 0 {
		c.listening.Store(int64(time.Since(c.opened)) + 1)
		n, err := c.out.Read(b)
		c.listening.Store(0)
		holdLimit := min(c.longestOwnReply(), int(c.maxReply.Load()))
		if n > 0 && err == nil && holdLimit == 0 && len(c.held) == 0 {
			c.Received(b[:n])
			c.passing = b[n-1] != '\n'
			return n, nil
		}
		c.sift(b[:n], holdLimit)
		if err != nil {
			c.ready, c.held, c.err = append(c.ready, c.held...), nil, err
			close(c.ended)
		}
	}
	n := copy(b, c.ready)
	c.ready = c.ready[n:]
	if len(c.ready) > 0 {
		return n, nil
	}
	c.ready = nil
	return n, c.err
}

// sift makes all lines ready but the replies to mcplc's own requests.
func (c *Conn) sift(data []byte, holdLimit int) {
	for piece := range bytes.Lines(data) {
		c.Received(piece)
		c.held = append(c.held, piece...)
		ended := bytes.HasSuffix(piece, []byte{'\n'})
		if !ended && !c.passing && len(c.held) < holdLimit {
			return
		}
		question := c.takeAnswered()
		if question != nil && ended && !c.passing {
			question.reply <- c.held
		} else {
			c.ready = append(c.ready, c.held...)
		}
		c.held, c.passing = nil, !ended
	}
}

// Pause is [Tracker.Pause], and knows that a server whose output nobody reads is not silent.
func (c *Conn) Pause(decide func(Usage)) {
	c.Tracker.Pause(func(use Usage) {
		use.LastHeard = time.Now()
		if since := c.listening.Load(); since != 0 {
			use.LastHeard = c.opened.Add(time.Duration(since - 1))
		}
		if !use.UnansweredSince.IsZero() && use.LastHeard.After(use.UnansweredSince) {
			use.UnansweredSince = use.LastHeard
		}
		decide(use)
	})
}

// Question is a request of mcplc's own.
type Question struct {
	conn  *Conn
	id    ID
	probe bool
	reply chan []byte
}

// Send writes a request of mcplc's own, once the client's present line is complete. If ctx
// ends first, the write goes on without the caller, since half a line would spoil the next.
func (c *Conn) Send(ctx context.Context, method string, params []byte) (*Question, error) {
	q := &Question{conn: c, reply: make(chan []byte, 1)}
	taken := c.addOwn(q, method)
	if !taken {
		return nil, ErrRefused
	}
	written := make(chan error, 1)
	go func() {
		c.writing.Lock()
		defer c.writing.Unlock()
		for c.midLine {
			c.lineEnded.Wait()
		}
		written <- c.writeOwn(q, method, params)
	}()
	var err error
	select {
	case err = <-written:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		q.Abandon()
		return nil, err
	}
	return q, nil
}

func (c *Conn) writeOwn(q *Question, method string, params []byte) error {
	line := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"method":%q`, q.id, method)
	if params != nil {
		line = fmt.Appendf(line, `,"params":%s`, params)
	}
	_, err := c.in.Write(append(line, "}\n"...))
	return err
}

// CloseInput releases the requests that wait for the end of a line which will never come.
func (c *Conn) CloseInput() {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.midLine = false
	c.lineEnded.Broadcast()
}

// ID returns the id under which the server has the question.
func (q *Question) ID() ID { return q.id }

// Await returns the line that answers the question. It can be called again after ctx has ended.
func (q *Question) Await(ctx context.Context) ([]byte, error) {
	err := ErrEnded
	select {
	case line := <-q.reply:
		return line, nil
	case <-q.conn.ended:
	case <-ctx.Done():
		err = ctx.Err()
	}
	select {
	case line := <-q.reply:
		return line, nil
	default:
		return nil, err
	}
}

// Abandon lets the server be idle without an answer. A late one is still kept from the client.
func (q *Question) Abandon() { q.conn.Cancel(q.id) }

// Ask sends a request of mcplc's own, and returns the line that answers it.
func (c *Conn) Ask(ctx context.Context, method string, params []byte) ([]byte, error) {
	q, err := c.Send(ctx, method, params)
	if err != nil {
		return nil, err
	}
	defer q.Abandon()
	return q.Await(ctx)
}

// discoverParams is the least that revision 2026-07-28 asks of a request.
const discoverParams = `{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",` +
	`"io.modelcontextprotocol/clientCapabilities":{},"io.modelcontextprotocol/clientInfo":{"name":"mcplc","version":"1"}}}`

// ProbeRequest returns how to ask, in the connection's era, whether the server is there.
func (t *Tracker) ProbeRequest() (method string, params []byte) {
	if read(t, func() bool { return t.legacy }) {
		return MethodPing, []byte("{}")
	}
	return MethodDiscover, []byte(discoverParams)
}

// Probe asks whether the server is there, also during a drain, and never makes it busy. It
// waits behind a write that the server does not read, so it needs a goroutine of its own.
func (c *Conn) Probe() {
	probing := c.probing.Swap(true)
	if probing {
		return
	}
	defer c.probing.Store(false)
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.midLine { // a server that cannot be asked is not to blame
		if since := c.listening.Load(); since != 0 {
			c.listening.CompareAndSwap(since, int64(time.Since(c.opened))+1)
		}
		return
	}
	method, params := c.ProbeRequest()
	q := &Question{conn: c, probe: true, reply: make(chan []byte, 1)}
	c.addOwn(q, method)
	_ = c.writeOwn(q, method, params) // what cannot be written is not answered either
}

// ownRequests is the table of mcplc's own unanswered requests, under the tracker's mutex.
type ownRequests struct {
	byID map[ID]*Question
	// answered is the one that the current line from the server answers.
	answered *Question
}

// addOwn gives a question its id. It reports false if the server takes no more requests.
func (t *Tracker) addOwn(q *Question, method string) bool {
	t.sent.Lock()
	defer t.sent.Unlock()
	if t.refusing && !q.probe {
		return false
	}
	t.mu.Lock()
	// The id is a number, since not every server takes a string. It is drawn at random, since the
	// client may be another mcplc, whose ids a counter here would meet.
	for q.id == "" || t.own.byID[q.id] != nil || t.calls.index(q.id) >= 0 {
		q.id = ID(strconv.Itoa(1<<30 + rand.IntN(1<<30)))
	}
	if t.own.byID == nil || len(t.own.byID) >= MaxInFlight { // a server that ignores so many will not answer them now
		t.own.byID = map[ID]*Question{}
	}
	t.own.byID[q.id] = q
	t.mu.Unlock()
	if !q.probe {
		t.fromClient(Frame{Kind: Request, ID: q.id, Method: method})
	}
	return true
}

// longestOwnReply returns how long a line may be and yet answer a request of mcplc's own.
func (t *Tracker) longestOwnReply() (size int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, q := range t.own.byID {
		if !q.probe {
			return MaxReply
		}
		size = maxProbeReply
	}
	return size
}

// takeAnswered removes and returns the question that the server's current line answers, or nil.
func (t *Tracker) takeAnswered() *Question {
	t.mu.Lock()
	defer t.mu.Unlock()
	q := t.own.answered
	if q != nil {
		delete(t.own.byID, q.id)
		t.own.answered = nil
	}
	return q
}
