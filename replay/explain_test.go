package replay

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
)

func kinds(x *Explanation) (all []PatternKind) {
	for _, p := range x.Patterns {
		all = append(all, p.Kind)
	}
	return all
}

func TestHowAnInstanceEnded(t *testing.T) {
	const keeper, recovery = events.ActorKeeper, events.ActorRecovery
	call := []events.Request{{Method: "tools/call", Tool: "query", Since: epoch}}
	for name, c := range map[string]struct {
		client   string
		then     func(*instance)
		outcome  Outcome
		presumed bool
		trouble  bool
		patterns []PatternKind
		says     string
	}{
		"no end": {outcome: "running", says: "its owner died and no run has noticed", then: func(*instance) {}},
		"a polite stop": {outcome: "stopped", says: "by closing its stdin, because it was idle", then: func(in *instance) {
			in.stop(events.CauseIdle).exit(0).reap()
		}},
		"deaf": {outcome: "stopped", patterns: []PatternKind{"ignores_stdin"}, says: "SIGTERM to node[200], 2s after the stop began", then: func(in *instance) {
			in.stop(events.CauseRequested).after(grace).kill(events.SIGTERM, leader).die(events.SIGTERM).reap()
		}},
		"our SIGKILL, recorded after the instance was closed": {outcome: "stopped", patterns: []PatternKind{"ignores_sigterm", "ignores_stdin"}, says: "It died of that SIGKILL", then: func(in *instance) {
			sent := in.stop(events.CauseRequested).after(grace).kill(events.SIGTERM, leader).after(grace).now
			in.after(time.Millisecond).die(events.SIGKILL).reap()
			in.emit(events.Event{Kind: events.KillSent, Time: sent, Signal: events.SIGKILL, Processes: []events.Process{leader}})
		}},
		"an exit that was noticed after the tree was seen empty": {outcome: "stopped", says: "1ms after the stop began.\n  It left nothing behind", then: func(in *instance) {
			in.stop(events.CauseIdle).after(time.Millisecond).exit(0).after(-time.Millisecond).reap()
		}},
		"a container client in the tree": {outcome: "stopped", says: "But docker ran in its tree without mcplc's label, so its container is unknown", then: func(in *instance) {
			in.emit(events.Event{Kind: events.DescendantsSeen, Processes: []events.Process{leader, process(201, "docker")}})
			in.emit(events.Event{Kind: events.DescendantsSeen, Processes: []events.Process{leader}}).stop(events.CauseIdle).exit(0).reap()
		}},
		"one that had the label": {outcome: "stopped", says: "It left nothing behind", then: func(in *instance) {
			in.events[1].Cleanup.Containers = &events.ContainerEngine{Command: []string{"/bin/docker"}}
			in.emit(events.Event{Kind: events.DescendantsSeen, Processes: []events.Process{process(201, "docker")}}).stop(events.CauseIdle).exit(0).reap()
		}},
		"a hurried stop is not the server's fault": {outcome: "stopped", says: "sent SIGKILL", then: func(in *instance) {
			in.stop(events.CauseShutdown).kill(events.SIGTERM, leader).kill(events.SIGKILL, leader).die(events.SIGKILL).reap()
		}},
		"a stop from outside never closed stdin": {outcome: "stopped", says: "another run (cafe) began to stop it", then: func(in *instance) {
			in.emit(events.Event{Kind: events.StopRequested, Cause: events.CauseRequested, Actor: events.ActorOutside, By: "cafe"})
			in.after(grace).kill(events.SIGTERM, leader).die(events.SIGTERM).reap()
		}},
		"a child stays": {outcome: "stopped", patterns: []PatternKind{"leaves_processes"}, says: "1 process outlived it: chrome[201]", then: func(in *instance) {
			in.stop(events.CauseIdle).exit(0).after(grace).orphans(events.CauseLeaderExited, child).kill(events.SIGTERM, child).reap()
		}},
		"a stranger's SIGKILL, and ours to the child": {outcome: "killed", trouble: true, patterns: []PatternKind{"foreign_sigkill", "leaves_processes"}, says: "who sent it is unknown", then: func(in *instance) {
			in.die(events.SIGKILL).orphans(events.CauseLeaderExited, child).kill(events.SIGKILL, child).reap()
		}},
		"out of memory": {outcome: "killed", trouble: true, patterns: []PatternKind{"out_of_memory"}, says: "held 2.0 GiB", then: func(in *instance) {
			in.emit(events.Event{Kind: events.Exited, Signal: events.SIGKILL, OOM: true, Memory: 2 << 30}).reap()
		}},
		"a crash in a call": {outcome: "crashed", trouble: true, patterns: []PatternKind{"unanswered_calls"}, says: "never answered: tools/call (query) for 1m", then: func(in *instance) {
			in.emit(events.Event{Kind: events.Exited, Signal: "SIGSEGV", Requests: call}).reap()
		}},
		"a stop that came after the crash": {outcome: "crashed", trouble: true, says: "status 3. Nobody had asked", then: func(in *instance) {
			in.exit(3).after(time.Millisecond).stop(events.CauseClientClosed).reap()
		}},
		"done with its work": {outcome: "exited", says: "exited with status 0", then: func(in *instance) { in.exit(0).reap() }},
		"status 0, but too soon": {outcome: "crashed", trouble: true, says: "lifted at 2026-03-01 03:01:00 UTC: shutdown", then: func(in *instance) {
			in.exit(0).reap().cool(1).script.emit(events.Event{Kind: events.CooldownCleared, Server: in.server, Reason: "shutdown"})
		}},
		"a bad handshake": {outcome: "failed", trouble: true, says: "its caller reported it broken", then: func(in *instance) {
			in.stop(events.CauseFailed).exit(0).cool(1).reap()
		}},
		"closed without a word": {outcome: "unknown", says: "How it ended, and who ended it, is unknown", then: func(in *instance) { in.reap() }},
		"unkillable": {outcome: "stopped", trouble: true, patterns: []PatternKind{"stuck"}, says: "has not been seen empty", then: func(in *instance) {
			in.stop(events.CauseRequested).emit(events.Event{Kind: events.ReapFailed, Processes: []events.Process{child}, Reason: "denied"})
		}},
		"the owner dies with no keeper": {outcome: "owner_died", trouble: true, patterns: []PatternKind{"no_keeper"}, says: "Its exit status is unknown", then: func(in *instance) {
			in.crash(recovery)
			in.by(recovery).orphans(events.CauseOwnerDied, leader).kill(events.SIGTERM, leader).die("").reap()
		}},
		"the machine reboots": {outcome: "owner_died", trouble: true, says: "closed it unverified", then: func(in *instance) {
			in.crash(recovery)
			in.by(recovery).emit(events.Event{Kind: events.Reaped, Evidence: events.EvidenceUnverified})
		}},
		"the client hangs up": {client: "claude", outcome: "closed_by_client", says: "files was closed by the client", then: func(in *instance) {
			in.stop(events.CauseClientClosed).exit(0).reap()
		}},
		"the client is gone": {client: "claude", outcome: "closed_by_client", presumed: true, says: "Whether the client exited or crashed is unknown", then: func(in *instance) {
			in.stop(events.CauseClientDied).exit(0).reap()
		}},
		"the client signals, then kills": {client: "claude", outcome: "closed_by_client", presumed: true, says: "because the wrapper got SIGINT.\n  Clients close a server that way, but who sent", then: func(in *instance) {
			in.emit(events.Event{Kind: events.StopRequested, Cause: events.CauseClientClosed, Signal: events.SIGINT, Reason: "the wrapper got SIGINT"}).crash(recovery)
			in.by(recovery).die("").reap()
		}},
		"the client just kills": {client: "zed", outcome: "closed_by_client", presumed: true, says: "the out-of-memory killer or a kill -9 would look the same", then: func(in *instance) {
			in.crash(keeper)
			in.by(keeper).orphans(events.CauseOwnerDied, leader).exit(0).reap()
		}},
		"the client kills a wrapper on Windows": {client: "zed", outcome: "closed_by_client", presumed: true, says: "its Job Object was empty", then: func(in *instance) {
			in.events[2].Containment = events.ContainedByJob
			in.crash(recovery)
			in.by(recovery).die("").emit(events.Event{Kind: events.Reaped, Evidence: events.EvidenceJob})
		}},
		"a wrapper dies in a call": {client: "zed", outcome: "owner_died", trouble: true, says: "never answered: tools/call", then: func(in *instance) {
			in.crash(keeper)
			in.by(keeper).emit(events.Event{Kind: events.Exited, Requests: call}).reap()
		}},
		"a wrapper dies with its keeper": {client: "zed", outcome: "owner_died", trouble: true, says: "found it dead 1m later", then: func(in *instance) {
			in.crash(recovery)
			in.by(recovery).die("").reap()
		}},
		"a crash stays one when the client then kills the wrapper": {client: "zed", outcome: "crashed", trouble: true, says: "status 1", then: func(in *instance) {
			in.exit(1).crash(keeper)
			in.by(keeper).reap()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := newScript(c.client).spawn("files").ready().after(time.Minute)
			c.then(in)
			dir := in.write(t)

			x, text := explain(t, dir, "files")
			require.Len(t, x.Accounts, 1)
			assert.Equal(t, c.outcome, x.Accounts[0].Outcome, text)
			assert.Equal(t, c.trouble, x.Accounts[0].Trouble, text)
			assert.Equal(t, c.presumed, x.Accounts[0].Presumed, text)
			assert.Equal(t, c.presumed, strings.Count(text, "presumably closed by the client") == 2, "in the headline and the table:\n%s", text)
			assert.Equal(t, c.patterns, kinds(x), text)
			assert.Contains(t, text, c.says)

			x, text = explain(t, dir, "")
			assert.Equal(t, c.trouble, len(x.Accounts) > 0 && x.Accounts[0].Trouble, text)
		})
	}
}

