package conn

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/catalogue"
)

const unlearned = "it is not in the catalogue"

var editor = modern("2026-07-28", "editor", "{}")

func TestAKnownServerStartsAtItsFirstCall(t *testing.T) {
	s, run := newSite(t), scripted().run
	require.Equal(t, unlearned, s.session(run, func(w *world) {
		require.Equal(t, 1, w.starts)
		w.open()
	}))
	require.Empty(t, s.session(run, func(w *world) {
		require.Equal(t, greetings, w.greetAs("2025-11-25", "editor", "{}"))
		require.Equal(t, tools(read, write), w.ask("tools/list", `"_meta":{"progressToken":1}`))
		require.Equal(t, "{}", w.ask("ping"))
		require.Equal(t, "{}", w.ask("logging/setLevel", `"level":"debug"`))
		w.pass(24 * time.Hour)
		require.Zero(t, w.starts)

		require.Equal(t, ran, w.call("read"))
		require.Equal(t, []string{"initialize", "notifications/initialized", "logging/setLevel", "tools/list", "tools/call"}, w.heard)
		require.Empty(t, w.told)
	}))
}

func TestOnlyAServerThatNobodyNeedsGoesDormant(t *testing.T) {
	long := `"name":"read","arguments":{"text":"` + strings.Repeat("x", 2*maxLine) + `"}`
	for name, use := range map[string]func(*world){
		"unused":       nil,
		"called":       func(w *world) { w.call("read") },
		"a long call":  func(w *world) { w.ask("tools/call", long) },
		"subscription": func(w *world) { w.ask("resources/subscribe", `"uri":"a"`) },
		"subscription before a crash": func(w *world) {
			w.ask("resources/subscribe", `"uri":"a"`)
			w.exit(1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.config.Restart = true
			s.session(scripted("resources/subscribe", "{}").run, func(w *world) {
				w.open()
				if use != nil {
					use(w)
				}
				w.pass(29 * time.Second)
				require.NotNil(t, w.puppet)
				w.pass(2 * time.Second)
				require.Equal(t, use == nil, w.puppet == nil)
				require.Equal(t, ran, w.call("read"))
			})
		})
	}
}

func TestAnotherClientIsAMiss(t *testing.T) {
	s, run := newSite(t), scripted().run
	s.learn(run)
	for _, client := range [][3]string{{"2025-06-18", "editor", "{}"}, {"2025-11-25", "other", "{}"}, {"2025-11-25", "editor", `{"sampling":{}}`}} {
		for _, starts := range []int{1, 0} {
			s.session(run, func(w *world) {
				w.greetAs(client[0], client[1], client[2])
				w.ask("tools/list")
				require.Equal(t, starts, w.starts, client)
			})
		}
	}
}

func TestACallOfAChangedToolIsRefusedOnce(t *testing.T) {
	for name, c := range map[string]struct{ now, reply string }{
		"gone":        {write, "read is gone, so this call was not run"},
		"schema":      {strings.Replace(read, `"object"`, `"object","required":["a"]`, 1), "have changed since it was listed"},
		"annotations": {strings.Replace(read, "true", "false", 1), "have changed since it was listed"},
		"description": {strings.Replace(read, "{", `{"description":"new",`, 1), ran},
	} {
		t.Run(name, func(t *testing.T) {
			s, now := newSite(t), scripted("tools/list", tools(c.now)).run
			s.learn(scripted().run)
			s.session(now, func(w *world) {
				require.Equal(t, tools(read, write), w.open())
				first, second := w.send("tools/call", `"name":"read"`), w.send("tools/call", `"name":"read"`)
				require.Contains(t, w.reply(first), c.reply)
				require.Contains(t, w.reply(second), c.reply)
				require.Equal(t, c.reply == ran, slices.Contains(w.heard, "tools/call"))
				require.Equal(t, []string{changed}, w.told)
				require.Equal(t, ran, w.call("read"))
			})
			s.session(now, func(w *world) {
				require.Equal(t, tools(c.now), w.open())
				require.Zero(t, w.starts)
			})
		})
	}
}

func TestAServerThatDiffersTwiceRunningStaysEager(t *testing.T) {
	s := newSite(t)
	for _, list := range []string{tools(read), tools(read, write), tools(write, read), tools(read), tools(read, write)} {
		require.NotContains(t, s.session(scripted("tools/list", list).run, func(w *world) { w.open(); w.call("read") }), "from the start")
	}
	require.Contains(t, s.session(scripted().run, func(*world) {}), "differed at two starts in a row")
}

