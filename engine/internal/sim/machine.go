// Package sim is a simulated Linux machine for the engine's tests: processes, locks and
// a log, all of which misbehave as a seed dictates. It knows whom every process really
// belongs to, and judges each signal and each record by that.
//
// A machine must live in a [testing/synctest] bubble, which is its clock.
package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcplc/mcplc/events"
)

// tick is the unit of start times.
const tick = 10 * time.Millisecond

// Machine is one boot of a simulated computer.
type Machine struct {
	// mu guards the machine and its processes. Nobody sleeps while holding it.
	mu   sync.Mutex
	rng  *rand.Rand
	boot time.Time
	traits

	procs                 []*process // zombies included, oldest first
	init, shell, terminal *process
	freed                 []freedPID
	highest, newest       int
	births                uint64
	ids                   int
	instances             []*Instance
	locks                 map[string]*lock
	runs                  map[events.RunID]*Host
	disk                  disk

	diary    []entry
	breaches []Breach
	tally    Tally
}

// traits are what differs from one machine to the next.
type traits struct {
	inodes    bool // the kernel tells processes apart within one tick
	cgroups   bool
	subreaper bool // the shell inherits its descendants' orphans
	hidepid   bool // the table hides some processes
	// Each of these is the chance of something, in percent.
	unrest     int // that the world moves between two readings of the process table
	misreads   int // that a reading fails
	diskFaults int // that a commit fails
}

// Tally counts what happened, by name.
type Tally map[string]int

type entry struct {
	at     time.Duration
	format string
	args   []any
}

// New boots a machine.
func New(seed uint64) *Machine {
	m := &Machine{
		rng: rand.New(rand.NewPCG(seed, 0)), boot: time.Now(),
		locks: map[string]*lock{}, runs: map[events.RunID]*Host{}, tally: Tally{},
	}
	m.traits = traits{
		inodes: m.chance(70), cgroups: m.chance(15), subreaper: m.chance(25), hidepid: m.chance(20),
		unrest: oneOf(m, 2, 10, 30), misreads: oneOf(m, 0, 0, 0, 1), diskFaults: oneOf(m, 0, 0, 10, 40),
	}
	m.note("boot %+v", m.traits)
	m.init = m.fork(nil, "init").setsid()
	m.shell, m.terminal = m.fork(m.init, "shell").setsid(), m.fork(m.init, "terminal").setsid()
	m.init.adopts, m.shell.adopts = true, m.subreaper
	return m
}

func (m *Machine) chance(percent int) bool { return percent > 0 && m.rng.IntN(100) < percent }

func oneOf[T any](m *Machine, choices ...T) T { return choices[m.rng.IntN(len(choices))] }

// pick returns one of the running processes that match, or nil.
func (m *Machine) pick(matches func(*process) bool) (picked *process) {
	n := 0
	for _, p := range m.procs {
		if p.running() && matches(p) {
			n++
			if m.rng.IntN(n) == 0 {
				picked = p
			}
		}
	}
	return picked
}

// moment is a short delay. Hardly any two end at once, so they order the goroutines.
func (m *Machine) moment() time.Duration {
	return 1 + time.Duration(m.rng.Int64N(int64(oneOf(m, 50*time.Microsecond, time.Millisecond, 4*time.Millisecond))))
}

// later runs do after a while, with the machine locked.
func (m *Machine) later(delay time.Duration, do func()) {
	time.AfterFunc(delay, func() { m.locked(do) })
}

func (m *Machine) locked(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}

// Uptime is the time since boot.
func (m *Machine) Uptime() time.Duration { return time.Since(m.boot) }

func (m *Machine) ticks() uint64 { return 1 + uint64(m.Uptime()/tick) }

func (m *Machine) note(format string, args ...any) {
	m.diary = append(m.diary, entry{m.Uptime(), format, args})
}

// Note adds a line to the diary.
func (m *Machine) Note(format string, args ...any) { m.locked(func() { m.note(format, args...) }) }

// Diary tells all that happened, a line for each thing.
func (m *Machine) Diary() string {
	var text strings.Builder
	m.locked(func() {
		for _, e := range m.diary {
			fmt.Fprintf(&text, "%12.6f %s\n", e.at.Seconds(), fmt.Sprintf(e.format, e.args...))
		}
	})
	return text.String()
}

// Halt ends every process, so that no goroutine is left waiting, and returns the verdict.
func (m *Machine) Halt() (breaches []Breach, tally Tally) {
	m.locked(func() {
		breaches, tally, m.tally = slices.Clone(m.breaches), m.tally, Tally{}
		length := len(m.diary)
		for _, p := range slices.Backward(slices.Clone(m.procs[1:])) {
			m.exit(p, events.SIGKILL)
		}
		m.diary = m.diary[:length]
	})
	time.Sleep(time.Hour)
	return breaches, tally
}
