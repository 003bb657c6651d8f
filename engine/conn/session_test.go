package conn

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/wait"
)

const (
	call        = `"id":7,"method":"tools/call"`
	answer      = `"id":7,"result":{}`
	initialize  = `"id":0,"method":"initialize"`
	greeted     = `"id":0,"result":{}`
	initialized = `"method":"notifications/initialized"`
	crashed     = `"id":7,"error":{"code":-32603,"message":"mcplc: the server exited with status 1 before it answered"}`
)

const repeated = `"id":own,"method":"initialize"`

var idled = Stop{Cause: events.CauseIdle}

func shakeHands(t *testing.T, s *Stage, p *Puppet) {
	s.Exchange(p, initialize, greeted)
	s.Send(initialized)
	p.In.Expect(t, initialized)
}

func TestRestartRepeatsTheSetupUnseen(t *testing.T) {
	const (
		level = `"id":1,"method":"logging/setLevel"`
		watch = `"id":2,"method":"resources/subscribe","params":{"uri":"a"}`
	)
	play(t, config{Options: Options{Restart: true}}, func(t *testing.T, s *Stage) {
		p := s.Start()
		shakeHands(t, s, p)
		s.Exchange(p, level, `"id":1,"result":{}`)
		s.Exchange(p, watch, `"id":2,"result":{}`)
		s.Exchange(p, `"id":3,"method":"resources/subscribe","params":{"uri":"b"}`, `"id":3,"result":{}`)
		s.Exchange(p, `"id":4,"method":"resources/unsubscribe","params":{"uri":"b"}`, `"id":4,"result":{}`)
		s.Exchange(p, `"id":5,"method":"resources/subscribe","params":{"uri":"c"}`, `"id":5,"error":{}`)
		s.Send(call)
		p.Say(`"id":1,"method":"roots/list"`)
		p.Print(`{"jsonrpc":"2.0","id":7,"resu`)
		p.End(1)
		s.Stdout.Expect(t, `"id":1,"method":"roots/list"`, crashed,
			`"method":"notifications/cancelled","params":{"requestId":1,"reason":"mcplc: the server exited with status 1"}`)

		p = s.Start()
		s.Send(`"id":1,"result":{"roots":[]}`)
		s.Send(call)
		p.In.Expect(t, repeated)
		p.Answer("initialize", `"result":{}`)
		p.In.Expect(t, initialized, `"id":own,"method":"logging/setLevel"`, `"id":own,"method":"resources/subscribe","params":{"uri":"a"}`)
		time.Sleep(2 * time.Second) // its predecessor asked for roots
		p.In.Expect(t, call)
		p.Answer("logging/setLevel", `"result":{}`)
		p.Answer("resources/subscribe", `"result":{}`)
		p.Say(answer)
		s.Stdout.Expect(t, answer)
		s.Finish(p)
	})
}

func TestAnUnansweredHandshakeIsNotRepeated(t *testing.T) {
	play(t, config{Options: Options{Restart: true}}, func(t *testing.T, s *Stage) {
		p := s.Start()
		s.Send(`"id":7,"method":"initialize"`)
		p.End(1)
		s.Stdout.Expect(t, crashed)
		p = s.Start()
		shakeHands(t, s, p)
		s.Finish(p)
	})
}

func TestAServerThatFailsTheRepeatedHandshakeIsReplaced(t *testing.T) {
	for name, fail := range map[string]func(*Puppet){
		"refusal": func(p *Puppet) { p.Answer("initialize", `"error":{}`) },
		"silence": func(*Puppet) { time.Sleep(handshakeLimit) },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, config{Options: Options{Restart: true}}, func(t *testing.T, s *Stage) {
				p := s.Start()
				shakeHands(t, s, p)
				p.End(1)
				s.Send(call)
				p = s.Start()
				fail(p)
				time.Sleep(linger)
				p.ExpectStops(t, Stop{Cause: events.CauseFailed})
				p.End(1)
				s.Stdout.Expect(t, crashed)
				s.Finish(s.Start())
			})
		})
	}
}

func TestACrashLoopRestsUntilTheNextRequest(t *testing.T) {
	play(t, config{Options: Options{Restart: true}}, func(t *testing.T, s *Stage) {
		for range lifecycle.MaxUnused {
			s.Start().End(1)
		}
		require.False(t, s.Starting())
		s.Send(call)
		<-s.Starts <- errors.New("too many")
		s.Stdout.Expect(t, `"id":7,"error":{"code":-32603,"message":"mcplc: the server could not be started: too many"}`)
		require.False(t, s.Starting())
		s.Send(call)
		p := s.Start()
		p.In.Expect(t, call)
		s.Finish(p)
	})
}

