package lifecycle

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
)

var (
	wrapped = Limits{Stable: time.Minute, Grace: 2 * time.Second, Patience: 10 * time.Second, Wrapped: true}
	hungUp  = Stop{Cause: events.CauseClientClosed}
	died    = Stop{Cause: events.CauseClientDied}
)

func TestTheFirstRungFollowsTheClient(t *testing.T) {
	closed := func(limits Limits) *instance { return newInstance(limits, Started{epoch}, hungUp, LeaderChecked{}) }
	interrupt := Stop{Cause: events.CauseClientClosed, Signal: events.SIGINT}
	require.Equal(t, "stopping", closed(wrapped).after(5*time.Second, Tick{}))
	require.Equal(t, "stopping Terminate", closed(wrapped).step(interrupt))
	require.Equal(t, "stopping", closed(Limits{Wrapped: true}).step(interrupt), "a grace was given")
	require.Equal(t, "stopping Terminate", closed(wrapped).after(3*time.Second, died))

	in := closed(wrapped)
	require.Equal(t, "stopping +1.5s", in.after(500*time.Millisecond, died))
	require.Equal(t, "stopping Terminate", in.after(1500*time.Millisecond, Tick{}))
	require.Equal(t, "stopping stop_requested:client_died Climb +2s", newInstance(wrapped, Started{epoch}, died).step(LeaderChecked{}))
	require.NotContains(t, newInstance(wrapped, Started{epoch}).step(interrupt), "Terminate", "a first signal is passed on")
}

func TestAnExitThatTheClientMayHaveCaused(t *testing.T) {
	termed, killed := LeaderExited{Signal: events.SIGTERM}, LeaderExited{Signal: events.SIGKILL}
	for name, c := range map[string]struct {
		inputs     []Input
		unanswered []events.Request
		byClient   bool
	}{
		"a signal, then the close":   {inputs: []Input{termed, requested, StdinClosed{Exiting: true}}, byClient: true},
		"the close, then a signal":   {inputs: []Input{StdinClosed{}, termed}, byClient: true},
		"a signal, then its death":   {inputs: []Input{LeaderExited{Code: ptr.To(143)}, died}, byClient: true},
		"both at once":               {inputs: []Input{hungUp, LeaderChecked{Exiting: true}, termed}, byClient: true},
		"a handler that exits 0":     {inputs: []Input{Replied{}, LeaderExited{Code: ptr.To(0)}, hungUp}, byClient: true},
		"a kill, then the close":     {inputs: []Input{killed, hungUp}, byClient: true},
		"a kill at work":             {inputs: []Input{StdinClosed{}, killed}, unanswered: []events.Request{{}}},
		"a signal, and it stays":     {inputs: []Input{termed, requested}},
		"a crash, then the close":    {inputs: []Input{LeaderExited{Code: ptr.To(1)}, hungUp}},
		"a segfault after the close": {inputs: []Input{StdinClosed{}, LeaderExited{Signal: "SIGSEGV"}}},
	} {
		in := newInstance(wrapped, append([]Input{Started{epoch}}, c.inputs...)...)
		in.after(leaveWait, Tick{})
		verdict := in.exit.Judge(events.Event{Requests: c.unanswered}, "")
		assert.Equal(t, epoch, in.exit.At, name)
		assert.Equal(t, c.byClient, verdict.Cause == events.CauseClientClosed, name)
		assert.Equal(t, c.byClient, verdict.Failure == "", name)
	}
}
