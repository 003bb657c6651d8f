package stderrlog

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/redact"
	"github.com/mcplc/mcplc/internal/usage"
)

const patience = time.Minute

func noneOpen(events.InstanceID) bool { return false }

func next(t *testing.T, r *Reader) (texts []string) {
	all, err := r.dir.Instances()
	assert.NoError(t, err)
	lines, err := r.Next(all[r.id])
	assert.NoError(t, err)
	for _, line := range lines {
		texts = append(texts, line.Text)
	}
	return texts
}

func TestAFollowerSeesAPromptOnce(t *testing.T) {
	d := In(t.TempDir())
	w, r := d.NewWriter("a", Note{Server: "mail"}, redact.New(nil, nil), noneOpen), d.NewReader("a")
	w.Add([]byte("one\r\nenter WDJB-MJHT: "))
	var seen []string
	require.Eventually(t, func() bool { seen = append(seen, next(t, r)...); return len(seen) > 1 }, patience, time.Millisecond)
	require.Eventually(t, func() bool { w.mu.Lock(); defer w.mu.Unlock(); return !w.running }, patience, time.Millisecond, "a quiet server has no goroutine")
	w.Add([]byte("\nlast"))
	w.Close(patience)
	assert.Equal(t, []string{"one", "enter WDJB-MJHT: ", "last"}, append(seen, next(t, r)...))
}

func TestALineThatKeepsGrowingIsShown(t *testing.T) {
	d := In(t.TempDir())
	w := &Writer{dir: d, id: "a", stream: redact.New(nil, nil).Stream()}
	for range maxUnnoted {
		w.write(queue{pieces: []piece{{time.Now(), []byte(".")}}}, false)
	}
	assert.Equal(t, []string{strings.Repeat(".", maxUnnoted)}, next(t, d.NewReader("a")))
}

func TestAFloodOnAFrozenDiskKeepsItsEnd(t *testing.T) {
	d := In(t.TempDir())
	w := &Writer{dir: d, id: "a", isOpen: noneOpen, closing: make(chan struct{}), closed: make(chan struct{}), stream: redact.New(nil, nil).Stream()}
	w.running = true // as if its goroutine hung in a write
	for i := range 300_000 {
		w.Add(fmt.Appendln(nil, i))
	}
	assert.LessOrEqual(t, w.queue.size, maxQueued)
	dropped := w.queue.dropped
	w.Close(0)
	w.run()
	files, err := d.list()
	require.NoError(t, err)
	var size int64
	for _, file := range files["a"] {
		info, err := file.Info()
		require.NoError(t, err)
		size += info.Size()
	}
	assert.Positive(t, dropped)
	assert.LessOrEqual(t, size, int64(2*partSize+100))
	lines := next(t, d.NewReader("a"))
	require.Greater(t, len(lines), 10_000)
	for i, line := range lines {
		require.Equal(t, fmt.Sprint(300_000-len(lines)+i), line)
	}
}

func TestPruningTakesTheOldestAndTheOpenLast(t *testing.T) {
	for name, c := range map[string]struct{ count, size int }{"too many": {maxInstances + 1, 0}, "too large": {65, 1 << 20}} {
		t.Run(name, func(t *testing.T) {
			d := Dir(t.TempDir())
			id := func(i int) events.InstanceID { return events.InstanceID(fmt.Sprint(i)) }
			for i := range c.count {
				path := d.partPath(id(i), 0)
				require.NoError(t, os.WriteFile(path, nil, 0o600))
				require.NoError(t, os.Truncate(path, int64(c.size)))
				require.NoError(t, os.Chtimes(path, time.Time{}, time.Unix(int64(1e9+i), 0)))
			}
			d.prune(c.size > 0, func(open events.InstanceID) bool { return open == id(0) })
			left, err := d.Instances()
			require.NoError(t, err)
			assert.Len(t, left, (c.count-1)*3/4)
			assert.Contains(t, left, id(0))
			assert.NotContains(t, left, id(1))
			assert.Contains(t, left, id(c.count-1))
		})
	}
}

func TestDamagedFilesGiveWhatTheyHave(t *testing.T) {
	d := Dir(t.TempDir())
	require.NoError(t, os.WriteFile(d.notePath("a"), []byte(`{"server":`), 0o600))
	require.NoError(t, os.WriteFile(d.partPath("a", 0), []byte("2026-03-01T03:00:15.000000Z one\r\nno time\n2026-03"), 0o600))
	assert.Equal(t, "one|no time", strings.Join(next(t, d.NewReader("a")), "|"))
}

func TestAFloodOfCallsOnAFrozenDiskKeepsItsEnd(t *testing.T) {
	d := CallsIn(t.TempDir())
	secrets := redact.New([]string{"API_KEY=correct-horse-battery"}, nil)
	w := &Writer{dir: d, id: "a", isOpen: noneOpen, closing: make(chan struct{}), closed: make(chan struct{}), secrets: secrets, stream: secrets.Stream()}
	w.running = true // as if its goroutine hung in a write
	const n = 100_000
	for i := range uint64(n) {
		w.AddCall(&usage.Call{N: i + 1, Method: "tools/call", Tool: "correct-horse-battery", Outcome: usage.OK})
	}
	assert.LessOrEqual(t, len(w.queue.calls), maxQueuedCalls)
	w.Close(0)
	w.run()
	files, err := d.Instances()
	require.NoError(t, err)
	calls := d.CallsAfter("a", files["a"], n-1000, n)
	require.Len(t, calls, 1000)
	assert.EqualValues(t, n, calls[999].N)
	assert.Equal(t, redact.Mask, calls[0].Tool)
}

func TestACallThatWaitedAndEndedIsReadOnce(t *testing.T) {
	at := time.Unix(5, 0)
	calls := Calls([]Line{
		{at, `{"tool":"a","outcome":"waiting"}`}, {at, `{"tool":"b","outcome":"waiting"}`}, {at, `{"tool":"torn`}, {at, `{"tool":"a","outcome":"ok"}`},
	})
	assert.Equal(t, []usage.Call{{Time: at, Tool: "b", Outcome: usage.Waiting}, {Time: at, Tool: "a", Outcome: usage.OK}}, calls)
}
