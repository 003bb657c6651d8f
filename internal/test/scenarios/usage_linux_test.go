package scenarios

import (
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/conn"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/stderrlog"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/internal/usage"
	"github.com/mcplc/mcplc/replay"
)

func TestAConnectionsCallHasItsWakeOrItsRefusal(t *testing.T) {
	r := rig.New(t)
	eng := r.Open()
	service := filepath.Join(t.TempDir(), "service")
	require.NoError(t, os.WriteFile(service, nil, 0o600))
	spec, _ := r.Spec(fixture.Polite, fixture.Needs(service))
	spec.IdleTimeout = 200 * time.Millisecond
	stream, err := conn.Dial(r.Context(), eng, spec, conn.Options{})
	require.NoError(t, err)
	client := fixture.NewClient(stream, stream)
	require.NoError(t, client.Initialize())
	first := logtest.Await(t, r.Options.Dir, func(e events.Event) bool { return e.Kind == events.Dormant && e.Cause == events.CauseIdle })
	_, err = client.Call("echo", "hello")
	require.NoError(t, err)
	logtest.Await(t, r.Options.Dir, func(e events.Event) bool { return e.Kind == events.Dormant && e.Previous == first.Instance })
	require.NoError(t, os.Remove(service))
	_, err = client.Call("pid", "")
	require.Error(t, err)
	logtest.Await(t, r.Options.Dir, func(e events.Event) bool { return e.Kind == events.UsageSeen && e.Instance == "" })
	require.NoError(t, stream.Close())
	require.NoError(t, eng.Close())

	dir, calls := stderrlog.CallsIn(r.Options.Dir), map[string]usage.Call{}
	files, err := dir.Instances()
	require.NoError(t, err)
	for id, parts := range files {
		for _, c := range dir.CallsAfter(id, parts, 0, 10) {
			calls[c.Tool] = c
		}
	}
	require.Len(t, calls, 2)
	assert.Greater(t, calls["echo"].Wake, r.Await(first.Instance, events.Ready).Duration/2)
	assert.Greater(t, calls["echo"].Duration, calls["echo"].Wake)
	assert.Equal(t, usage.ProtocolError, calls["pid"].Outcome)
	assert.Contains(t, calls["pid"].Message, "exited with status 1")
	report, err := replay.Usage(t.Context(), r.Options.Dir, replay.Query{})
	require.NoError(t, err)
	row := report.Servers[0]
	assert.Equal(t, []int{1, 1, 2, 1}, []int{row.Sessions, row.CallingSessions, int(row.Calls), int(row.Failures)})
}

func TestTheCPUTimeOfShortLivedChildrenCounts(t *testing.T) {
	r := rig.New(t)
	const script = `sh -c 'until [ "$(cut -d" " -f14 /proc/$$/stat)" -ge 5 ]; do i=0; while [ $i -lt 5000 ]; do i=$((i+1)); done; done'; echo; cat`
	server := r.Spawn(r.Open(), engine.Spec{Name: "busy", Command: "sh", Args: []string{"-c", script}})
	_, err := io.ReadFull(server.Stdout(), make([]byte, 1))
	require.NoError(t, err)
	require.NoError(t, server.Stop(r.Context()))
	var sum usage.Sum
	for _, e := range r.Log() {
		sum.Add(e.Usage)
	}
	assert.GreaterOrEqual(t, sum.CPU, 50*time.Millisecond)
	assert.Positive(t, sum.PeakMemory)
}
