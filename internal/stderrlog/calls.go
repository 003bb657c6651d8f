package stderrlog

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"slices"
	"time"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/usage"
)

// maxQueuedCalls is how many calls wait for the disk. Beyond it the older half is dropped,
// which the numbers of the others show.
const maxQueuedCalls = 4096

// CallsIn returns the folder of a state directory in which each line is a call.
func CallsIn(stateDir string) Dir { return Dir(filepath.Join(stateDir, "calls")) }

// AddCall takes a call that has ended, or one that has waited long. Its secrets are taken
// out later, off the path of the call.
func (w *Writer) AddCall(c *usage.Call) {
	w.change(func() bool {
		q := &w.queue
		if len(q.calls) == maxQueuedCalls {
			q.calls = slices.Delete(q.calls, 0, maxQueuedCalls/2)
		}
		q.calls = append(q.calls, *c)
		return true
	})
}

func (w *Writer) writeCalls(calls []usage.Call) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	clean := map[string]string{} // a flood has few names
	for i := range calls {
		c := &calls[i]
		for _, name := range [...]*string{&c.Method, &c.Tool} {
			if _, known := clean[*name]; !known {
				clean[*name] = w.secrets.Text(*name)
			}
			*name = clean[*name]
		}
		if c.Message != "" {
			c.Message = w.secrets.Excerpt(c.Message)
		}
		out.Write(append(c.Time.UTC().AppendFormat(out.AvailableBuffer(), stampLayout), ' '))
		c.Time = time.Time{}
		_ = encoder.Encode(c) // it always encodes
		if out.Len() > pieceSize {
			w.append(out.Bytes())
			out.Reset()
		}
	}
	w.append(out.Bytes())
}

// Calls reads the calls among an instance's lines. One that was waiting and has ended since
// is there only once, and one whose wait for a server is over is not there.
func Calls(lines []Line) []usage.Call {
	type key struct {
		time         int64
		method, tool string
	}
	calls := make([]usage.Call, 0, len(lines))
	waiting := map[key][]int{}
	for _, line := range lines {
		var c usage.Call
		err := json.Unmarshal([]byte(line.Text), &c)
		if err != nil || c.Outcome == "" {
			continue // it was torn, as by a full disk
		}
		c.Time = line.Time
		k := key{c.Time.UnixNano(), c.Method, c.Tool}
		if c.Outcome == usage.Waiting {
			waiting[k] = append(waiting[k], len(calls))
		} else if open := waiting[k]; len(open) > 0 {
			calls[open[0]].Outcome, waiting[k] = "", open[1:]
		}
		calls = append(calls, c)
	}
	return slices.DeleteFunc(calls, func(c usage.Call) bool { return c.Outcome == "" || c.Outcome == usage.WaitOver })
}

// CallsAfter returns the calls of an instance that ended after its nth, up to the last limit.
func (d Dir) CallsAfter(id events.InstanceID, parts Parts, n uint64, limit int) (calls []usage.Call) {
	lines, _ := d.NewReader(id).Next(parts) // what was readable will do
	for i := len(lines) - 1; i >= 0 && len(calls) < limit; i-- {
		one := Calls(lines[i : i+1])
		if len(one) == 0 || one[0].Outcome == usage.Waiting {
			continue
		}
		if one[0].N <= n {
			break
		}
		calls = append(calls, one[0])
	}
	slices.Reverse(calls)
	return calls
}
