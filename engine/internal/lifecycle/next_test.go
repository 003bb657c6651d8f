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
	plain       = Policy{CooldownWait: 5 * time.Second}
	lazy        = Policy{Lasting: true, CooldownWait: 5 * time.Second}
	onUse       = Policy{Lasting: true, AfterFailure: RetryOnUse}
	restarting  = Policy{Lasting: true, AfterFailure: RetryAtOnce}
	guarded     = Policy{Host: true}
	guardedLoop = Policy{Host: true, Lasting: true, AfterFailure: RetryAtOnce}
)

func TestWhatFollowsEveryEnd(t *testing.T) {
	const now, use, end = StartNow, WaitForUse, NoMore
	policies := []Policy{plain, lazy, onUse, restarting, guarded, guardedLoop}
	for last, want := range map[Ending][]Sequel{
		{End: Rested, First: true}:                  {use, use, use, use, use, use},
		{End: Rested}:                               {end, use, use, use, end, use},
		{End: Restarted}:                            {end, now, now, now, end, now},
		{End: Overlapped, First: true}:              {now, now, now, now, now, now},
		{End: DiedEarly, First: true, Mended: true}: {now, now, now, now, now, now},
		{End: Stopped, Mended: true}:                {end, end, end, end, end, end},
		{End: NotStarted, First: true}:              {end, end, end, end, end, end},
		{End: NotStarted}:                           {end, use, use, use, end, end},
		{End: DiedEarly, First: true}:               {end, end, use, now, end, now},
		{End: DiedEarly}:                            {end, use, use, now, end, now},
		{End: Crashed}:                              {end, end, use, now, end, now},
		{End: DiedEarly, Unused: MaxUnused - 1}:     {end, use, use, now, end, now},
		{End: DiedEarly, Unused: MaxUnused}:         {end, use, use, use, end, now},
		{End: Finished}:                             {end, end, use, now, end, end},
		{End: Stopped}:                              {end, end, end, end, end, end},
		{End: Survived}:                             {end, end, end, end, end, end},
	} {
		for i, policy := range policies {
			assert.Equal(t, want[i], Next(policy, last, false), "%+v under %+v", last, policy)
			wanted := want[i]
			if wanted == use {
				wanted = now
			}
			assert.Equal(t, wanted, Next(policy, last, true), "%+v under %+v, with a request waiting", last, policy)
		}
	}
}

func TestOnlyAShortCooldownIsWaitedOut(t *testing.T) {
	cooling := func(left, waited time.Duration) Ending { return Ending{End: DiedEarly, Cooling: left, Waited: waited} }
	require.Equal(t, WaitForCooldown, Next(lazy, cooling(5*time.Second, 59*time.Second), true))
	require.Equal(t, Refuse, Next(lazy, cooling(6*time.Second, 0), true))
	require.Equal(t, Refuse, Next(lazy, cooling(time.Second, time.Minute), true), "others keep renewing it")
	require.Equal(t, Refuse, Next(onUse, cooling(time.Millisecond, 0), true))
	require.Equal(t, WaitForUse, Next(lazy, cooling(time.Second, 0), false), "whoever asked has left")
	require.Equal(t, WaitForCooldown, Next(guardedLoop, cooling(time.Hour, 24*time.Hour), true))
}

func TestEveryOutcomeHasItsEnd(t *testing.T) {
	because := func(cause events.Cause) Outcome { return Outcome{Verdict: Verdict{Cause: cause}, Called: true} }
	for i, c := range []struct {
		outcome Outcome
		want    End
	}{
		{because(events.CauseIdle), Rested},
		{because(events.CauseEvicted), Rested},
		{because(events.CauseLifetime), Rested},
		{because(events.CauseRestart), Restarted},
		{because(events.CauseRequested), Stopped},
		{because(events.CauseClientClosed), Stopped},
		{because(events.CauseHung), Crashed},
		{Outcome{Verdict: Verdict{Cause: events.CauseNotReady}}, DiedEarly},
		{Outcome{Verdict: Verdict{Cause: events.CauseRestart}, Survivors: true}, Survived},
		{Outcome{Verdict: Verdict{Retry: true}, Code: ptr.To(1)}, Overlapped},
		{Outcome{Code: ptr.To(0)}, DiedEarly},
		{Outcome{Code: ptr.To(0), Called: true}, Crashed},
		{Outcome{Code: ptr.To(0), Called: true, Served: true}, Finished},
		{Outcome{Verdict: Verdict{Cause: events.CauseMemory}, Code: ptr.To(0), Called: true, Served: true}, Crashed},
		{Outcome{Host: true, Code: ptr.To(0)}, Finished},
		{Outcome{Host: true}, Finished},
		{Outcome{Host: true, Signalled: true}, Crashed},
		{Outcome{Host: true, Code: ptr.To(2)}, Crashed},
	} {
		assert.Equal(t, c.want, c.outcome.End(false), "row %d", i)
	}
	require.Equal(t, DiedEarly, Outcome{Verdict: Verdict{Retry: true}}.End(true), "an overlap excuses one try")
}
