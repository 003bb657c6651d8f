package relay

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
)

const (
	initialize  = `"id":0,"method":"initialize"`
	greeting    = `"id":0,"result":{}`
	initialized = `"method":"notifications/initialized"`
	crashed     = `"id":7,"error":{"code":-32603,"message":"mcplc: the server exited with status 1 before it answered"}`
)

var idled = stop{cause: events.CauseIdle}

func (s *stage) shakeHands(p *puppet) {
	s.exchange(p, initialize, greeting)
	s.send(initialized)
	p.in.expect(s.t, initialized)
}

func TestRestartRepeatsTheSetupUnseen(t *testing.T) {
	const (
		level = `"id":1,"method":"logging/setLevel"`
		watch = `"id":2,"method":"resources/subscribe","params":{"uri":"a"}`
	)
	play(t, Config{Restart: true}, func(t *testing.T, s *stage) {
		p := s.start()
		s.shakeHands(p)
		s.exchange(p, level, `"id":1,"result":{}`)
		s.exchange(p, watch, `"id":2,"result":{}`)
		s.exchange(p, `"id":3,"method":"resources/subscribe","params":{"uri":"b"}`, `"id":3,"result":{}`)
		s.exchange(p, `"id":4,"method":"resources/unsubscribe","params":{"uri":"b"}`, `"id":4,"result":{}`)
		s.exchange(p, `"id":5,"method":"resources/subscribe","params":{"uri":"c"}`, `"id":5,"error":{}`)
		s.send(call)
		p.say(`"id":1,"method":"roots/list"`)
		p.print(`{"jsonrpc":"2.0","id":7,"resu`)
		p.end(1)
		s.stdout.expect(t, `"id":1,"method":"roots/list"`, crashed,
			`"method":"notifications/cancelled","params":{"requestId":1,"reason":"mcplc: the server exited with status 1"}`)

		p = s.start()
		s.send(`"id":1,"result":{"roots":[]}`)
		s.send(call)
		p.in.expect(t, initialize)
		p.say(greeting)
		p.in.expect(t, initialized, level, watch, call)
		p.say(`"id":1,"result":{}`)
		p.say(`"id":2,"result":{}`)
		p.say(answer)
		s.stdout.expect(t, answer)
		s.finish(p)
	})
}

func TestAnUnansweredHandshakeIsNotRepeated(t *testing.T) {
	play(t, Config{Restart: true}, func(t *testing.T, s *stage) {
		p := s.start()
		s.send(`"id":7,"method":"initialize"`)
		p.end(1)
		s.stdout.expect(t, crashed)
		p = s.start()
		s.shakeHands(p)
		s.finish(p)
	})
}

func TestAServerThatFailsTheRepeatedHandshakeIsReplaced(t *testing.T) {
	for name, fail := range map[string]func(*puppet){
		"refusal": func(p *puppet) { p.say(`"id":0,"error":{}`) },
		"silence": func(*puppet) { time.Sleep(handshakeLimit) },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, Config{Restart: true}, func(t *testing.T, s *stage) {
				p := s.start()
				s.shakeHands(p)
				p.end(1)
				s.send(call)
				p = s.start()
				fail(p)
				time.Sleep(linger)
				p.expectStops(t, stop{cause: events.CauseFailed})
				p.end(1)
				s.stdout.expect(t, crashed)
				s.finish(s.start())
			})
		})
	}
}

func TestACrashLoopRestsUntilTheNextRequest(t *testing.T) {
	play(t, Config{Restart: true}, func(t *testing.T, s *stage) {
		for range maxUnusedRestarts {
			s.start().end(1)
		}
		require.False(t, s.starting())
		s.send(call)
		<-s.starts <- errors.New("too many")
		s.stdout.expect(t, `"id":7,"error":{"code":-32603,"message":"mcplc: the server could not be started: too many"}`)
		require.False(t, s.starting())
		s.send(call)
		p := s.start()
		p.in.expect(t, call)
		s.finish(p)
	})
}

