package engine

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/mcplc/mcplc/engine/internal/sim"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// simSystem is a simulated host as an engine needs it.
type simSystem struct {
	*sim.Host
	processes platform.Table
}

func (s simSystem) table() platform.Table                           { return s.processes }
func (simSystem) place() events.Place                               { return events.Place{Host: "sim", Boot: "first"} }
func (simSystem) ownsDir() bool                                     { return false }
func (s simSystem) uptime() time.Duration                           { return s.Uptime() }
func (s simSystem) newID() string                                   { return s.NewID() }
func (simSystem) resolve(command, _ string) (string, error)         { return command, nil }
func (s simSystem) prepare(p platform.Plan) (platform.Child, error) { return s.Prepare(p) }
func (simSystem) collect(events.Identity)                           {}
func (s simSystem) held(name string) (bool, error)                  { return s.Held(name) }
func (s simSystem) removeLock(name string)                          { s.RemoveLock(name) }
func (simSystem) key(context.Context) ([]byte, error)               { return []byte("key"), nil }
func (simSystem) keepBox(events.InstanceID, string)                 {}
func (simSystem) noteTry(string)                                    {}
func (simSystem) lastTry(string) time.Time                          { return time.Time{} }
func (simSystem) tidy(map[string]bool)                              {}

func (s simSystem) ring(run events.RunID) bool { return s.Ring(run) }

func (s simSystem) listen(_ events.RunID, rung func()) (func(), error) { return s.Listen(rung), nil }

func (s simSystem) watch(ctx context.Context, id events.Identity) <-chan platform.Status {
	return s.Watch(ctx, id)
}

func (s simSystem) lock(ctx context.Context, name string) (func(bool), error) {
	return s.Lock(ctx, name)
}

func (simSystem) removeContainers(context.Context, events.Cleanup, events.InstanceID, bool) ([]string, error) {
	return nil, nil
}

// schedule is one life of a simulated machine: a few hosts use engines on one log while
// things go wrong, and a last one recovers once nothing does any more.
type schedule struct {
	*sim.Machine
	// tamper lets a test come between the product and the process table.
	tamper func(platform.Table) platform.Table
}

func (s schedule) play(seed uint64) {
	dice := rand.New(rand.NewPCG(seed, 1))
	var all sync.WaitGroup
	for n := range 1 + dice.Uint64N(3) {
		u := &simUser{schedule: s, dice: rand.New(rand.NewPCG(seed, 2+n))}
		all.Go(u.live)
	}
	for range dice.IntN(12) {
		time.Sleep(aWhile(dice))
		s.Disturb()
	}
	all.Wait()
	time.Sleep(time.Minute)
	s.JudgeKeepers()

	s.Mend()
	last := s.Launch(0)
	eng, err := s.open(last, Options{})
	if err != nil {
		panic(err)
	}
	view, _ := eng.Ledgers(context.Background()) // an empty one fails the judgement
	s.JudgeLedgers(view)
	if eng.Close() == nil {
		last.JudgeClosed()
	}
}

func aWhile(dice *rand.Rand) time.Duration {
	return time.Duration(dice.Int64N(int64(time.Millisecond) << dice.IntN(9)))
}

func (s schedule) open(h *sim.Host, opts Options) (*Engine, error) {
	h.Settle = func(keeper *sim.Host, account platform.Account) {
		ledgers := &projector.Ledgers{}
		log := keeper.OpenLog(ledgers, func(events.Event) {})
		defer log.Close()
		_ = appendAccount(simSystem{keeper, keeper.Table()}, log, ledgers, account) // the next run closes the record
	}
	opts.Grace, opts.Cooldown.Base = 50*time.Millisecond, 20*time.Millisecond
	opts, _ = opts.withDefaults() // all are valid
	_, abandoned := s.Instances()
	began := s.Uptime()
	eng, err := open(context.Background(), opts, simSystem{h, s.tamper(h.Table())}, func(l *projector.Ledgers, o store.Options) (journal, error) {
		return h.OpenLog(l, o.Committed), nil
	})
	if opts.Recovery == RecoverAtOpen {
		h.JudgeEnded(began, abandoned...)
	}
	return eng, err
}

// simUser is a program that embeds the engine. It looks at few errors: the machine
// judges what was done, not what was returned.
type simUser struct {
	schedule
	dice    *rand.Rand
	host    *sim.Host
	eng     *Engine
	calls   sync.WaitGroup
	mu      sync.Mutex
	servers []*Server
}

func (u *simUser) live() {
	time.Sleep(aWhile(u.dice))
	fuse := 0
	if u.dice.IntN(2) == 0 {
		fuse = 1 + u.dice.IntN(25<<u.dice.IntN(5))
	}
	u.host = u.Launch(fuse)
	defer u.host.Exit()
	var err error
	u.eng, err = u.open(u.host, Options{NoKeeper: u.dice.IntN(2) == 0, Recovery: Recovery(u.dice.IntN(4) % 3)})
	if err != nil {
		return
	}
	u.spawn(context.Background())
	for n := u.dice.IntN(4); n > 0 && !u.host.Dead(); n-- {
		time.Sleep(aWhile(u.dice))
		u.act()
	}
	time.Sleep(aWhile(u.dice))
	if u.dice.IntN(3) == 0 {
		u.host.Crash()
	}
	u.Note("%v closes", u.host)
	u.host.Closing()
	err = u.eng.Close()
	u.calls.Wait()
	for _, s := range u.servers {
		u.host.JudgeStopped(u.Uptime(), s.id)
	}
	if err == nil {
		u.host.JudgeClosed()
	}
}

// act begins a call, which later ones may overlap. Some callers are impatient.
func (u *simUser) act() {
	ctx, cancel := context.WithTimeout(context.Background(), []time.Duration{time.Hour, time.Hour, aWhile(u.dice)}[u.dice.IntN(3)])
	kind, pick, sig := u.dice.IntN(6), u.dice.IntN(60), []events.Signal{"", "", events.SIGINT, events.SIGTERM}[u.dice.IntN(4)]
	u.calls.Go(func() {
		defer cancel()
		switch all, _ := u.Instances(); {
		case kind < 2:
			u.spawn(ctx)
		case kind < 4:
			u.stop(ctx, pick, sig)
		case kind == 4:
			u.Note("%v reaps", u.host)
			_, _ = u.eng.Reap(ctx, ReapOptions{})
		case len(all) > 0:
			id := all[pick%len(all)]
			u.Note("%v stops %s by its id", u.host, id)
			u.Doom(id)
			_, _ = u.eng.StopInstances(ctx, id)
		}
	})
}

func (u *simUser) spawn(ctx context.Context) {
	name := []string{"a", "b"}[u.Uptime()%2]
	s, err := u.eng.Spawn(ctx, Spec{Name: name, Command: "server", Env: []string{}, Dir: "/"})
	u.Note("%v has spawned %s: %v", u.host, name, err)
	if err == nil {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.servers = append(u.servers, s)
	}
}

func (u *simUser) stop(ctx context.Context, pick int, sig events.Signal) {
	u.mu.Lock()
	servers := u.servers
	u.mu.Unlock()
	if len(servers) == 0 {
		return
	}
	s, began := servers[pick%len(servers)], u.Uptime()
	u.Note("%v stops %s %s", u.host, s.id, sig)
	u.Doom(s.id)
	_ = s.StopWith(ctx, StopRequest{Signal: sig})
	u.host.JudgeStopped(began, s.id)
}
