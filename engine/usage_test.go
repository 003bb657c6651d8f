package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/redact"
	"github.com/mcplc/mcplc/internal/stderrlog"
	"github.com/mcplc/mcplc/internal/usage"
	"github.com/mcplc/mcplc/platform"
)

func holding(pid int, memory uint64, cpu time.Duration) platform.Member {
	return platform.Member{Info: platform.Info{Identity: events.Identity{PID: pid}, Memory: memory, CPU: cpu}}
}

func TestASampleOfADyingLeaderIsNoPartOfItsLife(t *testing.T) {
	s := &Server{leader: &platform.Leader{}}
	s.leader.PID = 1
	leader, child := holding(1, 300<<20, time.Second), holding(2, 1<<20, time.Second)
	exiting := leader
	exiting.Exiting = true
	for i, members := range []platform.Members{{leader, child}, {exiting, child}, {holding(1, 0, 0), child}, {child}} {
		_, valid := s.measure(members)
		assert.Equal(t, i == 0, valid, i)
	}
	s.measure(platform.Members{holding(1, 200<<20, 2*time.Second)})
	u := s.usage.take((*usage.Meter).Take)
	assert.EqualValues(t, 301<<20, u.PeakMemory)
	assert.Equal(t, 3*time.Second, u.CPU, "that of a member that has gone stays")
}

// Explain and ps go by the note. This loop has no sampler, which would renew it some seconds later.
func TestAnAnsweredHandshakeIsNoLongerNotedAsWaiting(t *testing.T) {
	dir, secrets := stderrlog.In(t.TempDir()), redact.New(nil, nil)
	s := &Server{frames: frames.NewConn(), redactor: secrets}
	s.files = dir.NewWriter("slow", stderrlog.Note{Server: "db"}, secrets, func(events.InstanceID) bool { return true })
	defer s.files.Close(time.Minute)
	awaitNoted := func(waiting int) {
		require.Eventually(t, func() bool {
			note, _ := dir.Note("slow")
			return len(note.Waiting) == waiting
		}, 20*time.Second, 10*time.Millisecond, "%d waiting", waiting)
	}
	s.frames.Sent([]byte(`{"jsonrpc":"2.0","id":1,"method":"initialize"}` + "\n"))
	s.files.SetUse(stderrlog.Use{Waiting: s.frames.InFlight()})
	awaitNoted(1)

	s.frames.Received([]byte(`{"jsonrpc":"2.0","id":1,"result":{}}` + "\n"))
	l := &loop{Server: s, ready: s.frames.Ready()}
	l.awaitInput()
	l.judging.Wait()
	awaitNoted(0)
}