func TestServersThatWorkUnaskedStayEager(t *testing.T) {
	for why, results := range map[string][]string{
		"declares a channel": {"initialize", `{"capabilities":{"tools":{},"experimental":{"claude/channel":{}}}}`},
		"has no tools":       {"tools/list", tools()},
		"no tools":           {"initialize", `{"capabilities":{}}`},
	} {
		t.Run(why, func(t *testing.T) {
			s := newSite(t)
			stays := func(w *world) {
				w.greetAs("2025-11-25", "editor", "{}")
				w.pass(time.Hour)
				require.NotNil(t, w.puppet)
			}
			s.session(scripted(results...).run, stays)
			require.Contains(t, s.session(scripted(results...).run, stays), why)
		})
	}
}

func TestOnlyAnUnknownMethodIsKeptAsAnError(t *testing.T) {
	s, old := newSite(t), scripted()
	old.answers["resources/list"] = `"error":{"code":-32603,"message":"not logged in"}`
	for _, starts := range []int{1, 0} {
		s.session(old.run, func(w *world) {
			require.Equal(t, unknown, w.ask("server/discover", editor))
			w.open()
			require.Equal(t, unknown, w.ask("prompts/list"))
			require.Equal(t, starts, w.starts)
			require.Contains(t, w.ask("resources/list"), "not logged in")
			require.Equal(t, []string{"server/discover", "initialize"}, w.heard[:2])
		})
	}
}

func TestAServerThatHasLearnedToDiscoverIsNoLongerSaidNotTo(t *testing.T) {
	s, upgraded := newSite(t), scripted("server/discover", greetings).run
	for _, run := range []program{scripted().run, upgraded} {
		s.session(run, func(w *world) {
			require.Equal(t, unknown, w.ask("server/discover", editor))
			w.open()
			w.call("read")
		})
	}
	s.session(upgraded, func(w *world) { require.Equal(t, greetings, w.ask("server/discover", editor)) })
}

func TestTheModernEraHasNoHandshake(t *testing.T) {
	s := newSite(t)
	script := func(w *world) {
		w.meta = editor
		require.Equal(t, greetings, w.ask("server/discover"))
		w.send("subscriptions/listen", `"notifications":{"toolsListChanged":true,"promptsListChanged":true}`)
		require.Equal(t, tools(read, write), w.ask("tools/list"))
	}
	first, second := scripted("server/discover", greetings), scripted("server/discover", greetings, "tools/list", tools(read))
	first.answers["subscriptions/listen"], second.answers["subscriptions/listen"] = "", ""
	s.session(first.run, script)
	s.session(second.run, func(w *world) {
		script(w)
		require.Zero(t, w.starts)
		require.Equal(t, ran, w.call("read"))
		require.Equal(t, []string{"server/discover", "subscriptions/listen", "tools/list", "tools/call"}, w.heard)
		require.Equal(t, []string{"notifications/subscriptions/acknowledged", changed}, w.told)
		require.JSONEq(t, `{"_meta":{"io.modelcontextprotocol/subscriptionId":2},"notifications":{"toolsListChanged":true}}`, string(w.notes[0].Params))
		require.JSONEq(t, `{"_meta":{"io.modelcontextprotocol/subscriptionId":2}}`, string(w.notes[1].Params))
	})
	s.session(second.run, func(w *world) {
		w.send("subscriptions/listen", editor, `"notifications":{"resourceSubscriptions":["a"]}`)
		w.settle()
		require.Equal(t, 1, w.starts)
	})
}

func TestPagesAreJoinedAndLaterListsAreNotKept(t *testing.T) {
	s := newSite(t)
	paged := scripted("tools/list", `{"tools":[`+read+`],"nextCursor":"+"}`, "tools/list+", tools(write))
	paged.then["tools/call"] = func(say func(string), answers map[string]string) {
		answers["tools/list"] = `"result":` + tools(write)
		say(`"method":"` + changed + `"`)
	}
	s.session(paged.run, func(w *world) {
		require.Contains(t, w.open(), "nextCursor")
		w.call("read")
		require.Equal(t, tools(write), w.ask("tools/list"))
	})
	s.session(paged.run, func(w *world) {
		require.Equal(t, `{"tools":[`+read+","+write+"]}", w.open())
		require.Zero(t, w.starts)
	})
}

func TestAServerThatFillsItsListLate(t *testing.T) {
	s, late := newSite(t), scripted("tools/list", tools(read))
	late.then["tools/list"] = func(say func(string), answers map[string]string) {
		if full := `"result":` + tools(read, write); answers["tools/list"] != full {
			time.Sleep(400 * time.Millisecond)
			answers["tools/list"] = full
			say(`"method":"` + changed + `"`)
		}
	}
	s.learn(late.run)
	for range 3 {
		require.Empty(t, s.session(late.run, func(w *world) {
			require.Equal(t, tools(read, write), w.open())
			require.Equal(t, ran, w.call("write"))
			require.Empty(t, w.told)
		}))
	}
}