func TestCooldownAfterAFailedStart(t *testing.T) {
	in := newScript("").request("files").emit(events.Event{Kind: events.SpawnFailed, Reason: "npx: not found"}).cool(1)
	x, text := explain(t, in.write(t), "")
	assert.Contains(t, text, "It never ran: npx: not found.\n  A cooldown of 1s followed")
	assert.Equal(t, 1, x.Servers[0].Failures)
}

func TestCrashLoop(t *testing.T) {
	s := newScript("")
	var copies []*instance
	for range 15 {
		copies = append(copies, s.spawn("together"))
	}
	for _, in := range copies {
		in.after(time.Millisecond).exit(1).reap()
	}
	for range 3 {
		s.spawn("daily").exit(1).reap().after(24 * time.Hour)
	}
	for range 3 {
		s.spawn("fitful").after(time.Second).exit(1).reap()
		s.spawn("fitful").after(time.Minute).stop(events.CauseIdle).exit(0).reap()
	}
	for range 4 {
		s.spawn("loop").after(time.Second).exit(1).reap()
	}
	x, _ := explain(t, s.write(t), "")
	require.Len(t, x.Patterns, 1)
	assert.Contains(t, x.Patterns[0].Finding, "loop is in a crash loop: 4 failures in a row within 4s")

	s.spawn("loop").ready()
	x, text := explain(t, s.write(t), "loop")
	assert.Contains(t, x.Patterns[0].Finding, "loop was in a crash loop")
	assert.Regexp(t, `(?s)^Latest trouble: loop crashed.*\nLatest start: loop has no end on record`, text)
}

