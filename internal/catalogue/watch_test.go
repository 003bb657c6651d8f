package catalogue

import (
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
)

// worker uses a share of a processor for a time.
type worker struct {
	pid         int
	began       time.Time
	from, until time.Duration
	share       float64
}

func (worker) Stopping() <-chan struct{} { return nil }

func (w worker) Processes() ([]events.Process, error) {
	return []events.Process{{Identity: events.Identity{PID: w.pid}}}, nil
}

func (w worker) Usage() (uint64, time.Duration) {
	return 0, 5*time.Second + time.Duration(w.share*float64(max(0, min(time.Since(w.began), w.until)-w.from)))
}

func TestAnIndexerWorksUnaskedAndThenRests(t *testing.T) {
	const s, never = time.Second, time.Hour
	for name, c := range map[string]struct {
		worker
		call     time.Duration
		was, now bool
	}{
		"an indexer":                   {worker{until: 2 * s, share: 1}, never, false, true},
		"that begins late":             {worker{from: 5 * s, until: 9 * s, share: 0.5}, never, false, true},
		"that takes a minute":          {worker{until: 60 * s, share: 1}, never, false, true},
		"that is called meanwhile":     {worker{until: 9 * s, share: 1}, 3 * s, false, true},
		"that is called at once":       {worker{until: 9 * s, share: 1}, 0, true, true},
		"that has no more to do":       {worker{}, 0, true, false},
		"little work":                  {worker{until: s / 2, share: 1}, never, false, false},
		"the work of a call":           {worker{from: 2 * s, until: 9 * s, share: 1}, 2 * s, false, false},
		"one that never rests":         {worker{until: never, share: 1}, never, false, false},
		"one that polls all the while": {worker{until: never, share: 0.04}, never, false, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			c.began, c.pid = time.Now(), 1<<30
			w := NewWatch(c.worker, Activity{Indexes: c.was})
			for pause := w.Look(c.call == 0); pause > 0; pause = w.Look(time.Since(c.began) >= c.call) {
				time.Sleep(pause)
			}
			assert.Equal(t, c.now, w.Indexes, name)
			assert.LessOrEqual(t, time.Since(c.began), workingLimit, name)
		})
	}
}

func TestAPortIsLookedForAtEachStart(t *testing.T) {
	if !SeesThreads {
		t.Skip("it is tested on Linux")
	}
	self := worker{pid: os.Getpid()}
	look := func(known Activity, called bool) int {
		w := NewWatch(self, known)
		w.Look(called)
		return w.Port
	}
	require.Zero(t, look(Activity{Port: 1}, true))
	require.Equal(t, 1, look(Activity{Port: 1, PortAfter: soon}, false), "it is too early to tell")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	require.NotZero(t, look(Activity{}, false))
	require.Zero(t, look(Activity{}, true), "a call may have opened it")
}