// withRoots makes a server ask for roots a while after a method.
func withRoots(s script, method string, delay time.Duration) script {
	s.then[method] = func(say func(string), _ map[string]string) {
		time.AfterFunc(delay, func() { say(`"id":"r","method":"roots/list"`) })
	}
	return s
}

func TestAListThatChangesWithTheRootsIsFetchedAgain(t *testing.T) {
	s, fickle := newSite(t), withRoots(scripted(), "notifications/initialized", 400*time.Millisecond)
	s.learn(fickle.run)
	fickle.then[""] = func(say func(string), answers map[string]string) {
		answers["tools/list"] = `"result":` + tools(write)
		say(`"method":"` + changed + `"`)
	}
	s.session(fickle.run, func(w *world) {
		w.open()
		require.Contains(t, w.call("read"), "read is gone")
		require.Equal(t, []string{changed}, w.told)
	})
}

func TestALaterServerHasTheRootsBeforeTheCall(t *testing.T) {
	run := withRoots(scripted(), "notifications/initialized", 400*time.Millisecond).run
	check := func(w *world) {
		require.Equal(t, ran, w.call("read"))
		require.Equal(t, []string{"a reply", "ping", "tools/call"}, w.heard[len(w.heard)-3:])
	}
	s := newSite(t)
	s.learn(run)
	s.session(run, func(w *world) { w.open(); check(w) })
	for _, c := range []config{{spec: idling}, {Options: Options{Restart: true}}} {
		runSession(t, c, run, func(w *world) {
			w.open()
			for range 2 {
				w.pass(2 * time.Minute)
				if c.Restart {
					w.exit(1)
				}
				check(w)
			}
			require.Equal(t, 3, w.starts)
		})
	}
}

func TestAServerThatAsksForRootsOnlyInACallIsWaitedForOnce(t *testing.T) {
	s, onDemand := newSite(t), scripted()
	onDemand.answers["tools/call"] = ""
	withRoots(onDemand, "tools/call", 0)
	var waited []bool
	for range 5 {
		s.session(onDemand.run, func(w *world) {
			w.open()
			w.send("tools/call")
			w.pass(tick)
			waited = append(waited, !slices.Contains(w.heard, "tools/call"))
			w.pass(2 * time.Second)
		})
	}
	require.Equal(t, []bool{false, true, false, false, false}, waited)
}

func TestAFailedWakeDropsTheEntry(t *testing.T) {
	refusing := scripted()
	refusing.answers["initialize"] = `"error":{"code":-32600}`
	for cause, fail := range map[string]func(*world){
		"no such file":         func(w *world) { <-w.stage.Starts <- errors.Join(engine.ErrStart, errors.New("no such file")) },
		"exited with status 3": func(w *world) { w.stage.Start().End(3) },
		"before it answered":   func(w *world) { w.program = refusing.run },
		"exited with status 4": func(w *world) { // while the call waits for its roots
			w.settle()
			w.exit(4)
		},
	} {
		t.Run(cause, func(t *testing.T) {
			s, run := newSite(t), withRoots(scripted(), "notifications/initialized", 400*time.Millisecond).run
			s.learn(run)
			s.session(run, func(w *world) {
				w.open()
				id := w.send("tools/call")
				fail(w)
				require.Contains(t, w.reply(id), cause)
			})
			require.Equal(t, "its last start failed", s.session(run, func(*world) {}))
		})
	}
}

func TestACallThatIsCancelledDuringTheWakeNeverRuns(t *testing.T) {
	s, run := newSite(t), withRoots(scripted(), "notifications/initialized", 400*time.Millisecond).run
	s.learn(run)
	s.session(run, func(w *world) {
		w.open()
		id := w.send("tools/call")
		w.settle()
		w.notify("notifications/cancelled", `{"requestId":`+id+"}")
		w.pass(time.Minute)
		require.NotContains(t, w.heard, "tools/call")
		require.NotContains(t, w.replies, id)
		require.Nil(t, w.puppet)
	})
}

func TestTheEntryIsWrittenBeforeTheSessionEnds(t *testing.T) {
	s := newSite(t)
	s.session(scripted().run, func(w *world) {
		w.open()
		require.Len(t, catalogue.All(s.dir), 1)
	})
}

func TestACatalogueThatCannotBeWrittenCostsOnlyStarts(t *testing.T) {
	s := newSite(t)
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "catalogue"), nil, 0o600))
	for range 2 {
		require.Equal(t, unlearned, s.session(scripted().run, func(w *world) {
			require.Equal(t, tools(read, write), w.open())
			require.Equal(t, ran, w.call("read"))
		}))
	}
}