func TestRoutineClosesDoNotBuryTrouble(t *testing.T) {
	s := newScript("zed")
	crashed := s.spawn("files").exit(1).reap()
	for range 700 { // more than are held back at a time
		s.startRun("zed")
		in := s.spawn("files").ready().after(time.Minute)
		s.crash(events.ActorKeeper)
		in.by(events.ActorKeeper).orphans(events.CauseOwnerDied, leader).exit(0).reap()
	}
	x, _ := explain(t, s.write(t), "")
	assert.Equal(t, crashed.id, x.Accounts[0].Instance)
	assert.Equal(t, []int{701, 1, 0}, []int{x.Servers[0].Starts, x.Servers[0].Failures, x.Servers[0].Orphans})
}

func TestRestatedEventsCountOnce(t *testing.T) {
	s := newScript("")
	in := s.spawn("files").ready().stop(events.CauseIdle)
	for _, e := range s.events {
		e.Restated = true
		s.emit(e)
	}
	x, _ := explain(t, in.exit(0).reap().write(t), "files")
	assert.Equal(t, 1, x.Servers[0].Starts)
	assert.Len(t, x.Accounts[0].Events, 6)
}

func TestLostEventsAreNotGuessedAt(t *testing.T) {
	in := newScript("").spawn("files").ready()
	in.script.emit(events.Event{Kind: events.Lost})
	in.script.emit(events.Event{Kind: events.LogDamaged, Lost: 1, File: "kept.db"})
	x, text := explain(t, in.die(events.SIGKILL).reap().write(t), "files")
	assert.Equal(t, Outcome("unknown"), x.Accounts[0].Outcome)
	assert.Empty(t, x.Patterns)
	assert.Contains(t, text, "whether anyone asked it to is unknown")
	assert.Contains(t, text, "1 event lost; the damaged file is kept as kept.db")
}

