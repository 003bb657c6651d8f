package scenarios

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/platform"
)

func TestAnOwnerOutOfDescriptorsStillStopsItsServer(t *testing.T) {
	t.Parallel()
	if !fixture.Alone(t) {
		return
	}
	r := rig.New(t)
	spec, tree := r.Spec(fixture.Daemon)
	eng := r.Open()
	srv := r.Spawn(eng, spec)
	r.Greet(srv)

	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 3, Max: limit.Max}))
	err := srv.Stop(r.Context())
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))

	require.NoError(t, err)
	assert.Empty(t, tree.Alive())
	assert.Equal(t, events.ActorKeeper, r.Await(srv.ID(), events.KillSent).Actor)
	assert.Equal(t, events.EvidenceKeeper, r.Await(srv.ID(), events.Reaped).Evidence)
}

func TestEveryStrayOfAHugeTreeIsRecovered(t *testing.T) {
	t.Parallel()
	if !fixture.InNamespace(t) {
		return
	}
	const strays = 270
	r := rig.New(t)
	o := r.Owner()
	in := o.MustSpawn(engine.Spec{Name: "many", Command: "sh", Args: []string{"-c",
		"for i in $(seq " + strconv.Itoa(strays) + "); do setsid -f env -i sleep 600; done; exec sleep 601"}})
	gone := func(p events.Process) bool {
		now, err := platform.Reread(platform.Local(), p.Identity)
		return err != nil || now.Ended
	}
	var seen []events.Process
	r.Until("all strays are on record", func() bool {
		// Until the loop is over, a sample may hold a setsid in place of a stray.
		leader, err := platform.Lookup(platform.Local(), in.PID)
		require.NoError(t, err)
		seen = r.Log().Ledgers().Active[0].Processes
		return leader.Name == "sleep" && len(seen) == strays+1 && !slices.ContainsFunc(seen, gone)
	})
	r.KillWithKeeper(o, in.ID)

	r.Recover()
	for _, p := range seen {
		assert.True(t, gone(p), "pid %d", p.PID)
	}
}

func TestADaemonFromASparedMultiplexerIsSpared(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	spec, server := r.Spec(fixture.Polite)
	pane, inPane := r.Spec(fixture.Deaf)
	other, elsewhere := r.Spec(fixture.Deaf)
	screen, multiplexer := r.Spec(fixture.Deaf)
	line := func(s engine.Spec) string {
		return "'" + s.Command + "' '" + strings.Join(s.Args, "' '") + "' </dev/null >/dev/null 2>&1"
	}
	if _, err := os.Stat("/bin/bash"); err != nil {
		t.Skip("it takes bash to choose a program's name")
	}
	spec.Command, spec.Args = "/bin/bash", append([]string{"-c", "(exec -a SCREEN " + line(screen) + ") & " +
		"STY=$!.work setsid -f " + line(pane) + "; STY=1.work setsid -f " + line(other) + `; exec "$@"`, "bash", spec.Command}, spec.Args...)
	srv := r.Spawn(r.Open(), spec)
	r.Greet(srv)
	for _, tree := range []*fixture.Tree{inPane, elsewhere, multiplexer} {
		tree.Await(1)
	}

	require.NoError(t, srv.Stop(r.Context()))
	assert.Empty(t, server.Alive())
	assert.Empty(t, elsewhere.Alive())
	assert.Len(t, multiplexer.Alive(), 1)
	assert.Len(t, inPane.Alive(), 1)
}