func TestAStopFromOutsideIsFinal(t *testing.T) {
	play(t, config{Options: Options{Restart: true}, spec: idling}, func(_ *testing.T, s *Stage) {
		p := s.Start()
		p.BeginStop(Stop{Cause: events.CauseRequested})
		p.End(143)
		s.ExpectStatus(143)
	})
}

func TestIdleStopsOnlyAnUnusedServerAndARequestWakesIt(t *testing.T) {
	play(t, config{spec: idling}, func(t *testing.T, s *Stage) {
		p := s.Start()
		s.Send(`"id":"ignored","method":"server/discover"`)
		p.In.Expect(t, `"id":"ignored","method":"server/discover"`)
		shakeHands(t, s, p)
		s.Send(call)
		time.Sleep(time.Hour)
		p.StopIfIdle()
		p.Say(answer)
		p.In.Expect(t, call)
		s.Stdout.Expect(t, answer)
		time.Sleep(59 * time.Second)
		s.Exchange(p, `"id":8,"method":"ping"`, `"id":8,"result":{}`)
		p.StopIfIdle()
		p.ExpectStops(t)
		time.Sleep(time.Second)
		p.StopIfIdle()
		p.ExpectStops(t, idled)
		p.End(0)

		s.Send(`"id":"p","method":"ping"`)
		s.Send(`"method":"notifications/roots/list_changed"`)
		s.Type("noise\n")
		s.Stdout.Expect(t, `"id":"p","result":{}`)
		require.False(t, s.Starting())

		s.Send(call)
		p = s.Start()
		p.Answer("initialize", `"result":{}`)
		p.In.Expect(t, repeated, initialized, call)
		p.End(1)
		s.Stdout.Expect(t, crashed)
		s.ExpectStatus(1) // a crash is final without Restart
	})
}

func TestIdleInTheEraWithoutAHandshake(t *testing.T) {
	const (
		listen = `"id":"l","method":"subscriptions/listen"`
		ack    = `"method":"notifications/subscriptions/acknowledged","params":{"_meta":{"io.modelcontextprotocol/subscriptionId":"l"}}`
		news   = `"method":"notifications/tools/list_changed"`
	)
	play(t, config{spec: idling}, func(t *testing.T, s *Stage) {
		p := s.Start()
		s.Exchange(p, `"id":1,"method":"server/discover"`, `"id":1,"result":{"a":1}`)
		s.Exchange(p, listen, ack)
		time.Sleep(time.Minute)
		p.StopIfIdle()
		p.ExpectStops(t, idled)
		s.Send(`"id":2,"method":"server/discover"`)
		s.Send(call) // while the old one is still on its way out
		p.Say(`"method":"notifications/cancelled","params":{"requestId":"l"}`)
		p.Say(`"id":"l","result":{}`)
		p.In.Expect(t)
		p.End(0)

		p = s.Start()
		p.In.Expect(t, `"id":own,"method":"server/discover"`, listen)
		p.Answer("server/discover", `"result":{"a":1}`)
		p.In.Expect(t, call)
		p.Say(ack)
		p.Say(news)
		p.Say(answer)
		s.Stdout.Expect(t, `"id":2,"result":{"a":1}`, news, answer)

		time.Sleep(time.Minute)
		p.StopIfIdle()
		p.End(0)
		s.Send(`"method":"notifications/cancelled","params":{"requestId":"l"}`)
		s.Send(call)
		p = s.Start()
		p.Answer("server/discover", `"result":{"a":1}`)
		p.In.Expect(t, `"id":own,"method":"server/discover"`, call)
		s.Finish(p)
	})
}

func TestHangingUpOnASleepingServer(t *testing.T) {
	play(t, config{spec: idling}, func(t *testing.T, s *Stage) {
		p := s.Start()
		time.Sleep(time.Minute)
		p.StopIfIdle()
		p.End(143)
		require.NoError(t, s.Stdin.Close())
		s.ExpectStatus(0)
	})
}

func TestLongLines(t *testing.T) {
	padding := `"padding":"` + strings.Repeat("x", 2*maxLine)
	play(t, config{Options: Options{Restart: true}, spec: idling}, func(t *testing.T, s *Stage) {
		p := s.Start()
		s.Exchange(p, padding+`",`+call, padding+`",`+answer)

		s.Type(`{"jsonrpc":"2.0",` + padding)
		time.Sleep(time.Hour)
		p.StopIfIdle()
		p.ExpectStops(t)
		p.End(1)
		p = s.Start()
		s.Type(`",` + call + "}\n")
		s.Stdout.Expect(t, crashed)
		s.Exchange(p, call, answer)
		s.Finish(p)
	})
}

