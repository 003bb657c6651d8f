package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/gosdk"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func TestRestartGivesAGuardANewHost(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	g := s.guard(patiently("--restart", "--scope=work"), s.server(fixture.Polite)...)
	require.Contains(t, s.mcplc(0, "restart", "--all"), "Nothing to restart")
	require.Contains(t, s.mcplc(0, "restart", "--scope=work"), "Nothing to restart")
	require.Regexp(t, `gateway +work +restarted as \w{8}, pid \d+\n`, s.mcplc(0, "restart", "gateway"))
	g.expect("up").order("nothing")
	require.Len(t, s.tree.Alive(), 2)
	g.hangUp().exits(0)
	require.Len(t, s.events(events.Spawned), 2)
	require.Empty(t, s.events(events.CooldownStarted))
}

func TestRestartLeavesAHostThatNobodyWouldStartAgain(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	g := s.guard(nil)
	require.Contains(t, s.mcplc(1, "restart", "gateway"), "guard --restart")
	g.order("nothing")
	require.Empty(t, s.events(events.StopRequested))
	g.hangUp().exits(0)
}

func TestRestartCountsANewServerThatFallsIdleUnasked(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	w := s.run(patiently("--idle=50ms"), fixture.Polite)
	s.await(1, events.Dormant)
	require.Regexp(t, `restarted as \w{8}, pid \d+; no reply yet`, s.mcplc(0, "restart", "fixture"))
	w.hangUp().exits(0)
}

// pool returns a gateway's pool on the site's state directory.
func (s *runSite) pool() *gosdk.Pool {
	eng, err := engine.Open(s.t.Context(), engine.Options{Dir: s.dir})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { assert.NoError(s.t, eng.Close()) })
	return gosdk.NewPool(eng, mcp.NewClient(&mcp.Implementation{Name: "gateway"}, nil), &gosdk.PoolOptions{DiscoverTimeout: fixture.Patience})
}

func (s *runSite) spec(name string, opts ...fixture.Option) engine.Spec {
	command, args := s.tree.Command(fixture.Polite, opts...)
	return engine.Spec{Name: name, Command: command, Args: args}
}

func (s *runSite) callThrough(pool *gosdk.Pool, spec engine.Spec, tool, text string) string {
	s.t.Helper()
	session, err := pool.Session(s.t.Context(), spec)
	require.NoError(s.t, err)
	result, err := session.CallTool(s.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: map[string]string{"text": text}})
	require.NoError(s.t, err)
	return result.Content[0].(*mcp.TextContent).Text
}

func (s *runSite) restarts(status int, args ...string) (restarts []engine.Restart) {
	s.t.Helper()
	asker := s.start(s.command("mcplc", append([]string{"restart", "--json"}, args...)...))
	require.NoError(s.t, json.NewDecoder(asker.stdout).Decode(&restarts))
	asker.exits(status)
	return restarts
}

func TestRestartOfAPoolsServerReportsItsSuccessor(t *testing.T) {
	t.Parallel()
	s, needed := newRunSite(t), filepath.Join(t.TempDir(), "needed")
	require.NoError(t, os.WriteFile(needed, nil, 0o600))
	pool, spec := s.pool(), s.spec("pooled", fixture.Needs(needed))
	s.callThrough(pool, spec, "pid", "")
	restart := s.restarts(0, "pooled")[0]
	require.True(t, restart.Ready)
	require.Equal(t, strconv.Itoa(restart.PID), s.callThrough(pool, spec, "pid", ""))
	require.Equal(t, s.ps().Active[0].ID, restart.Next)

	require.NoError(t, os.Remove(needed))
	require.Contains(t, s.mcplc(1, "restart", "pooled"), "the new server failed")
}

func TestRestartOfMoreServersThanAreAskedAtOnce(t *testing.T) {
	t.Parallel()
	const servers = 10
	s := newRunSite(t)
	pool := s.pool()
	for i := range servers {
		s.callThrough(pool, s.spec(strconv.Itoa(i)), "pid", "")
	}
	restarts := s.restarts(0, "--all")
	require.Len(t, restarts, servers)
	for _, restart := range restarts {
		require.Equal(t, strconv.Itoa(restart.PID), s.callThrough(pool, s.spec(restart.Server), "pid", ""))
	}
	require.Len(t, s.events(events.Spawned), 2*servers)
}

func TestAPoolNeverIdlesUnderACallAndListsItsSleepers(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	pool, spec := s.pool(), s.spec("pooled")
	spec.IdleTimeout = time.Millisecond
	for i := range 3 {
		require.Equal(t, "awake", s.callThrough(pool, spec, "echo", "awake"))
		s.await(i+1, events.Dormant)
	}
	require.True(t, fixture.Eventually(func() bool { return len(s.status().Active) == 0 }))
	require.Regexp(t, `pooled +- +dormant`, s.output("ps"))
}

func TestALazyWrapperNeverIdlesUnderACall(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	s.dormant().hangUp().exits(0)
	w := s.run(patiently("--lazy", "--idle=1ms"), fixture.Polite).greeted()
	w.send(initializedLine)
	s.await(2, events.Dormant)
	for i := range 3 {
		require.Equal(t, "awake", w.echo("awake"))
		require.Equal(t, "at once", w.echo("at once"))
		s.await(i+3, events.Dormant)
	}
	w.hangUp().exits(0)
	require.Empty(t, s.events(events.CooldownStarted))
}

func init() { programs["id-server"] = serveDistinctIDs }

// serveDistinctIDs exits if two requests have one id.
func serveDistinctIDs() {
	fixture.SelfDestruct()
	results := map[string]string{
		"initialize": `{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"ids","version":"1"}}`,
		"tools/list": `{"tools":[{"name":"echo","inputSchema":{"type":"object"}}]}`,
		"tools/call": `{"content":[{"type":"text","text":"distinct"}]}`,
		"ping":       `{}`,
	}
	seen := map[string]bool{}
	for in := json.NewDecoder(os.Stdin); ; {
		var r struct {
			ID     json.RawMessage
			Method string
		}
		if in.Decode(&r) != nil {
			return
		}
		if r.ID == nil {
			continue
		}
		if seen[string(r.ID)] {
			fixture.Exit(fixture.StatusBroken)
		}
		seen[string(r.ID)] = true
		answer := `"error":{"code":-32601,"message":"unknown"}`
		if result, known := results[r.Method]; known {
			answer = `"result":` + result
		}
		_, err := os.Stdout.WriteString(`{"jsonrpc":"2.0","id":` + string(r.ID) + "," + answer + "}\n")
		fixture.Must(err)
	}
}

func TestAPoolAndALazyWrapperUseDistinctIDs(t *testing.T) {
	t.Parallel()
	s := newRunSite(t)
	pool := s.pool()
	spec := engine.Spec{Name: "outer", Command: "mcplc", Args: []string{"run", "--dir", s.dir, "--name=inner", "--lazy", "--", "id-server"}}
	for range 2 { // the wrapper learns, and then it wakes
		require.Equal(t, "distinct", s.callThrough(pool, spec, "echo", ""))
		session, err := pool.Session(t.Context(), spec)
		require.NoError(t, err)
		require.NoError(t, pool.ServerOf(session).Stop(t.Context()))
	}
	require.NotEmpty(t, s.eventsOf("inner", events.Dormant))
	require.Empty(t, s.events(events.CooldownStarted))
}
