package gosdk_test

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/gosdk"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

var patient = &gosdk.PoolOptions{DiscoverTimeout: fixture.Patience}

func toolNames(t *testing.T, pool *gosdk.Pool, spec engine.Spec) (names []string) {
	t.Helper()
	tools, err := pool.Tools(t.Context(), spec)
	require.NoError(t, err)
	for _, tool := range tools {
		names = append(names, tool.Name)
	}
	return names
}

// withTools returns a spec whose server has more tools, and the way to change them.
func withTools(t *testing.T, tr trait, tools string) (engine.Spec, func(string)) {
	path := filepath.Join(t.TempDir(), "tools")
	set := func(tools string) { require.NoError(t, os.WriteFile(path, []byte(tools), 0o600)) }
	set(tools)
	spec := sdkSpec(tr)
	spec.Env = append(os.Environ(), "TOOLS="+path)
	return spec, set
}

func (h *host) starts() int { return len(h.logged(events.SpawnRequested)) }

func (h *host) stopAll() { require.NoError(h.t, h.Shutdown(h.t.Context())) }

func (h *host) awaitEntry(holds func(catalogue.Record) bool) {
	h.t.Helper()
	require.True(h.t, fixture.Eventually(func() bool {
		all := catalogue.All(h.dir)
		return len(all) == 1 && holds(all[0])
	}))
}

func lists(name string) func(catalogue.Record) bool {
	return func(r catalogue.Record) bool {
		return strings.Contains(string(r.Entry.Answers["tools/list"].Result), `"`+name+`"`)
	}
}

func TestToolsComeFromTheCatalogue(t *testing.T) {
	t.Parallel()
	for _, tr := range []trait{modern, legacy} {
		t.Run(string(tr), func(t *testing.T) {
			h := newHost(t, engine.Options{})
			pool, spec := h.pool(gosdk.PoolOptions{}), sdkSpec(tr)
			first, err := pool.Tools(t.Context(), spec)
			require.NoError(t, err)
			var own []*mcp.Tool
			for tool, err := range ask(t, pool, spec).Tools(t.Context(), nil) {
				require.NoError(t, err)
				own = append(own, tool)
			}
			require.Greater(t, len(own), 8, "more than a page")
			assert.Equal(t, own, first)
			h.stopAll()

			kept, err := h.pool(gosdk.PoolOptions{}).Tools(t.Context(), spec)
			require.NoError(t, err)
			assert.Equal(t, own, kept)
			assert.Equal(t, 1, h.starts())
		})
	}
}

func TestAnEntryIsOnlyForItsClientAndEnvironment(t *testing.T) {
	h := newHost(t, engine.Options{})
	starts := func(name string, options *mcp.ClientOptions, env ...string) bool {
		spec, before := sdkSpec(legacy), h.starts()
		spec.AllowEnv, spec.Env = []string{"*"}, env
		toolNames(t, gosdk.NewPool(h.Engine, mcp.NewClient(&mcp.Implementation{Name: name}, options), patient), spec)
		h.stopAll()
		return h.starts() > before
	}
	assert.True(t, starts("one", nil))
	assert.False(t, starts("one", nil))
	assert.True(t, starts("two", nil))
	assert.True(t, starts("one", &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}}))
	assert.True(t, starts("one", nil, "SECRET=x"))

	files, _ := filepath.Glob(filepath.Join(h.dir, "catalogue", "*", "*"))
	for _, file := range files {
		require.NoError(t, os.Truncate(file, 40))
	}
	assert.True(t, starts("one", nil))
}

func TestAnInheritedVariableIsPartOfTheKey(t *testing.T) {
	eng, err := engine.Open(t.Context(), engine.Options{Dir: filepath.Join(t.TempDir(), "state")})
	require.NoError(t, err)
	defer eng.Close()
	pool, spec := gosdk.NewPool(eng, newClient(), patient), sdkSpec(legacy)
	for _, tool := range []string{"first", "second"} {
		path := filepath.Join(t.TempDir(), "tools")
		require.NoError(t, os.WriteFile(path, []byte(tool), 0o600))
		t.Setenv("TOOLS", path)
		assert.Contains(t, toolNames(t, pool, spec), tool)
		require.NoError(t, eng.Shutdown(t.Context()))
	}
}

func TestToolsDoNotWakeASleeper(t *testing.T) {
	h := newHost(t, engine.Options{})
	pool, spec := h.pool(gosdk.PoolOptions{}), sdkSpec(modern)
	session := ask(t, pool, spec)
	call(t, session, "echo", "")
	pool.ServerOf(session).SetIdleTimeout(time.Millisecond)
	assert.Equal(t, events.CauseIdle, h.await(events.StopRequested).Cause)
	assert.Contains(t, toolNames(t, pool, spec), "echo")
	assert.Equal(t, 1, h.starts())
}