func TestLongAnswers(t *testing.T) {
	for size, why := range map[int]string{2 * maxLine: "", catalogue.MaxList: "longer than 16 MiB"} {
		t.Run(why, func(t *testing.T) {
			s := newSite(t)
			greeting := `{"capabilities":{"tools":{}},"instructions":"` + strings.Repeat("x", 2*maxLine) + `"}`
			list := tools(`{"name":"read","description":"` + strings.Repeat("x", size) + `"}`)
			run := scripted("initialize", greeting, "tools/list", list).run
			s.session(run, func(w *world) { require.True(t, w.open() == list) })
			got := s.session(run, func(w *world) {
				if why == "" {
					require.True(t, w.open() == list && w.starts == 0)
					require.Equal(t, ran, w.call("read"))
				}
			})
			require.Equal(t, why == "", got == "")
			require.Contains(t, got, why)
		})
	}
}

func TestListsDoNotWakeASleeper(t *testing.T) {
	runSession(t, config{spec: idling}, scripted().run, func(w *world) {
		w.greetAs("2025-11-25", "editor", "{}")
		w.call("read")
		w.pass(2 * time.Minute)
		require.Equal(t, tools(read, write), w.ask("tools/list"))
		require.Nil(t, w.puppet)
	})
}

func TestAServerThatKeepsAnnouncingChangesStillGoesDormant(t *testing.T) {
	restless := scripted()
	restless.then["tools/list"] = func(say func(string), _ map[string]string) {
		time.AfterFunc(time.Second, func() { say(`"method":"notifications/resources/list_changed"`) })
	}
	newSite(t).session(restless.run, func(w *world) {
		w.open()
		w.pass(time.Minute)
		require.Nil(t, w.puppet)
	})
}

func TestAnyRefusalOfAProbeIsKeptOnceTheHandshakeHasSucceeded(t *testing.T) {
	const refusal = `{"code":-32602,"message":"Invalid request parameters"}`
	s, python := newSite(t), scripted()
	python.answers["server/discover"] = `"error":` + refusal
	for _, c := range []struct {
		greets bool
		starts int
	}{{false, 1}, {true, 1}, {true, 0}} {
		s.session(python.run, func(w *world) {
			require.Equal(t, refusal, w.ask("server/discover", modern("2026-07-28", "editor", "{}")))
			if c.greets {
				require.Equal(t, tools(read, write), w.open())
			}
			require.Equal(t, c.starts, w.starts)
		})
	}
	facts := catalogue.Servers(s.dir)[0]
	require.Equal(t, []int{1, 2}, []int{facts.Hits, facts.Misses})
}

// eras has each way to begin a session, which returns the tools.
var eras = map[string]func(*world) string{
	"with a handshake": (*world).open,
	"without one": func(w *world) string {
		w.meta = modern("2026-07-28", "editor", "{}")
		w.ask("server/discover")
		return w.ask("tools/list")
	},
}

func TestAnEmptyCursorLeadsOnAndANullOneWakesNothing(t *testing.T) {
	const first = `{"tools":[` + read + `],"nextCursor":""}`
	for second, want := range map[string]string{
		`"result":{"tools":[` + write + `]}`: `{"tools":[` + read + "," + write + `]}`,
		`"result":` + first:                  first,
		`"error":{"code":-32602}`:            first,
	} {
		for era, open := range eras {
			t.Run(era, func(t *testing.T) {
				s, paged := newSite(t), scripted("tools/list", first, "server/discover", greetings)
				paged.answers["tools/list"+emptyCursor] = second
				s.session(paged.run, func(w *world) {
					open(w)
					w.pass(time.Second)
				})
				s.session(paged.run, func(w *world) {
					require.Equal(t, want, open(w))
					require.Equal(t, want, w.ask("tools/list", `"cursor":null`))
					require.Zero(t, w.starts)
				})
			})
		}
	}
}

func TestACallThatAChangeCannotAffectRuns(t *testing.T) {
	s := newSite(t)
	s.learn(scripted().run)
	grown := strings.Replace(write, `"object"`, `"object","properties":{"n":{"type":"number"}}`, 1)
	s.session(scripted("tools/list", tools(read, grown)).run, func(w *world) {
		w.open()
		require.Equal(t, ran, w.ask("tools/call", `"name":"write","arguments":{"n":1}`))
		require.Contains(t, w.ask("tools/call", `"name":"write","arguments":{"n":"one"}`), "no longer fit")
	})
}

func TestAVerdictIsTakenAgainAtEachStart(t *testing.T) {
	s := newSite(t)
	var eager []bool
	for _, list := range []string{tools(), tools(read), tools(write), tools(read), tools(read), tools(read)} {
		why := s.session(scripted("tools/list", list).run, func(w *world) { w.open(); w.call("any") })
		eager = append(eager, strings.Contains(why, "runs from the start"))
	}
	require.Equal(t, []bool{false, true, false, true, true, false}, eager)
}
