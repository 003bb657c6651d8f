package replay

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/internal/usage"
)

var epoch = time.Date(2026, 3, 1, 3, 0, 0, 0, time.UTC)

const grace = 2 * time.Second

// script makes up a history in the order in which the engine writes one.
type script struct {
	now    time.Time
	run    events.RunID
	events []events.Event
	ids    *rand.Rand
}

// newScript begins with a run: a wrapper's if it has a client, else a gateway's.
func newScript(client string) *script {
	s := &script{now: epoch, ids: rand.New(rand.NewPCG(1, 2))}
	s.startRun(client)
	return s
}

func (s *script) id() string { return fmt.Sprintf("%016x", s.ids.Uint64()) }

func (s *script) wait(d time.Duration) { s.now = s.now.Add(d) }

func (s *script) emit(e events.Event) {
	if e.Time.IsZero() {
		e.Time = s.now
	}
	if e.Run == "" {
		e.Run = s.run
	}
	s.events = append(s.events, e)
}

func (s *script) startRun(client string) {
	s.run = events.RunID(s.id())
	owner := process(100, "gateway")
	s.emit(events.Event{Kind: events.RunStarted, Client: client, Command: []string{"/bin/gateway"}, Owner: &owner, Place: &events.Place{Host: "web1"}})
}

func (s *script) crash(actor events.Actor) {
	s.emit(events.Event{Kind: events.RunCrashed, Actor: actor, LastSeen: s.events[len(s.events)-1].Time})
}

func process(pid int, name string) events.Process {
	return events.Process{Identity: events.Identity{PID: pid, Start: 1}, Name: name}
}

var leader, child = process(200, "node"), process(201, "chrome")

// instance writes the events of one instance, each by actor.
type instance struct {
	*script
	id            events.InstanceID
	run           events.RunID
	scope, server string
	actor         events.Actor
	meter         usage.Meter
}

func (s *script) request(server string) *instance {
	in := &instance{script: s, id: events.InstanceID(s.id()), run: s.run, server: server}
	if scope, name, scoped := strings.Cut(server, "::"); scoped {
		in.scope, in.server = scope, name
	}
	in.emit(events.Event{Kind: events.SpawnRequested, Command: []string{"npx", in.server}, Cleanup: &events.Cleanup{Grace: grace}})
	return in
}

// spawn starts a server, written "name" or "scope::name".
func (s *script) spawn(server string) *instance {
	return s.request(server).emit(events.Event{Kind: events.Spawned, PID: leader.PID, Leader: &leader})
}

// sleep records a server as dormant, and returns the instance that it will be.
func (s *script) sleep(server string, cause events.Cause, previous events.InstanceID) *instance {
	in := &instance{script: s, id: events.InstanceID(s.id()), run: s.run, server: server}
	return in.emit(events.Event{Kind: events.Dormant, Cause: cause, Previous: previous})
}

func (in *instance) emit(e events.Event) *instance {
	e.Instance, e.Run, e.Scope, e.Server = in.id, in.run, in.scope, in.server
	if e.Actor == "" {
		e.Actor = in.actor
	}
	in.script.emit(e)
	return in
}

func (in *instance) after(d time.Duration) *instance { in.wait(d); return in }

func (in *instance) by(actor events.Actor) *instance { in.actor = actor; return in }

func (in *instance) ready() *instance {
	return in.after(300 * time.Millisecond).emit(events.Event{Kind: events.Ready, Duration: 300 * time.Millisecond})
}

func (in *instance) stop(cause events.Cause) *instance {
	return in.emit(events.Event{Kind: events.StopRequested, Cause: cause})
}

func (in *instance) exit(code int) *instance {
	return in.emit(events.Event{Kind: events.Exited, ExitCode: &code})
}

func (in *instance) die(signal events.Signal) *instance {
	return in.emit(events.Event{Kind: events.Exited, Signal: signal})
}

func (in *instance) kill(signal events.Signal, targets ...events.Process) *instance {
	return in.emit(events.Event{Kind: events.KillSent, Signal: signal, Processes: targets})
}

func (in *instance) orphans(cause events.Cause, left ...events.Process) *instance {
	return in.emit(events.Event{Kind: events.OrphanDetected, Cause: cause, Processes: left})
}

func (in *instance) cool(failures int) *instance {
	d := time.Second << (failures - 1)
	return in.emit(events.Event{Kind: events.CooldownStarted, Failures: failures, Duration: d, Until: in.now.Add(d), Reason: "it exited"})
}

func (in *instance) reap() *instance {
	return in.emit(events.Event{Kind: events.Reaped, Evidence: events.EvidenceKeeper})
}

// write puts the history in a new state directory, which is verified when the test ends.
func (s *script) write(t testing.TB) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "state")
	logtest.Write(t, dir, s.events...)
	t.Cleanup(func() { logtest.Verify(t, dir) })
	return dir
}

func explain(t testing.TB, path, subject string) (*Explanation, string) {
	t.Helper()
	x, err := Explain(context.Background(), path, Query{Subject: subject, Zone: time.UTC})
	require.NoError(t, err)
	var text strings.Builder
	require.NoError(t, x.WriteText(&text))
	return x, text.String()
}

// incident is a few seconds in which everything happens once.
func incident() *script {
	s := newScript("")
	files, browser := s.spawn("work::files").ready(), s.spawn("work::browser").ready()
	for failures := 1; failures <= 3; failures++ {
		db, code := s.spawn("db").after(500*time.Millisecond), 1
		db.emit(events.Event{Kind: events.Exited, ExitCode: &code, Stderr: "connecting to localhost:5432\nconnection refused\n"})
		db.cool(failures).reap().after(time.Second << (failures - 1) / 2 * 2)
	}
	s.spawn("search").ready().after(time.Second).stop(events.CauseIdle).after(grace).kill(events.SIGTERM, leader).die(events.SIGTERM).reap().after(time.Second)
	s.crash(events.ActorKeeper)
	files.by(events.ActorKeeper).orphans(events.CauseOwnerDied, leader).after(20 * time.Millisecond).exit(0).reap()
	browser.by(events.ActorKeeper).orphans(events.CauseOwnerDied, leader, child).after(grace).kill(events.SIGTERM, leader, child).die(events.SIGTERM)
	browser.after(grace).kill(events.SIGKILL, child).reap()
	return s
}