func TestAChangedToolIsAnnouncedAndRefusedOnce(t *testing.T) {
	t.Parallel()
	for _, tr := range []trait{modern, legacy} {
		t.Run(string(tr), func(t *testing.T) {
			h := newHost(t, engine.Options{})
			told := make(chan struct{}, 8)
			pool := gosdk.NewPool(h.Engine, mcp.NewClient(&mcp.Implementation{Name: "gateway"}, &mcp.ClientOptions{
				ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { told <- struct{}{} },
			}), patient)
			spec, setTools := withTools(t, tr, "same tidy gone")
			toolNames(t, pool, spec)
			h.stopAll()
			setTools("same tidy! new")
			assert.Contains(t, toolNames(t, pool, spec), "gone")

			session := ask(t, pool, spec)
			assert.Contains(t, toolNames(t, pool, spec), "new") // which others have not seen
			_, err := try(t.Context(), session, "tidy", "")
			var refusal *jsonrpc.Error
			require.ErrorAs(t, err, &refusal)
			assert.Contains(t, refusal.Message, "annotations of the tool tidy have changed")
			_, err = try(t.Context(), session, "gone", "")
			require.ErrorContains(t, err, "gone is gone")
			for _, tool := range []string{"tidy", "same", "new"} {
				assert.Equal(t, "ran", call(t, session, tool, ""))
			}
			<-told
			h.awaitEntry(lists("new"))

			h.stopAll()
			assert.Equal(t, "ran", call(t, ask(t, pool, spec), "tidy", ""))
		})
	}
}

func TestNothingIsRefusedToAPoolThatNeverListed(t *testing.T) {
	h := newHost(t, engine.Options{})
	pool := h.pool(gosdk.PoolOptions{})
	spec, setTools := withTools(t, legacy, "tidy")
	call(t, ask(t, pool, spec), "tidy", "")
	h.stopAll()
	setTools("tidy!")
	assert.Equal(t, "ran", call(t, ask(t, pool, spec), "tidy", ""))
}

func TestAFailedStartDropsTheEntry(t *testing.T) {
	h := newHost(t, longCooldown)
	pool := h.pool(gosdk.PoolOptions{})
	spec, setTools := withTools(t, legacy, "")
	toolNames(t, pool, spec)
	h.stopAll()
	setTools("crash")
	_, err := pool.Session(t.Context(), spec)
	require.ErrorContains(t, err, "exited with status 3")
	_, err = pool.Tools(t.Context(), spec)
	assert.ErrorIs(t, err, engine.ErrCooldown)
}

func TestToolsStartAServerThatListens(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("not every system shows a process's ports")
	}
	h := newHost(t, engine.Options{})
	pool := h.pool(gosdk.PoolOptions{})
	for starts := 1; starts <= 2; starts++ {
		assert.Contains(t, toolNames(t, pool, sdkSpec(listens)), "echo")
		assert.Equal(t, starts, h.starts())
		h.stopAll()
	}
}

func TestAListThatFillsLateIsLearnedAndWaitedFor(t *testing.T) {
	h := newHost(t, engine.Options{})
	pool, spec := h.pool(gosdk.PoolOptions{}), sdkSpec(fillsLate)
	toolNames(t, pool, spec)
	h.awaitEntry(func(r catalogue.Record) bool { return lists("late")(r) && r.Entry.Settles > 0 })
	h.stopAll()
	assert.Contains(t, toolNames(t, pool, spec), "late")
	assert.Equal(t, "ran", call(t, ask(t, pool, spec), "late", ""))
}

//nolint:staticcheck // the old era has roots
func TestAWokenServerHasTheRootsOfItsOwnTenant(t *testing.T) {
	h := newHost(t, engine.Options{})
	speakers := make(chan string, 16)
	var pool *gosdk.Pool
	pool = gosdk.NewPoolFunc(h.Engine, func(spec engine.Spec) *mcp.Client {
		client := newClient()
		client.AddRoots(&mcp.Root{URI: "file:///" + spec.Scope})
		client.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
			return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
				if method == "roots/list" {
					server := pool.ServerOf(req.GetSession().(*mcp.ClientSession))
					speakers <- server.Scope() + "/" + server.Name()
				}
				return next(ctx, method, req)
			}
		})
		return client
	}, patient)
	for _, tenant := range []string{"ann", "bob"} {
		spec := sdkSpec(rooted)
		spec.Scope, spec.Replace = tenant, true
		session := ask(t, pool, spec)
		assert.Equal(t, tenant+"/rooted", <-speakers)
		require.True(t, fixture.Eventually(func() bool { return call(t, session, "root", "") != "none" }))

		require.NoError(t, pool.ServerOf(session).Stop(t.Context()))
		assert.Equal(t, "file:///"+tenant, call(t, ask(t, pool, spec), "root", ""))
		spec.Env = append(os.Environ(), "SECRET=new") // for which the catalogue has no entry
		assert.Equal(t, "file:///"+tenant, call(t, ask(t, pool, spec), "root", ""))
		assert.Equal(t, <-speakers, <-speakers)
	}
}
