package relay

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
)

var (
	hungUp = stop{cause: events.CauseClientClosed}
	died   = stop{cause: events.CauseClientDied}
)

const (
	call   = `"id":7,"method":"tools/call"`
	answer = `"id":7,"result":{}`
)

func TestRequestsAreAnsweredAfterStdinCloses(t *testing.T) {
	play(t, Config{}, func(t *testing.T, s *stage) {
		p := s.start()
		s.send(call)
		require.NoError(t, s.stdin.Close())
		p.in.expect(t, call, closedWire)
		time.Sleep(answerLimit - time.Second)
		p.expectStops(t)
		p.say(answer)
		p.expectStops(t, hungUp)
		p.end(3)
		s.stdout.expect(t, answer)
		s.expectStatus(3)
	})
}

func TestTheWaitForAnswersHasALimit(t *testing.T) {
	play(t, Config{}, func(t *testing.T, s *stage) {
		p := s.start()
		s.send(call)
		require.NoError(t, s.stdin.Close())
		time.Sleep(answerLimit)
		p.expectStops(t, hungUp)
		p.end(143)
		s.expectStatus(0)
	})
}

func TestSignalsArePassedOnAndKeepTheServersStatus(t *testing.T) {
	play(t, Config{Restart: true}, func(t *testing.T, s *stage) {
		p := s.start()
		s.signals <- events.SIGINT
		interrupt := stop{cause: events.CauseClientClosed, signal: events.SIGINT}
		p.expectStops(t, interrupt)
		s.signals <- events.SIGTERM
		p.expectStops(t, interrupt, stop{cause: events.CauseClientClosed, signal: events.SIGTERM})
		p.end(143)
		s.expectStatus(143)
	})
}

func TestASignalEndsTheWaitForAStart(t *testing.T) {
	play(t, Config{}, func(_ *testing.T, s *stage) {
		s.signals <- events.SIGHUP
		s.expectStatus(129)
	})
}

func TestALauncherThatExitsIsNotTheClient(t *testing.T) {
	play(t, Config{}, func(t *testing.T, s *stage) {
		p := s.start()
		s.send(call)
		s.departures <- LauncherEnded
		time.Sleep(10 * signOfLife) // the server is slow to start
		p.say(answer)
		s.send(`"method":"notifications/initialized"`)
		time.Sleep(time.Hour)
		p.expectStops(t)

		s.departures <- ClientEnded
		p.expectStops(t, died)
		p.end(137)
		s.expectStatus(0)
	})
}

func TestSilenceAfterALaunchersEndIsTheClientsDeath(t *testing.T) {
	play(t, Config{}, func(t *testing.T, s *stage) {
		p := s.start()
		s.exchange(p, call, answer)
		s.departures <- LauncherEnded
		time.Sleep(signOfLife)
		p.expectStops(t, died)
		p.end(0)
		s.expectStatus(0)
	})
}

func TestAClosedStdoutIsPassedOn(t *testing.T) {
	play(t, Config{}, func(t *testing.T, s *stage) {
		p := s.start()
		p.print("bye")
		require.NoError(t, p.mouth.Close())
		time.Sleep(linger)
		s.stdout.expect(t, "bye", closedWire)
		p.expectStops(t)
		s.finish(p)
	})
}

func TestOutputWaitsForAClientOnlyWhileItIsThere(t *testing.T) {
	play(t, Config{}, func(t *testing.T, s *stage) {
		p := s.start()
		for range cap(s.stdout.lines) + 2 {
			p.print("unread\n")
		}
		p.end(4)
		time.Sleep(time.Hour)
		require.Empty(t, s.status)
		s.signals <- events.SIGTERM
		time.Sleep(linger)
		s.expectStatus(4)
		for range 2 {
			<-s.stdout.lines
		}
	})
}
