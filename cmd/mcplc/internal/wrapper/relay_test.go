package wrapper

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/session"
	"github.com/mcplc/mcplc/internal/test/fixture/stage"
)

var (
	hungUp = stage.Stop{Cause: events.CauseClientClosed}
	died   = stage.Stop{Cause: events.CauseClientDied}
)

const (
	call   = `"id":7,"method":"tools/call"`
	answer = `"id":7,"result":{}`

	answerLimit, linger = 30 * time.Second, time.Second
)

// wrapper is a stage whose client can also signal and die.
type wrapper struct {
	*stage.Stage
	signals    chan events.Signal
	departures chan Departure
}

func play(t *testing.T, c session.Config, script func(*testing.T, wrapper)) {
	var w wrapper
	stage.Play(t, c, func(c session.Config) int {
		w.signals, w.departures = make(chan events.Signal), make(chan Departure)
		status, _ := Relay(RelayConfig{Config: c, Signals: w.signals, Departures: w.departures})
		return status
	}, func(t *testing.T, s *stage.Stage) {
		synctest.Wait()
		w.Stage = s
		script(t, w)
	})
}

func TestRequestsAreAnsweredAfterStdinCloses(t *testing.T) {
	play(t, session.Config{}, func(t *testing.T, s wrapper) {
		p := s.Start()
		s.Send(call)
		require.NoError(t, s.Stdin.Close())
		p.In.Expect(t, call, stage.Closed)
		time.Sleep(answerLimit - time.Second)
		p.ExpectStops(t)
		p.Say(answer)
		p.ExpectStops(t, hungUp)
		p.End(3)
		s.Stdout.Expect(t, answer)
		s.ExpectStatus(3)
	})
}

func TestTheWaitForAnswersHasALimit(t *testing.T) {
	play(t, session.Config{}, func(t *testing.T, s wrapper) {
		p := s.Start()
		s.Send(call)
		require.NoError(t, s.Stdin.Close())
		time.Sleep(answerLimit)
		p.ExpectStops(t, hungUp)
		p.End(143)
		s.ExpectStatus(0)
	})
}

func TestSignalsArePassedOnAndKeepTheServersStatus(t *testing.T) {
	play(t, session.Config{Restart: true}, func(t *testing.T, s wrapper) {
		p := s.Start()
		s.signals <- events.SIGINT
		interrupt := stage.Stop{Cause: events.CauseClientClosed, Signal: events.SIGINT}
		p.ExpectStops(t, interrupt)
		s.signals <- events.SIGTERM
		p.ExpectStops(t, interrupt, stage.Stop{Cause: events.CauseClientClosed, Signal: events.SIGTERM})
		p.End(143)
		s.ExpectStatus(143)
	})
}

func TestASignalEndsTheWaitForAStart(t *testing.T) {
	play(t, session.Config{}, func(_ *testing.T, s wrapper) {
		s.signals <- events.SIGHUP
		s.ExpectStatus(129)
	})
}

func TestALauncherThatExitsIsNotTheClient(t *testing.T) {
	play(t, session.Config{}, func(t *testing.T, s wrapper) {
		p := s.Start()
		s.Send(call)
		s.departures <- LauncherEnded
		time.Sleep(10 * signOfLife) // the server is slow to start
		p.Say(answer)
		s.Send(`"method":"notifications/initialized"`)
		time.Sleep(time.Hour)
		p.ExpectStops(t)

		s.departures <- ClientEnded
		p.ExpectStops(t, died)
		p.End(137)
		s.ExpectStatus(0)
	})
}

func TestSilenceAfterALaunchersEndIsTheClientsDeath(t *testing.T) {
	play(t, session.Config{}, func(t *testing.T, s wrapper) {
		p := s.Start()
		s.Exchange(p, call, answer)
		s.departures <- LauncherEnded
		time.Sleep(signOfLife)
		p.ExpectStops(t, died)
		p.End(0)
		s.ExpectStatus(0)
	})
}

func TestAClosedStdoutIsPassedOn(t *testing.T) {
	play(t, session.Config{}, func(t *testing.T, s wrapper) {
		p := s.Start()
		p.Print("bye")
		require.NoError(t, p.Out.Close())
		s.Stdout.Expect(t, "bye", stage.Closed)
		p.ExpectStops(t)
		s.Finish(p)
	})
}

func TestOutputWaitsForAClientOnlyWhileItIsThere(t *testing.T) {
	play(t, session.Config{}, func(t *testing.T, s wrapper) {
		p := s.Start()
		for range cap(s.Stdout.Lines) + 2 {
			p.Print("unread\n")
		}
		p.End(4)
		time.Sleep(time.Hour)
		require.Empty(t, s.Status)
		s.signals <- events.SIGTERM
		time.Sleep(linger)
		s.ExpectStatus(4)
		for range 2 {
			<-s.Stdout.Lines
		}
	})
}
