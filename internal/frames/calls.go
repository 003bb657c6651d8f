package frames

import (
	"time"

	"github.com/mcplc/mcplc/internal/usage"
)

// RecordCalls has each [Frame.Call] of the client's passed to record when it ends. That
// happens on the path of the call and under the tracker's mutex, so record must not block.
func (t *Tracker) RecordCalls(record func(usage.Call)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.record = record
}

// Record records a call that ended without having been written to the server.
func (t *Tracker) Record(c usage.Call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.record != nil {
		t.record(c)
	}
}

// WaitedSince says that the client has waited since then for the line that is written next.
func (t *Tracker) WaitedSince(since time.Time) {
	t.sent.Lock()
	defer t.sent.Unlock()
	t.waitedSince = since
}

// RecordWaiting records, once, each call in flight that has waited for so long.
func (t *Tracker) RecordWaiting(after time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.calls {
		if r := &t.calls[i]; !r.recordedWaiting && time.Since(r.made) >= after {
			r.recordedWaiting = true
			t.recordCall(r, usage.Call{Outcome: usage.Waiting})
		}
	}
}

// EndCalls records the calls in flight as never answered, and records nothing after that.
func (t *Tracker) EndCalls(why string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	end := usage.Call{Outcome: usage.Unanswered, Message: why}
	for _, r := range t.older {
		t.recordCall(&r, end)
	}
	for i := range t.calls {
		t.recordCall(&t.calls[i], end)
	}
	t.record = nil
}

// recordCall completes what is known of a request's end, and records that if it was a call.
func (t *Tracker) recordCall(r *request, end usage.Call) {
	if t.record == nil || !r.Call() || t.own.byID[r.ID] != nil {
		return
	}
	end.Time, end.Method, end.Tool, end.RequestBytes = r.made, r.Method, r.Tool, r.size
	end.Duration, end.Wake = time.Since(r.made), r.since.Sub(r.made)
	t.record(end)
}

// answer describes the reply that the scanner has just found.
func (s *Scanner) answer(f Frame) usage.Call {
	m := &s.message
	end := usage.Call{Outcome: usage.OK, ReplyBytes: m.size}
	switch {
	case f.Kind == Error:
		end.Outcome, end.Message = usage.ProtocolError, m.errorText
	case m.isError:
		end.Outcome = usage.ToolError
		if m.hasText {
			end.Message = unquote(s.text)
		}
	}
	return end
}

// ServerVersion returns the version that the server has given for itself, or "".
func (t *Tracker) ServerVersion() string {
	t.received.Lock()
	defer t.received.Unlock()
	return t.received.serverVersion
}
