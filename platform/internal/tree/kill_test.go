package tree

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mcplc/mcplc/events"
)

// Each of the first three runaways beats every means of the last rung but one.

func TestTheGroupKillEndsWhatDodgesEverySignalByPID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, _ := newMachine()
		m.beforeSignal = func(p *process) {
			if p.PID != keeperPID {
				m.hop(p)
			}
		}
		assert.Equal(t, events.Reaped, m.end().Kind)
		assert.Empty(t, m.below())
	})
}

func TestTheChaseEndsWhatNoScanSees(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, hopper := newMachine()
		m.duringScan = func() { hopper = m.hop(hopper).setsid() }
		assert.Equal(t, events.Reaped, m.end().Kind)
		assert.Empty(t, m.below())
	})
}

func TestTheFreezeEndsALoopThatReplacesEachDeath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 8 // of processes that the user may have
		m, _ := newMachine()
		m.afterKill = func() {
			for _, p := range m.below() {
				for !p.stopped && len(m.below()) < limit {
					m.fork(p).setsid()
				}
			}
		}
		m.afterKill()
		assert.Equal(t, events.Reaped, m.end().Kind)
		assert.Empty(t, m.below())
	})
}

// A keeper with a spared child never says that it is empty.
func TestWhatNoScanSeesCannotHideBesideASparedProcess(t *testing.T) {
	for name, want := range map[string]events.Kind{"caught": events.Reaped, "reported": events.ReapFailed} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m, hopper := newMachine()
				browser := m.fork(hopper)
				browser.Name = "firefox"
				hopper = m.hop(hopper)
				m.duringScan = func() { hopper = m.hop(hopper) }
				m.hidesNewest = want == events.ReapFailed

				assert.Equal(t, want, m.end().Kind)
				if m.hidesNewest {
					assert.Equal(t, []*process{browser, hopper}, m.below())
				} else {
					assert.Equal(t, []*process{browser}, m.below())
				}
			})
		})
	}
}

func TestAProcessThatCannotBeKilledIsNoReasonToGiveUpOnOneThatCan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, hopper := newMachine()
		roots := m.fork(hopper)
		roots.denied, m.hidesNewest = true, true
		hops := 10
		m.duringScan = func() {
			hops--
			if hops >= 0 {
				hopper = m.hop(hopper).setsid()
			}
		}
		ownsSession := time.Now()
		assert.Equal(t, events.ReapFailed, m.end().Kind)
		assert.Equal(t, []*process{roots}, m.below())
		assert.Less(t, time.Since(ownsSession), KillLimit)
	})
}

// mistaken shows the program of a stranger's browser that has just taken the leader's
// child's pid, and then fails the reading that would have told.
type mistaken struct {
	*machine
	child   *process
	misread bool
}

func (m *mistaken) Program(pid int) Program {
	if m.live[pid] != m.child {
		return m.machine.Program(pid)
	}
	m.exit(m.child)
	m.misread = true
	return Program{Path: "firefox", Args: []string{"firefox"}}
}

func (m *mistaken) Pin(pid int) (Handle, error) {
	if m.misread {
		m.misread = false
		return nil, errors.New("too many open files")
	}
	return m.machine.Pin(pid)
}

func TestWhatIsSparedInDoubtIsJudgedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, leader := newMachine()
		child := m.fork(leader)
		m.fork(child)
		assert.Equal(t, events.Reaped, m.endThrough(&mistaken{machine: m, child: child}).Kind)
		assert.Empty(t, m.below())
	})
}
