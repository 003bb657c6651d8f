package conn

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// slowly is a program that needs so long to start.
func slowly(start time.Duration, run program) program {
	return func(in io.ReadCloser, out io.WriteCloser) {
		time.Sleep(start)
		run(in, out)
	}
}

// reconnect plays a session that follows one which has just ended.
func reconnect(s *site, start time.Duration, run program, script func(*world)) {
	s.config.Auto = RuleReconnect
	s.session(run, func(w *world) {
		session := w.stage.Session
		session.mu.Lock()
		session.visit("editor", 0)
		session.habit.Reconnect, session.habit.Start = true, start
		session.mu.Unlock()
		script(w)
	})
}

func TestAReconnectWaitsForItsServerButNotForLong(t *testing.T) {
	for name, c := range map[string]struct {
		known, takes, waits time.Duration
		want                string
	}{
		"a quick one":           {takes: 3 * time.Second, waits: 3 * time.Second, want: tools(read)},
		"a slow one":            {takes: 20 * time.Second, waits: checkLimit, want: tools(read, write)},
		"one known to be slow":  {known: 20 * time.Second, takes: 20 * time.Second, want: tools(read, write)},
		"one that has improved": {known: 20 * time.Second, takes: time.Second, want: tools(read, write)},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.learn(scripted().run)
			reconnect(s, c.known, slowly(c.takes, scripted("tools/list", tools(read)).run), func(w *world) {
				began := time.Now()
				require.JSONEq(w.t, c.want, w.open())
				require.InDelta(w.t, c.waits, time.Since(began), float64(2*tick))
				w.pass(25 * time.Second)
				require.JSONEq(w.t, tools(read), w.ask("tools/list"))
				require.Equal(w.t, c.want != tools(read), len(w.told) > 0, "only a client that had the old list hears of a change")
				require.Equal(w.t, 1, w.starts)
			})
		})
	}
}

func TestAReconnectIsServedTheEntryIfTheServerRefusesAList(t *testing.T) {
	s, loggedOut := newSite(t), scripted()
	loggedOut.answers["tools/list"] = `"error":{"code":-32000,"message":"log in first"}`
	s.learn(scripted().run)
	reconnect(s, 0, loggedOut.run, func(w *world) {
		w.ask("initialize", `"protocolVersion":"2025-11-25","clientInfo":{"name":"editor","version":"1"},"capabilities":{}`)
		list := w.send("tools/list")
		w.notify("notifications/initialized", "{}")
		require.JSONEq(w.t, tools(read, write), w.reply(list))
	})
}

func TestAServerThatSetsOffItsOwnReplacementComesToRest(t *testing.T) {
	s := newSite(t)
	s.config.Auto = RuleRetry
	s.session(scripted().run, func(w *world) {
		w.open()
		w.call("read")
		for range 10 {
			if w.puppet != nil {
				w.stage.Session.Replace("it wrote a file", false)
			}
			w.pass(2 * time.Second)
		}
		require.Equal(w.t, 2+maxUncalled, w.starts)
		require.JSONEq(w.t, ran, w.call("read"))
	})
}

func TestAServerThatWritesAtEachStartComesToRest(t *testing.T) {
	s := newSite(t)
	s.config.Auto = RuleRetry
	s.session(scripted().run, func(w *world) {
		w.open()
		w.call("read")
		session := w.stage.Session
		for range 10 {
			busy := session.Busy() // also just after its end, since it may write on its way out
			require.True(w.t, busy)
			session.Replace("it wrote a file", busy)
			w.pass(tick)
		}
		require.Equal(w.t, 2+maxUncalled, w.starts)

		w.pass(2 * time.Second)
		session.Replace("a person has saved", session.Busy())
		session.starting() // as a standby does, and a stage does not
		w.pass(tick)
		require.Equal(w.t, 3+maxUncalled, w.starts)
	})
}
