package session_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/session"
	"github.com/mcplc/mcplc/internal/test/fixture/stage"
)

const (
	call        = `"id":7,"method":"tools/call"`
	answer      = `"id":7,"result":{}`
	initialize  = `"id":0,"method":"initialize"`
	greeting    = `"id":0,"result":{}`
	initialized = `"method":"notifications/initialized"`
	crashed     = `"id":7,"error":{"code":-32603,"message":"mcplc: the server exited with status 1 before it answered"}`
)

var idled = stage.Stop{Cause: events.CauseIdle}

// play runs a session whose status is that of its last server, or 0.
func play(t *testing.T, c session.Config, script func(*testing.T, *stage.Stage)) {
	stage.Play(t, c, func(c session.Config) int {
		if exit, _ := session.New(c).Run(); exit != nil {
			return *exit.Code
		}
		return 0
	}, script)
}

func shakeHands(t *testing.T, s *stage.Stage, p *stage.Puppet) {
	s.Exchange(p, initialize, greeting)
	s.Send(initialized)
	p.In.Expect(t, initialized)
}

func TestRestartRepeatsTheSetupUnseen(t *testing.T) {
	const (
		level = `"id":1,"method":"logging/setLevel"`
		watch = `"id":2,"method":"resources/subscribe","params":{"uri":"a"}`
	)
	play(t, session.Config{Restart: true}, func(t *testing.T, s *stage.Stage) {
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
		p.In.Expect(t, initialize)
		p.Say(greeting)
		p.In.Expect(t, initialized, level, watch)
		time.Sleep(2 * time.Second) // its predecessor asked for roots
		p.In.Expect(t, call)
		p.Say(`"id":1,"result":{}`)
		p.Say(`"id":2,"result":{}`)
		p.Say(answer)
		s.Stdout.Expect(t, answer)
		s.Finish(p)
	})
}

func TestAnUnansweredHandshakeIsNotRepeated(t *testing.T) {
	play(t, session.Config{Restart: true}, func(t *testing.T, s *stage.Stage) {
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
	for name, fail := range map[string]func(*stage.Puppet){
		"refusal": func(p *stage.Puppet) { p.Say(`"id":0,"error":{}`) },
		"silence": func(*stage.Puppet) { time.Sleep(session.HandshakeLimit) },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, session.Config{Restart: true}, func(t *testing.T, s *stage.Stage) {
				p := s.Start()
				shakeHands(t, s, p)
				p.End(1)
				s.Send(call)
				p = s.Start()
				fail(p)
				time.Sleep(session.Linger)
				p.ExpectStops(t, stage.Stop{Cause: events.CauseFailed})
				p.End(1)
				s.Stdout.Expect(t, crashed)
				s.Finish(s.Start())
			})
		})
	}
}

func TestACrashLoopRestsUntilTheNextRequest(t *testing.T) {
	play(t, session.Config{Restart: true}, func(t *testing.T, s *stage.Stage) {
		for range session.MaxUnusedRestarts {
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
	play(t, session.Config{Restart: true, Idle: time.Minute}, func(_ *testing.T, s *stage.Stage) {
		p := s.Start()
		p.BeginStop(stage.Stop{Cause: events.CauseRequested})
		p.End(143)
		s.ExpectStatus(143)
	})
}

func TestIdleStopsOnlyAnUnusedServerAndARequestWakesIt(t *testing.T) {
	play(t, session.Config{Idle: time.Minute}, func(t *testing.T, s *stage.Stage) {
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
		p.Say(greeting)
		p.In.Expect(t, initialize, initialized, call)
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
	play(t, session.Config{Idle: time.Minute}, func(t *testing.T, s *stage.Stage) {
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
		p.In.Expect(t, `"id":1,"method":"server/discover"`, listen)
		p.Say(`"id":1,"result":{"a":1}`)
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
		p.Say(`"id":1,"result":{"a":1}`)
		p.In.Expect(t, `"id":1,"method":"server/discover"`, call)
		s.Finish(p)
	})
}

func TestHangingUpOnASleepingServer(t *testing.T) {
	play(t, session.Config{Idle: time.Minute}, func(t *testing.T, s *stage.Stage) {
		p := s.Start()
		time.Sleep(time.Minute)
		p.StopIfIdle()
		p.End(143)
		require.NoError(t, s.Stdin.Close())
		s.ExpectStatus(0)
	})
}

func TestLongLines(t *testing.T) {
	padding := `"padding":"` + strings.Repeat("x", 2*session.MaxLine)
	play(t, session.Config{Restart: true, Idle: time.Minute}, func(t *testing.T, s *stage.Stage) {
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
	play(t, session.Config{Dormant: true}, func(t *testing.T, s *stage.Stage) {
		s.Send(`"id":1,"method":"ping"`)
		s.Stdout.Expect(t, `"id":1,"result":{}`)
		require.False(t, s.Starting())
		s.Send(`"id":6,"method":"tools/call"`)
		s.Send(call)
		s.Send(`"method":"notifications/cancelled","params":{"requestId":6}`)
		require.NoError(t, s.Stdin.Close())
		p := s.Start()
		p.In.Expect(t, call, stage.Closed)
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
		{false, "noise\n", session.StallLimit},
		{true, "noise\n", session.StallLimit},
		{false, `{"jsonrpc":"2.0",` + call + "}\n", session.AnswerLimit},
	} {
		var hungUp atomic.Bool
		play(t, session.Config{Restart: c.restart, HungUp: hungUp.Load}, func(t *testing.T, s *stage.Stage) {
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
			p.ExpectStops(t, stage.Stop{Cause: events.CauseClientClosed})
			p.End(143)
			s.ExpectStatus(143)
			for range p.In.Lines {
			}
		})
	}
}
