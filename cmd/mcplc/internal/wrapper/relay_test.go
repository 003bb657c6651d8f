package wrapper

import (
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
)

// scene is a relay whose session the test plays.
type scene struct {
	relay      *relay
	signals    chan events.Signal
	departures chan Departure
	status     chan int

	exit          chan *engine.Exit
	left          chan engine.StopRequest
	done, replied chan struct{}
	end           func()
}

func (s *scene) Run() (*engine.Exit, error) { return <-s.exit, nil }
func (s *scene) Done() <-chan struct{}      { return s.done }
func (s *scene) AwaitFirstReply()           { <-s.replied }

func (s *scene) Leave(how engine.StopRequest) {
	s.end()
	s.left <- engine.StopRequest{Cause: how.Cause, Signal: how.Signal}
}

// stops returns those that were asked for since the last call.
func (s *scene) stops() (all []engine.StopRequest) {
	synctest.Wait()
	for len(s.left) > 0 {
		all = append(all, <-s.left)
	}
	return all
}

func (s *scene) finish(exit *engine.Exit) int {
	s.exit <- exit
	return <-s.status
}

func play(t *testing.T, script func(*testing.T, *scene)) {
	synctest.Test(t, func(t *testing.T) {
		_, stdout := io.Pipe()
		s := &scene{
			relay:   newRelay(strings.NewReader("a sign of life"), stdout, func() bool { return false }, func(string) {}),
			signals: make(chan events.Signal), departures: make(chan Departure), status: make(chan int),
			exit: make(chan *engine.Exit), left: make(chan engine.StopRequest, 8), done: make(chan struct{}), replied: make(chan struct{}),
		}
		s.end = sync.OnceFunc(func() { close(s.done) })
		go func() {
			status, _ := s.relay.run(s, s.signals, s.departures)
			s.status <- status
		}()
		script(t, s)
	})
}

var died = []engine.StopRequest{{Cause: events.CauseClientDied}}

func terminated(cause events.Cause) *engine.Exit {
	return &engine.Exit{Code: ptr.To(143), Cause: cause, Signalled: true}
}

func TestSignalsArePassedOnAndKeepTheServersStatus(t *testing.T) {
	play(t, func(t *testing.T, s *scene) {
		for _, signal := range []events.Signal{events.SIGINT, events.SIGTERM} {
			s.signals <- signal
			require.Equal(t, []engine.StopRequest{{Cause: events.CauseClientClosed, Signal: signal}}, s.stops())
		}
		assert.Equal(t, 143, s.finish(terminated(events.CauseClientClosed)))
	})
}

func TestASignalBeforeAnyServerIsTheStatus(t *testing.T) {
	play(t, func(t *testing.T, s *scene) {
		s.signals <- events.SIGHUP
		require.Len(t, s.stops(), 1)
		assert.Equal(t, 129, s.finish(nil))
	})
}

func TestAfterAHangUpOnlyTheServersOwnStatusIsPassedOn(t *testing.T) {
	for want, exit := range map[int]*engine.Exit{0: terminated(events.CauseClientClosed), 3: {Code: ptr.To(3), Cause: events.CauseClientClosed}} {
		play(t, func(t *testing.T, s *scene) { assert.Equal(t, want, s.finish(exit)) })
	}
}

func TestALauncherThatExitsIsNotTheClient(t *testing.T) {
	play(t, func(t *testing.T, s *scene) {
		s.departures <- LauncherEnded
		time.Sleep(10 * signOfLife) // the server is slow to start
		close(s.replied)
		_, err := s.relay.Read(make([]byte, 1))
		require.NoError(t, err)
		time.Sleep(time.Hour)
		require.Empty(t, s.stops())

		s.departures <- ClientEnded
		require.Equal(t, died, s.stops())
		assert.Zero(t, s.finish(terminated(events.CauseClientDied)))
	})
}

func TestSilenceAfterALaunchersEndIsTheClientsDeath(t *testing.T) {
	play(t, func(t *testing.T, s *scene) {
		close(s.replied)
		s.departures <- LauncherEnded
		time.Sleep(signOfLife)
		require.Equal(t, died, s.stops())
		assert.Zero(t, s.finish(&engine.Exit{Code: ptr.To(0), Cause: events.CauseClientDied}))
	})
}