func TestAStopFromOutsideIsFinal(t *testing.T) {
	play(t, Config{Restart: true, Idle: time.Minute}, func(_ *testing.T, s *stage) {
		p := s.start()
		go func() { _ = p.End(events.CauseRequested, "", "") }()
		p.end(143)
		s.expectStatus(143)
	})
}

func TestIdleStopsOnlyAnUnusedServerAndARequestWakesIt(t *testing.T) {
	play(t, Config{Idle: time.Minute}, func(t *testing.T, s *stage) {
		p := s.start()
		s.send(`"id":"ignored","method":"server/discover"`)
		p.in.expect(t, `"id":"ignored","method":"server/discover"`)
		s.shakeHands(p)
		s.send(call)
		time.Sleep(time.Hour)
		p.say(answer)
		p.in.expect(t, call)
		s.stdout.expect(t, answer)
		time.Sleep(59 * time.Second)
		s.exchange(p, `"id":8,"method":"ping"`, `"id":8,"result":{}`)
		p.expectStops(t)
		time.Sleep(time.Second)
		p.expectStops(t, idled)
		p.end(0)

		s.send(`"id":"p","method":"ping"`)
		s.send(`"method":"notifications/roots/list_changed"`)
		s.write("noise\n")
		s.stdout.expect(t, `"id":"p","result":{}`)
		require.False(t, s.starting())

		s.send(call)
		p = s.start()
		p.say(greeting)
		p.in.expect(t, initialize, initialized, call)
		p.end(1)
		s.stdout.expect(t, crashed)
		s.expectStatus(1) // a crash is final without Restart
	})
}

func TestIdleInTheEraWithoutAHandshake(t *testing.T) {
	const (
		listen = `"id":"l","method":"subscriptions/listen"`
		ack    = `"method":"notifications/subscriptions/acknowledged","params":{"_meta":{"io.modelcontextprotocol/subscriptionId":"l"}}`
		news   = `"method":"notifications/tools/list_changed"`
	)
	play(t, Config{Idle: time.Minute}, func(t *testing.T, s *stage) {
		p := s.start()
		s.exchange(p, `"id":1,"method":"server/discover"`, `"id":1,"result":{"a":1}`)
		s.exchange(p, listen, ack)
		time.Sleep(time.Minute)
		p.expectStops(t, idled)
		s.send(`"id":2,"method":"server/discover"`)
		s.send(call) // while the old one is still on its way out
		p.say(`"method":"notifications/cancelled","params":{"requestId":"l"}`)
		p.say(`"id":"l","result":{}`)
		p.in.expect(t)
		p.end(0)

		p = s.start()
		p.in.expect(t, listen, call)
		p.say(ack)
		p.say(news)
		p.say(answer)
		s.stdout.expect(t, `"id":2,"result":{"a":1}`, news, answer)

		time.Sleep(time.Minute)
		p.end(0)
		s.send(`"method":"notifications/cancelled","params":{"requestId":"l"}`)
		s.send(call)
		p = s.start()
		p.in.expect(t, call)
		s.finish(p)
	})
}

func TestHangingUpOnASleepingServer(t *testing.T) {
	play(t, Config{Idle: time.Minute}, func(t *testing.T, s *stage) {
		p := s.start()
		time.Sleep(time.Minute)
		p.end(143)
		require.NoError(t, s.stdin.Close())
		s.expectStatus(0)
	})
}

func TestLongLines(t *testing.T) {
	padding := `"padding":"` + strings.Repeat("x", 2*maxLine)
	play(t, Config{Restart: true, Idle: time.Minute}, func(t *testing.T, s *stage) {
		p := s.start()
		s.exchange(p, padding+`",`+call, padding+`",`+answer)

		s.write(`{"jsonrpc":"2.0",` + padding)
		time.Sleep(time.Hour)
		p.expectStops(t)
		p.end(1)
		p = s.start()
		s.write(`",` + call + "}\n")
		s.stdout.expect(t, crashed)
		s.exchange(p, call, answer)
		s.finish(p)
	})
}
