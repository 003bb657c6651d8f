package lifecycle

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/projector"
)

var (
	epoch     = time.Unix(1e9, 0)
	requested = Stop{Cause: events.CauseRequested}
	draining  = Stop{Cause: events.CauseRestart, Drain: time.Minute}
	reaped    = TreeEnded{events.Event{Kind: events.Reaped}}
)

// instance steps a state on a clock of its own.
type instance struct {
	State
	now  time.Time
	exit RecordExit
}

func newInstance(limits Limits, inputs ...Input) *instance {
	in := &instance{State: State{Limits: limits}, now: epoch}
	for _, input := range inputs {
		in.step(input)
	}
	return in
}

// step returns the phase that an input leads to, and its effects.
func (in *instance) step(input Input) string {
	var effects []Effect
	in.State, effects = Step(in.State, input, in.now)
	words := []string{[]string{"starting", "running", "checking", "draining", "stopping", "closing", "done"}[in.Phase]}
	for _, effect := range effects {
		word := strings.TrimPrefix(fmt.Sprintf("%T", effect), "lifecycle.")
		switch effect := effect.(type) {
		case Action:
			word = map[Action]string{
				CancelStart: "CancelStart", Watch: "Watch", CheckLeader: "CheckLeader", AwaitQuiet: "AwaitQuiet",
				Probe: "Probe", ResetFailures: "ResetFailures", EndOutput: "EndOutput", Terminate: "Terminate", KillNow: "KillNow",
			}[effect]
		case SetTimer:
			word = "+" + effect.At.Sub(in.now).String()
		case Record:
			word = strings.TrimSuffix(string(effect.Event.Kind)+":"+string(effect.Event.Cause), ":")
		case RecordExit:
			in.exit = effect
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func (in *instance) after(d time.Duration, input Input) string {
	in.now = in.now.Add(d)
	return in.step(input)
}

func TestEveryPhaseAndInput(t *testing.T) {
	// Each phase is reached by the inputs before it.
	paths := [Done + 1][]Input{
		Running:  {Started{epoch}},
		Checking: {Started{epoch}, requested, LeaderChecked{Exiting: true}},
		Draining: {Started{epoch}, draining, LeaderChecked{}},
		Stopping: {Started{epoch}, requested, LeaderChecked{}},
		Closing:  {Started{epoch}, requested, LeaderChecked{}, reaped},
		Done:     {StartFailed{}},
	}
	// An empty cell is an input that changes no phase and has no effect.
	table := []struct {
		input Input
		want  [Done + 1]string
	}{
		{Started{epoch}, [...]string{Starting: "running Watch +0s", Done: ""}},
		{StartFailed{}, [...]string{Starting: "done", Done: ""}},
		{requested, [...]string{Starting: "starting RefuseInput CancelStart", Running: "checking RefuseInput EndOutput CheckLeader", Draining: "stopping RefuseInput Climb", Done: ""}},
		{Stop{Cause: events.CauseRestart, Drain: time.Second}, [...]string{"starting RefuseInput", "checking RefuseInput EndOutput CheckLeader", "", "draining +1s", "", "", ""}},
		{Stop{Cause: events.CauseRequested, Signal: events.SIGTERM, Logged: true}, [...]string{
			"starting RefuseInput Terminate", "checking RefuseInput EndOutput CheckLeader Terminate",
			"checking Terminate", "stopping RefuseInput Climb Terminate", "stopping Terminate", "closing Terminate", "",
		}},
		{Kill{}, [...]string{"starting KillNow", "running KillNow", "checking KillNow", "stopping RefuseInput Climb KillNow", "stopping KillNow", "closing KillNow", ""}},
		{SetIdle{time.Minute}, [...]string{"", "running +0s", "checking +0s", "draining +0s", "stopping +0s", "closing +0s", ""}},
		{SetProbes{time.Minute, "ping"}, [...]string{"", "running +0s", "checking +0s", "draining +0s", "stopping +0s", "closing +0s", ""}},
		{MaySleep{}, [...]string{"", "running +0s", "checking +0s", "draining +0s", "stopping +0s", "closing +0s", ""}},
		{Suspended{time.Minute}, [Done + 1]string{}},
		{Replied{}, [...]string{"", "running ready +0s", "checking ready +0s", "draining ready +0s", "stopping ready +0s", "closing ready +0s", ""}},
		{Tick{LastUse: epoch}, [...]string{"", "running +30s", "checking +1s", "stopping RefuseInput Climb", "", "closing +5s", ""}},
		{Tick{Busy: true}, [...]string{"", "running +30s", "checking +1s", "draining AwaitQuiet +1m0s", "", "closing +5s", ""}},
		{Measured{2 << 20}, [...]string{Running: "checking RefuseInput EndOutput CheckLeader", Draining: "stopping RefuseInput Climb", Done: ""}},
		{StdinClosed{}, [Done + 1]string{}},
		{StdoutClosed{}, [...]string{Running: "running +0s", Done: ""}},
		{LeaderChecked{}, [...]string{Checking: "stopping stop_requested:requested Climb", Done: ""}},
		{LeaderChecked{Exiting: true}, [...]string{Checking: "checking +1s", Done: ""}},
		{LeaderExited{}, [...]string{
			"", "stopping RefuseInput EndOutput RecordExit Climb", "stopping RecordExit Climb", "stopping RefuseInput RecordExit Climb", "stopping RecordExit", "done RecordExit Finish", "",
		}},
		{GraceOver{}, [Done + 1]string{}},
		{reaped, [...]string{Stopping: "closing +5s", Done: ""}},
		{TreeEnded{events.Event{Kind: events.ReapFailed}}, [...]string{Stopping: "done Finish", Done: ""}},
	}
	covered := map[string]bool{}
	for _, row := range table {
		covered[fmt.Sprintf("%T", row.input)] = true
		for phase, path := range paths {
			in := newInstance(Limits{Stable: 30 * time.Second, Memory: 1 << 20}, path...)
			require.Equal(t, Phase(phase), in.Phase)
			want := row.want[phase]
			if want == "" {
				want = in.step(nil)
			}
			assert.Equal(t, want, in.step(row.input), "%#v in phase %d", row.input, phase)
		}
	}
	source, err := os.ReadFile("state.go")
	require.NoError(t, err)
	declared := regexp.MustCompile(`func \((\w+)\) input\(\)`).FindAllSubmatch(source, -1)
	require.Len(t, declared, len(covered))
	for _, name := range declared {
		assert.True(t, covered["lifecycle."+string(name[1])], "%s has no row", name[1])
	}
}

func TestAStopThatCameBeforeTheLeaderIsCarriedOut(t *testing.T) {
	in := newInstance(Limits{}, Stop{Cause: events.CauseRequested, Logged: true})
	require.Equal(t, "checking Watch EndOutput CheckLeader", in.step(Started{epoch}))
	require.Equal(t, "stopping Climb", in.step(LeaderChecked{}), "it is on record already")
}

func TestEveryWaitEnds(t *testing.T) {
	in := newInstance(Limits{}, Started{epoch}, requested, LeaderChecked{Exiting: true})
	require.Equal(t, "stopping stop_requested:requested Climb", in.after(exitWait, Tick{}))
	in.step(reaped)
	require.Equal(t, "done Finish", in.after(statusWait, Tick{}))
}

func TestADrainEndsAtItsDeadline(t *testing.T) {
	in := newInstance(Limits{}, Started{epoch}, draining)
	require.Equal(t, "draining stop_requested:restart AwaitQuiet +1m0s", in.step(LeaderChecked{}))
	require.Equal(t, "draining", in.step(Stop{Drain: time.Hour}), "nothing prolongs it")
	require.Equal(t, "stopping RefuseInput Climb", in.after(time.Minute, Tick{Busy: true}))
}

func TestAClosedStdout(t *testing.T) {
	mute := func(age time.Duration, inputs ...Input) *instance {
		in := newInstance(Limits{Stable: time.Minute}, append([]Input{Started{epoch}}, inputs...)...)
		in.after(age, StdoutClosed{})
		require.Contains(t, in.step(Tick{}), "+1s")
		require.Contains(t, in.after(exitWait, Tick{}), "EndOutput")
		in.step(requested)
		return in
	}
	require.Equal(t, "stopping stop_requested:failed Climb", mute(0).step(LeaderChecked{}))
	require.Equal(t, "stopping stop_requested:requested Climb", mute(time.Hour).step(LeaderChecked{}), "it had been stable")
	require.Equal(t, "stopping stop_requested:requested Climb", mute(0, StdinClosed{}).step(LeaderChecked{}), "it was asked to")
}

func TestLimits(t *testing.T) {
	const idled, expired = "checking RefuseInput EndOutput CheckLeader", "stopping stop_requested:lifetime Climb"
	in := newInstance(Limits{Ready: time.Second}, Started{epoch})
	require.Equal(t, idled, in.after(time.Second, Tick{Busy: true}))
	require.Equal(t, events.CauseNotReady, in.Stop.Cause)
	require.Equal(t, "running", newInstance(Limits{Ready: time.Second}, Started{epoch}, Replied{}).after(time.Hour, Tick{}))

	in = newInstance(Limits{Idle: time.Minute}, Started{epoch})
	require.Equal(t, "running +59s", in.after(time.Minute, Tick{LastUse: epoch.Add(59 * time.Second)}), "use puts it off")
	require.Equal(t, "running AwaitQuiet", in.after(time.Hour, Tick{Busy: true, LastUse: epoch}))
	require.Equal(t, idled, in.step(Tick{LastUse: epoch}))
	require.Equal(t, events.CauseIdle, in.Stop.Cause)

	for _, startUp := range []time.Duration{time.Second, time.Minute, time.Hour} {
		in = newInstance(Limits{Lifetime: time.Minute}, Started{epoch})
		in.after(startUp, Tick{Busy: true})
		in.step(Replied{})
		require.Equal(t, "running +1m0s", in.step(Tick{}), "a lifetime counts from the first reply")
		in.after(time.Minute, Tick{LastUse: in.now.Add(time.Minute)})
		require.Equal(t, expired, in.step(LeaderChecked{}), "and use does not put it off")
	}
	in = newInstance(Limits{Lifetime: time.Minute}, Started{epoch})
	in.after(time.Minute, Tick{})
	require.Equal(t, expired, in.step(LeaderChecked{}), "one that is never asked ends too")

	in = newInstance(Limits{Stable: time.Minute}, Started{epoch})
	require.Equal(t, "running ResetFailures", in.after(time.Minute, Tick{}))
	require.Equal(t, "running", in.step(Tick{}))
}

func TestOnlyGrowthCostsTheGrace(t *testing.T) {
	in := newInstance(Limits{Memory: 100 << 20}, Started{epoch})
	require.Equal(t, "running", in.step(Measured{100 << 20}))
	in.step(Measured{120 << 20})
	require.Equal(t, "it used 120 MiB, over its memory limit of 100 MiB", in.Stop.Reason)
	require.Equal(t, "stopping stop_requested:memory Climb", in.step(LeaderChecked{}))
	require.Equal(t, "stopping", in.step(Measured{124 << 20}))
	require.Equal(t, "stopping KillNow", in.step(Measured{126 << 20}))

	_, needed := MeasurePause(100<<20, 4<<30)
	require.False(t, needed, "far from the limit")
}

func TestAHang(t *testing.T) {
	unanswered := Tick{Busy: true, UnansweredSince: epoch}
	in := newInstance(Limits{Hang: time.Minute}, Started{epoch})
	require.Equal(t, "running", in.after(time.Hour, unanswered), "a slow start is for the ready timeout")
	in.step(Replied{})
	require.Equal(t, "running +30s", in.step(Tick{}))
	require.Equal(t, "running Probe +30s", in.step(unanswered), "however late it is looked at, it gets its probe")
	unanswered.UnansweredSince = in.now.Add(time.Second)
	require.Equal(t, "running +1s", in.after(30*time.Second, unanswered), "it has answered")
	require.Equal(t, "running Probe +30s", in.after(time.Second, unanswered))
	require.Equal(t, "running +1s", in.after(29*time.Second, unanswered))
	in.after(time.Second, unanswered)
	require.Equal(t, "stopping stop_requested:hung Climb", in.step(LeaderChecked{}))
}

func TestTimeAsleepDoesNotCount(t *testing.T) {
	in := newInstance(Limits{Ready: 10 * time.Second, Hang: 10 * time.Second}, Started{epoch})
	require.True(t, in.Timing())
	in.after(12*time.Second, Suspended{11 * time.Second})
	require.Equal(t, "running +9s", in.step(Tick{}))
	in.step(Replied{})
	require.False(t, in.Timing())

	unanswered := Tick{Busy: true, UnansweredSince: in.now}
	require.Equal(t, "running Probe +5s", in.after(5*time.Second, unanswered))
	require.True(t, in.Timing())
	in.after(13*time.Second, Suspended{12 * time.Second})
	require.Equal(t, "running +4s", in.step(unanswered))
	in.after(4*time.Second, unanswered)
	require.Equal(t, events.CauseHung, in.Stop.Cause)
}

func TestRegularProbes(t *testing.T) {
	probed := func(use Tick) *instance {
		in := newInstance(Limits{}, Started{epoch}, Replied{}, SetProbes{time.Second, "ping"})
		for range maxMisses {
			require.Equal(t, "running Probe +1s", in.after(time.Second, use))
		}
		return in
	}
	silent := Tick{AnswersProbes: true}
	in := probed(silent)
	in.after(time.Second, silent)
	require.Equal(t, Stop{Cause: events.CauseHung, Reason: "it hung: no answer to ping for 3s"}, in.Stop)

	in = probed(silent)
	require.Equal(t, "running Probe +1s", in.after(time.Second, Tick{AnswersProbes: true, LastHeard: in.now.Add(time.Millisecond)}))

	busy := Tick{AnswersProbes: true, Busy: true, OldestCall: epoch}
	require.Equal(t, "running Probe +1s", probed(busy).after(time.Hour, busy), "it has not come to the probes")
	busy.OldestCall = epoch.Add(1500 * time.Millisecond)
	in = probed(busy)
	in.after(time.Second, busy)
	require.Equal(t, events.CauseHung, in.Stop.Cause, "a later call is no excuse")

	in = probed(Tick{})
	require.Equal(t, "running", in.after(time.Second, Tick{}), "it has never answered one, and is no longer asked")
	require.Equal(t, "running", in.after(time.Hour, Tick{}))
}

func TestOnlyAServerThatIsNotNeededSleeps(t *testing.T) {
	unused := Tick{LastUse: epoch, LastRequest: epoch}
	in := newInstance(Limits{}, Started{epoch}, Replied{})
	require.Equal(t, "running", in.step(unused))
	in.step(MaySleep{})
	require.Equal(t, "running +30s", in.step(unused))
	require.Equal(t, "running", in.after(time.Hour, Tick{LastUse: epoch, LastRequest: epoch, Needed: true}))
	in.step(unused)
	require.Equal(t, Stop{Cause: events.CauseIdle, Reason: "unused for 30s"}, in.Stop)
}

func TestVerdicts(t *testing.T) {
	failed := Stop{Cause: events.CauseFailed, Reason: "broken"}
	closedByClient := Verdict{Cause: events.CauseClientClosed, Unrecorded: "stdin was closed"}
	for name, c := range map[string]struct {
		before []Input
		code   int
		uptime time.Duration
		logged events.Cause
		want   Verdict
	}{
		"a crash":                  {code: 3, want: Verdict{Failure: "exited with status 3 after 0s: last"}},
		"an exit after a long run": {code: 3, uptime: time.Hour},
		"a stop":                   {before: []Input{requested, LeaderChecked{}}, code: 3, want: Verdict{Cause: events.CauseRequested}},
		"a stop from outside":      {code: 3, logged: events.CauseRequested, want: Verdict{Cause: events.CauseRequested}},
		"a failure":                {before: []Input{failed, LeaderChecked{}}, want: Verdict{Cause: events.CauseFailed, Reason: "broken", Failure: "broken"}},
		"a stop after a crash":     {before: []Input{requested, LeaderChecked{Exiting: true}}, code: 3, want: Verdict{Failure: "exited with status 3 after 0s: last"}},
		"a closed stdin":           {before: []Input{StdinClosed{}}, want: closedByClient},
		"that, during a stop":      {before: []Input{requested, StdinClosed{}}, want: closedByClient},
		"that, after a failure":    {before: []Input{failed, StdinClosed{}}, want: Verdict{Failure: "exited with status 0 after 0s: last"}},
		"that, too late":           {before: []Input{StdinClosed{Exiting: true}}, want: Verdict{Failure: "exited with status 0 after 0s: last"}},
	} {
		in := newInstance(Limits{Stable: time.Minute}, append([]Input{Started{epoch}}, c.before...)...)
		in.step(LeaderExited{Code: &c.code})
		assert.Equal(t, c.want, in.exit.Judge(events.Event{Duration: c.uptime, Stderr: "first\nlast\n"}, c.logged), name)
	}
}

func TestAnExitIsSignalledOnlyAfterTheGrace(t *testing.T) {
	stopping := []Input{Started{epoch}, requested, LeaderChecked{}}
	require.False(t, newInstance(Limits{}, append(stopping, LeaderExited{})...).exit.Signalled)
	require.True(t, newInstance(Limits{}, append(stopping, GraceOver{}, LeaderExited{})...).exit.Signalled)
}

func TestAdmission(t *testing.T) {
	for candidate, want := range map[Candidate]Admission{
		{Copies: 9}:                            Admitted,
		{Copies: 1, Max: 2}:                    Admitted,
		{Copies: 2, Max: 2}:                    AtCap,
		{Copies: 2, Max: 2, Orphans: true}:     ReapFirst,
		{Orphans: true, Reaped: true}:          Admitted,
		{Cooling: true, Orphans: true, Max: 1}: Cooling,
	} {
		assert.Equal(t, want, Admit(candidate), "%+v", candidate)
	}
}

func TestPausesDoubleUpToTheLimit(t *testing.T) {
	policy, later := Cooldowns{Base: time.Second, Max: time.Minute}, Attempt{"b", 9}
	require.InEpsilon(t, time.Second, policy.Pause(later, projector.Cooldown{}), 0.2)
	require.InEpsilon(t, 8*time.Second, policy.Pause(later, projector.Cooldown{Failures: 3, Seq: 8}), 0.2)
	require.Equal(t, time.Minute, policy.Pause(later, projector.Cooldown{Failures: 5000}))
	require.Zero(t, policy.Pause(later, projector.Cooldown{Failures: 1, Seq: 10}), "it was running already")
	require.Zero(t, policy.Pause(later, projector.Cooldown{Failures: 1, Instance: "b"}), "it has been counted")
	require.Zero(t, Cooldowns{Disabled: true}.Pause(later, projector.Cooldown{}))
}