func TestASessionCanBeginWithNoServer(t *testing.T) {
	play(t, config{dormant: true}, func(t *testing.T, s *Stage) {
		s.Send(`"id":1,"method":"ping"`)
		s.Stdout.Expect(t, `"id":1,"result":{}`)
		require.False(t, s.Starting())
		s.Send(`"id":6,"method":"tools/call"`)
		s.Send(call)
		s.Send(`"method":"notifications/cancelled","params":{"requestId":6}`)
		require.NoError(t, s.Stdin.Close())
		p := s.Start()
		p.In.Expect(t, call, Closed)
		p.Say(answer)
		p.End(0)
		s.Stdout.Expect(t, answer)
		s.ExpectStatus(0)
	})
}

func TestAHangUpIsSeenBehindAServerThatStoppedReading(t *testing.T) {
	for _, c := range []struct {
		restart bool
		line    string
		limit   time.Duration
	}{
		{false, "noise\n", stallLimit},
		{true, "noise\n", stallLimit},
		{false, `{"jsonrpc":"2.0",` + call + "}\n", answerLimit},
	} {
		var hungUp atomic.Bool
		play(t, config{Options: Options{Restart: c.restart}, Client: Client{HungUp: hungUp.Load}}, func(t *testing.T, s *Stage) {
			p := s.Start()
			for range cap(p.In.Lines) + 2 {
				s.Type(c.line)
			}
			hungUp.Store(true)
			time.Sleep(c.limit - time.Second)
			p.ExpectStops(t)
			hungUp.Store(false)
			time.Sleep(time.Hour)
			p.ExpectStops(t)
			hungUp.Store(true)
			time.Sleep(time.Second)
			p.ExpectStops(t, Stop{Cause: events.CauseClientClosed})
			p.End(143)
			s.ExpectStatus(143)
			for range p.In.Lines {
			}
		})
	}
}

var closedByClient = Stop{Cause: events.CauseClientClosed}

func TestRequestsAreAnsweredAfterStdinCloses(t *testing.T) {
	play(t, config{}, func(t *testing.T, s *Stage) {
		p := s.Start()
		s.Send(call)
		require.NoError(t, s.Stdin.Close())
		p.In.Expect(t, call, Closed)
		time.Sleep(answerLimit - time.Second)
		p.ExpectStops(t)
		p.Say(answer)
		p.ExpectStops(t, closedByClient)
		p.End(3)
		s.Stdout.Expect(t, answer)
		s.ExpectStatus(3)
	})
}

func TestTheWaitForAnswersHasALimit(t *testing.T) {
	play(t, config{}, func(t *testing.T, s *Stage) {
		p := s.Start()
		s.Send(call)
		require.NoError(t, s.Stdin.Close())
		time.Sleep(answerLimit)
		p.ExpectStops(t, closedByClient)
		p.End(143)
		s.ExpectStatus(143)
	})
}

func TestAClosedStdoutIsPassedOn(t *testing.T) {
	play(t, config{}, func(t *testing.T, s *Stage) {
		p := s.Start()
		p.Print("bye")
		require.NoError(t, p.Out.Close())
		s.Stdout.Expect(t, "bye", Closed)
		p.ExpectStops(t)
		s.Finish(p)
	})
}

func TestOutputWaitsForAClientOnlyWhileItIsThere(t *testing.T) {
	play(t, config{}, func(t *testing.T, s *Stage) {
		p := s.Start()
		for range cap(s.Stdout.Lines) + 2 {
			p.Print("unread\n")
		}
		p.End(4)
		time.Sleep(time.Hour)
		require.Empty(t, s.Status)
		s.Session.Leave(engine.StopRequest{Cause: events.CauseClientClosed, Signal: events.SIGTERM})
		time.Sleep(linger)
		s.ExpectStatus(4)
		for range 2 {
			<-s.Stdout.Lines
		}
	})
}

func TestAStopForGoodEndsTheWaitForAClientThatDoesNotRead(t *testing.T) {
	for _, c := range []config{{}, {Options: Options{Restart: true}}} {
		play(t, c, func(_ *testing.T, s *Stage) {
			p := s.Start()
			for range cap(s.Stdout.Lines) + 2 {
				p.Print("unread\n")
			}
			close(s.Stopped)
			p.BeginStop(Stop{Cause: events.CauseRequested})
			p.End(143)
			time.Sleep(linger)
			s.ExpectStatus(143)
			for range 2 {
				<-s.Stdout.Lines
			}
		})
	}
}

