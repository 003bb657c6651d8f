package lifecycle

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
)

func TestWorkPutsOffAnIdleStopForAnHourAtMost(t *testing.T) {
	for name, use := range map[string]func(now time.Time) Tick{
		"it says so": func(now time.Time) Tick { return Tick{LastUse: epoch, LastRequest: epoch, LastWork: now} },
		"it waits":   func(time.Time) Tick { return Tick{LastUse: epoch, LastRequest: epoch, Waiting: true} },
	} {
		in := newInstance(Limits{Idle: time.Minute}, Started{epoch})
		for age := time.Minute; age < time.Hour; age += time.Minute {
			require.Equal(t, "running +1m0s", in.after(time.Minute, use(epoch.Add(age))), name)
		}
		in.after(time.Minute, use(epoch.Add(time.Hour)))
		require.Equal(t, events.CauseIdle, in.Stop.Cause, name)
	}

	in := newInstance(Limits{Idle: time.Minute}, Started{epoch})
	done := Tick{LastUse: epoch, LastRequest: epoch, LastWork: epoch.Add(50 * time.Second)}
	require.Equal(t, "running +50s", in.after(time.Minute, done))
	in.after(50*time.Second, done)
	require.Equal(t, events.CauseIdle, in.Stop.Cause)
}
