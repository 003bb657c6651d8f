package tree

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
)

// guardedMachine is what an ended host has left: a wrapper's keeper, over a back end.
type guardedMachine struct {
	*machine
	keeper, backEnd *process
	keeperArgs      []string
	// usedLooks is how many more looks find the back end in use.
	usedLooks int
}

func newGuardedMachine() (*guardedMachine, *Tree) {
	m, host := newMachine()
	g := &guardedMachine{machine: m, keeper: m.fork(host).setsid(), keeperArgs: []string{KeeperName, "--mcplc-keep"}}
	g.backEnd = m.fork(g.keeper).setsid()
	m.exit(host)
	return g, New(g, Claim{
		Instance: "ID", Cleanup: events.Cleanup{Keeper: identity(keeperPID), Grace: grace, Host: true},
		Leader: events.Process{Identity: identity(leaderPID), SID: leaderPID},
	}, m.emptied)
}

func (*guardedMachine) Variable(int, string) string { return "" }

func (g *guardedMachine) Program(pid int) Program {
	if pid == g.keeper.PID {
		return Program{Args: g.keeperArgs}
	}
	return g.machine.Program(pid)
}

func (g *guardedMachine) Accepted(_, _ []int) ([]Connection, error) {
	if g.usedLooks == 0 {
		return nil, nil
	}
	g.usedLooks--
	return []Connection{{Servers: []int{g.backEnd.PID}}}, nil
}

// So it is with one that exits, and with a keeper that execs to record its account, as "exe".
func TestAHostsLadderAwaitsAWrapperOrKeeperThatShowsNoArguments(t *testing.T) {
	t.Parallel()
	for name, seenBefore := range map[string]bool{"exe": true, KeeperName: false, "mcplc": false} {
		synctest.Test(t, func(t *testing.T) {
			g, host := newGuardedMachine()
			if seenBefore {
				_, err := host.Members()
				require.NoError(t, err)
			}
			g.keeper.Name, g.keeperArgs = name, nil

			began := time.Now()
			var sent []time.Time
			g.beforeSignal = func(*process) { sent = append(sent, time.Now()) }
			host.End(t.Context(), false, func(events.Event) {})
			require.NotEmpty(t, sent, name)
			assert.GreaterOrEqual(t, sent[0].Sub(began), 2*grace+KillLimit, name)
		})
	}
}

func TestAHostsLadderLeavesToAKeeperTheBackEndWhoseUserLeavesMeanwhile(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g, host := newGuardedMachine()
		g.usedLooks = 1
		closing := host.End(t.Context(), false, func(e events.Event) { assert.NotEqual(t, events.KillSent, e.Kind) })
		assert.True(t, closing.Shares(), "so the host's keeper stays, and looks again")
		assert.Len(t, g.below(), 2)
	})
}
