package conn

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/frames"
)

// This file has the rules that change the bytes between a server and its client.

// framingWait is how long a server's output waits for the client to show how it frames messages.
const framingWait = time.Second

// framing is whether the client sends lines of JSON, as MCP asks. One that frames otherwise, such as
// with Content-Length headers, gets one server and its bytes as they come.
type framing struct {
	once    sync.Once
	known   chan struct{}
	foreign bool
}

func (f *framing) settle(foreign bool) {
	f.once.Do(func() {
		f.foreign = foreign
		close(f.known)
	})
}

// sniff judges a client by its first bytes, and returns all that it sends.
func (f *framing) sniff(stdin io.Reader) io.Reader {
	peeker := bufio.NewReaderSize(stdin, 16) // larger reads bypass its buffer
	_, _ = peeker.Peek(1)                    // an end comes again
	first, _ := peeker.Peek(peeker.Buffered())
	first = bytes.TrimLeft(first, "\uFEFF \t\r\n")
	f.settle(len(first) > 0 && first[0] != '{' && first[0] != '[')
	return peeker
}

// await returns once the framing is known, or taken to be MCP's.
func (f *framing) await(stopping <-chan struct{}) {
	select {
	case <-f.known:
	case <-stopping:
	case <-time.After(framingWait):
	}
	f.settle(false)
}

// divertNoise implements [RuleNoise] for one server.
func (s *Session) divertNoise(l *link) {
	recorded := false
	l.DivertNoise(func(piece []byte, excerpt string) {
		l.server.AddStderr(piece)
		if !recorded && excerpt != "" {
			recorded = true
			s.source.Mended(events.MendNoise, excerpt)
		}
	})
}

// noteLoss remembers that a server took what it had learned from calls with it. One that
// exits after each call, as some do, keeps nothing between them. It needs s.mu held.
func (s *Session) noteLoss(l *link) {
	switch {
	case !s.Auto.has(RuleAnnounce) || !l.Served() || l.exit.Cause == "" && !l.failed():
	case l.idled():
		s.lost = "was stopped while it was unused"
	case l.exit.Cause == events.CauseLifetime:
		s.lost = "reached its maximum lifetime"
	case l.exit.Cause == events.CauseRestart && l.exit.Reason != "":
		s.lost = "was restarted (" + l.exit.Reason + ")"
	default:
		s.lost = describeEnd(l.exit)
	}
}

// announceLoss implements [RuleAnnounce]. It returns the reply to a tool's call with the news
// added, if that is due and the reply has content. It needs s.mu held.
func (s *Session) announceLoss(l *link, f frames.Frame, line []byte) []byte {
	i := slices.Index(l.toolCalls, f.ID)
	if i < 0 {
		return line
	}
	l.toolCalls = slices.Delete(l.toolCalls, i, i+1)
	news := "[mcplc] This result is from a new process: the last one " + s.lost + ". What that held in memory, such as an open page or a login, is gone."
	changed, ok := withText(line, news)
	if !ok {
		return line
	}
	s.source.Mended(events.MendAnnounce, "the last process "+s.lost)
	s.lost, l.toolCalls = "", nil
	return changed
}

// withText appends a text to the content of a result, and leaves the bytes of all else as they are.
func withText(line []byte, text string) (_ []byte, ok bool) {
	var message, result map[string]json.RawMessage
	_ = json.Unmarshal(line, &message) // what cannot be read has no content
	_ = json.Unmarshal(message["result"], &result)
	if !bytes.HasPrefix(result["content"], []byte("[")) {
		return nil, false
	}
	items := bytes.TrimSpace(result["content"][1 : len(result["content"])-1])
	if len(items) > 0 {
		items = slices.Concat(items, []byte(","))
	}
	result["content"] = slices.Concat([]byte("["), items, []byte(`{"type":"text","text":`), quote(text), []byte("}]"))
	message["result"] = catalogue.Object(result)
	return append(catalogue.Object(message), '\n'), true
}