func TestSignalsArePassedOnAndEndTheSession(t *testing.T) {
	play(t, config{Options: Options{Restart: true}}, func(t *testing.T, s *Stage) {
		p := s.Start()
		interrupt := Stop{Cause: events.CauseClientClosed, Signal: events.SIGINT}
		s.Session.Leave(engine.StopRequest{Cause: interrupt.Cause, Signal: events.SIGINT})
		p.ExpectStops(t, interrupt)
		s.Session.Leave(engine.StopRequest{Cause: interrupt.Cause, Signal: events.SIGTERM})
		p.ExpectStops(t, interrupt, Stop{Cause: events.CauseClientClosed, Signal: events.SIGTERM})
		p.End(143)
		s.ExpectStatus(143)
	})
}

func TestLeavingEndsTheWaitForAStart(t *testing.T) {
	play(t, config{}, func(t *testing.T, s *Stage) {
		require.True(t, s.Starting())
		s.Session.Leave(engine.StopRequest{Cause: events.CauseClientClosed, Signal: events.SIGHUP})
		s.ExpectStatus(0)
	})
}

func TestAClientHasReasonToBeSilentUntilTheFirstReply(t *testing.T) {
	play(t, config{}, func(t *testing.T, s *Stage) {
		p := s.Start()
		s.Send(call)
		returned := inBackground(s.Session.AwaitFirstReply)
		require.False(t, wait.Within(answerLimit-time.Second, returned))
		p.Say(answer)
		require.True(t, wait.Closed(returned))
		s.Finish(p)
	})
}

func TestAWakeWaitsAsLongAsAClientWould(t *testing.T) {
	play(t, config{spec: idling}, func(t *testing.T, s *Stage) {
		p := s.Start()
		shakeHands(t, s, p)
		time.Sleep(time.Minute)
		p.StopIfIdle()
		p.End(0)
		s.Send(call)
		p = s.Start()
		time.Sleep(3 * time.Minute)
		p.StopIfIdle()
		p.Answer("initialize", `"result":{}`)
		p.In.Expect(t, repeated, initialized, call)
		p.ExpectStops(t)
		s.Finish(p)
	})
}

func TestAFailedWakeKeepsTheSession(t *testing.T) {
	play(t, config{spec: idling}, func(t *testing.T, s *Stage) {
		p := s.Start()
		shakeHands(t, s, p)
		p.BeginStop(Stop{Cause: events.CauseRestart})
		p.End(0)
		s.Start().End(1)
		require.False(t, s.Starting())
		s.Send(call)
		s.Start().End(1)
		s.Stdout.Expect(t, crashed)
		s.Send(call)
		p = s.Start()
		p.Answer("initialize", `"result":{}`)
		p.In.Expect(t, repeated, initialized, call)
		s.Finish(p)
	})
}

func TestEveryRequestInFlightKeepsAServerAndGetsItsError(t *testing.T) {
	play(t, config{spec: idling}, func(t *testing.T, s *Stage) {
		p := s.Start()
		s.Send(call)
		for i := range frames.MaxInFlight {
			<-p.In.Lines
			s.Send(fmt.Sprintf(`"id":%d,"method":"tools/call"`, 100+i))
		}
		for i := range frames.MaxInFlight {
			p.Say(fmt.Sprintf(`"id":%d,"result":{}`, 100+i))
			<-s.Stdout.Lines
		}
		time.Sleep(time.Hour)
		p.StopIfIdle()
		p.ExpectStops(t)
		p.End(1)
		s.Stdout.Expect(t, crashed)
	})
}

func TestACallWaitsOnRecordUntilAServerHasIt(t *testing.T) {
	play(t, config{Options: Options{Restart: true}}, func(t *testing.T, s *Stage) {
		p := s.Start()
		shakeHands(t, s, p)
		p.End(1)
		s.Send(call)
		require.EqualValues(t, 1, s.Waiting.Load())

		p = s.Start()
		p.In.Expect(t, repeated)
		p.conn.Pause(func(frames.Usage) { p.conn.Refuse(events.CauseIdle, true) }) // the write comes too late
		p.Answer("initialize", `"result":{}`)
		p.BeginStop(idled)
		p.End(0)
		require.EqualValues(t, 1, s.Waiting.Load())

		p = s.Start()
		p.Answer("initialize", `"result":{}`)
		p.In.Expect(t, repeated, initialized, call)
		require.Zero(t, s.Waiting.Load())
		p.Say(answer)
		s.Stdout.Expect(t, answer)
		s.Finish(p)
	})
}
