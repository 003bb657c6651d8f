package scenarios

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine/conn"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
)

func TestAConnectionLeavesTheLineWhenItsRequestIsCancelled(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Options.MaxServers, r.Options.FullWait = 1, time.Hour
	eng := r.Open()
	spec, tree := r.Spec(fixture.Polite)
	stream, err := conn.Dial(r.Context(), eng, spec, conn.Options{})
	require.NoError(t, err)
	defer stream.Close()
	client := fixture.NewClient(stream, stream)
	require.NoError(t, client.Initialize())
	other, _ := r.Spec(fixture.Polite)
	other.Name = "busy"
	busy := r.Spawn(eng, other)
	require.NoError(t, r.Greet(busy).Begin("hang", ""))

	// A request that is cancelled before its start has joined the line leaves no trace.
	id := 100
	r.Until("a wait was given up", func() bool {
		id++
		fmt.Fprintf(stream, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"echo"}}`+"\n", id)
		fmt.Fprintln(stream, `{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`)
		time.Sleep(30 * time.Millisecond)
		fmt.Fprintf(stream, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`+"\n", id)
		return slices.ContainsFunc(r.Log(), func(e events.Event) bool { return e.GaveUp > 0 })
	})
	require.NoError(t, busy.Stop(r.Context()))
	answer, err := client.Call("echo", "back")
	require.NoError(t, err)
	assert.Equal(t, "back", answer)
	assert.Len(t, tree.All(), 2)
}

func TestADrainedCloseWaitsForAConnectionsCall(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Options.Drain = time.Hour
	eng := r.Open()
	spec, tree := r.Spec(fixture.Polite)
	stream, err := conn.Dial(r.Context(), eng, spec, conn.Options{Restart: true})
	require.NoError(t, err)
	defer stream.Close()
	require.NoError(t, fixture.NewClient(stream, stream).Initialize())
	server := eng.Servers()[0]
	fmt.Fprintln(stream, `{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"hang"}}`)
	r.Until("it has the call", func() bool { return len(server.InFlight()) == 1 })

	closed := make(chan error, 1)
	go func() { closed <- eng.Close() }()
	assert.Equal(t, time.Hour, r.Await(server.ID(), events.StopRequested).Drain)
	assert.Len(t, tree.Alive(), 1)
	fmt.Fprintln(stream, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":9}}`)
	require.NoError(t, <-closed)
	assert.Empty(t, tree.Alive())
}