func TestAGatewayWithManyServersDies(t *testing.T) {
	s := newScript("")
	var all []*instance
	for i := range 50 {
		all = append(all, s.spawn(fmt.Sprint("server", i)))
	}
	s.crash(events.ActorKeeper)
	for _, in := range all[:49] {
		in.by(events.ActorKeeper).exit(0).reap()
	}
	_, text := explain(t, s.write(t), "")
	assert.Contains(t, text, "with 50 servers running")
	assert.Regexp(t, `server49 \(\w+\): not reaped yet`, text)
	assert.Contains(t, text, "And 38 more; 'mcplc log --run ")
	assert.Less(t, strings.Count(text, "\n"), 100)
}

func TestANameGoesBeforeAnID(t *testing.T) {
	s := newScript("")
	first := s.spawn("files")
	named := s.spawn(string(first.id[:2]))
	dir := s.write(t)
	x, _ := explain(t, dir, named.server)
	assert.Equal(t, named.id, x.Accounts[0].Instance)
	x, _ = explain(t, dir, string(first.id[:6]))
	assert.Equal(t, first.id, x.Accounts[0].Instance)
}

const hostile = "</script><img src=x onerror=pwned=1>\x1b[2J\r\n\u009b\u202e<!--"

func hostileHistory() *script {
	s := newScript("")
	in := s.spawn(hostile + "::" + hostile).emit(events.Event{Kind: events.DescendantsSeen, Processes: []events.Process{process(7, hostile)}})
	in.emit(events.Event{Kind: events.Exited, Signal: hostile, Stderr: hostile, Reason: hostile, Requests: []events.Request{{Method: hostile, Since: epoch}}})
	in.orphans(events.CauseLeaderExited, process(7, hostile)).cool(1)
	s.emit(events.Event{Kind: events.TaskFailed, Task: hostile, Reason: hostile})
	return s
}

func TestNothingActsOnATerminal(t *testing.T) {
	dir := hostileHistory().write(t)
	_, explained := explain(t, dir, "")
	m, err := At(context.Background(), dir, Point{})
	require.NoError(t, err)
	var replayed strings.Builder
	require.NoError(t, m.WriteText(&replayed))
	for _, text := range []string{explained, replayed.String()} {
		assert.Contains(t, text, `\x1b[2J\r\n\u009b\u202e`)
		assert.False(t, strings.ContainsAny(text, "\x1b\r\u009b\u202e"), text)
	}
}

func TestAnExplanationSurvivesJSON(t *testing.T) {
	x, _ := explain(t, incident().write(t), "")
	encoded, err := json.Marshal(x)
	require.NoError(t, err)
	var back Explanation
	require.NoError(t, json.Unmarshal(encoded, &back))
	var text strings.Builder
	require.NoError(t, back.WriteText(&text))
	assert.Contains(t, text.String(), x.Accounts[0].Headline)
	assert.Error(t, back.WriteHTML(context.Background(), &text))
}

func TestAClientWithNoNameIsNotCalledUnknown(t *testing.T) {
	e := newScript("unknown").events[0]
	require.Contains(t, Line(&e, time.UTC), "for an unknown client")
}
