package conn_test

import (
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/conn"
	"github.com/mcplc/mcplc/engine/internal/private"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

// age makes a server's entry one that was learned so long ago, when the server had another tool.
func (g *gateway) age(spec engine.Spec, by time.Duration) {
	known, err := catalogue.Open(g.dir, catalogue.Server{
		Name: spec.Name, Command: spec.Command, Args: spec.Args, Env: private.Of(g.Engine).Environ(nil, nil, ""),
	})
	require.NoError(g.t, err)
	client := catalogue.Params{ProtocolVersion: json.RawMessage(`"2025-06-18"`)}.Legacy()
	entry, miss := known.Lookup(client)
	require.Empty(g.t, miss)
	entry.Answers[catalogue.Tools.Method] = catalogue.Answer{Result: []byte(`{"tools":[{"name":"old"}]}`)}
	then := time.Now().Add(-by)
	synctest.Test(g.t, func(t *testing.T) {
		time.Sleep(time.Until(then))
		require.NoError(t, known.Store(client, entry))
	})
}

func TestOneSessionChecksAnEntryThatIsADayOld(t *testing.T) {
	g := newGateway(t)
	spec, opts := g.spec(fixture.Polite), conn.Options{Lazy: true, Auto: conn.RuleRecheck}
	client, stream := g.greet(spec, opts)
	g.pid(client)
	require.NoError(t, stream.Close())

	g.age(spec, 23*time.Hour)
	_, stream = g.greet(spec, opts)
	require.NoError(t, stream.Close())
	require.Equal(t, 1, g.count(events.SpawnRequested))

	g.age(spec, 25*time.Hour)
	for range 3 {
		_, stream := g.greet(spec, opts)
		go func() { _, _ = stream.Read(make([]byte, 1<<10)) }() // the news of other tools
	}
	g.await(1, events.Mended)
	require.Equal(t, 2, g.count(events.SpawnRequested))
}
