package engine

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/internal/frames"
)

// stoppedAfter enforces a spec's limits on a fake clock, on a server that is no process,
// and returns its age when it is stopped.
func stoppedAfter(t *testing.T, spec Spec, use func(*Server)) (age time.Duration) {
	synctest.Test(t, func(*testing.T) {
		s := &Server{born: time.Now(), frames: frames.NewTracker(), stopping: make(chan struct{})}
		s.stdin = &stdin{server: s}
		for _, enforce := range s.limits(spec) {
			go enforce()
		}
		use(s)
		<-s.stopping
		age = time.Since(s.born)
	})
	return age
}

func TestALifetimeCountsFromTheFirstReply(t *testing.T) {
	spec := Spec{MaxLifetime: time.Minute}
	for _, startUp := range []time.Duration{time.Second, time.Minute, time.Hour} {
		require.Equal(t, startUp+time.Minute, stoppedAfter(t, spec, func(s *Server) {
			s.frames.Sent([]byte(`{"jsonrpc":"2.0","id":1,"method":"initialize"}` + "\n"))
			time.Sleep(startUp)
			s.frames.Received([]byte(`{"jsonrpc":"2.0","id":1,"result":{}}` + "\n"))
		}))
	}
	require.Equal(t, time.Minute, stoppedAfter(t, spec, func(*Server) {}), "one that is never asked ends too")
}

func TestATouchPutsOffOnlyTheIdleStop(t *testing.T) {
	touch := func(s *Server) {
		time.Sleep(59 * time.Second)
		s.Touch()
	}
	require.Equal(t, 119*time.Second, stoppedAfter(t, Spec{IdleTimeout: time.Minute}, touch))
	require.Equal(t, time.Minute, stoppedAfter(t, Spec{MaxLifetime: time.Minute}, touch))
}
