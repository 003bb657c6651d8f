package conn

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"
)

var seeds = flag.Uint64("seeds", 21, "how many series of conversations to generate")

// sdkServer is an official server whose tools depend on its client.
func sdkServer(in io.ReadCloser, out io.WriteCloser) { serveSDK(in, out) }

// fromSource is that server with more tools, which a file names.
func fromSource(file string) program {
	return func(in io.ReadCloser, out io.WriteCloser) {
		more, _ := os.ReadFile(file) // it may have been removed
		serveSDK(in, out, strings.Fields(string(more))...)
	}
}

func serveSDK(in io.ReadCloser, out io.WriteCloser, more ...string) {
	server := mcp.NewServer(&mcp.Implementation{Name: "sdk", Version: "1"}, &mcp.ServerOptions{Instructions: "echo & more"})
	for _, name := range append(more, "echo", "for-forms", "for-editor") {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]string{"type": "object"}}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: r.ClientInfo().Name + string(r.Params.Arguments)}}}, nil
		})
	}
	server.AddPrompt(&mcp.Prompt{Name: "hello"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Description: "hello"}, nil
	})
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, request)
			if r, ok := request.(*mcp.ListToolsRequest); ok && err == nil {
				list := result.(*mcp.ListToolsResult)
				all := list.Tools
				list.Tools = nil
				for _, tool := range all {
					if (tool.Name != "for-forms" || r.ClientCapabilities().Elicitation != nil) && (tool.Name != "for-editor" || r.ClientInfo().Name == "editor") {
						list.Tools = append(list.Tools, tool)
					}
				}
			}
			return result, err
		}
	})
	_ = server.Run(context.Background(), &mcp.IOTransport{Reader: in, Writer: out})
}

func oneOf[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

// converse plays the conversation of a seed, and returns all that the client got.
func converse(w *world, seed, round uint64) (got []string) {
	client, r := rand.New(rand.NewPCG(seed, round/4)), rand.New(rand.NewPCG(seed, 100+round))
	name, capabilities := oneOf(client, "editor", "shell"), oneOf(client, "{}", `{"elicitation":{}}`)
	revision := oneOf(client, "2025-06-18", "2025-11-25", "2026-07-28", "2026-07-28")
	isModern := revision == "2026-07-28"
	if r.IntN(4) == 0 { // a client from the future falls back
		got = append(got, w.ask("server/discover", modern("2099-01-01", name, capabilities)))
	}
	if !isModern {
		got = append(got, w.greetAs(revision, name, capabilities))
	} else if w.meta = modern(revision, name, capabilities); r.IntN(4) > 0 {
		got = append(got, w.ask("server/discover"))
	}

	var open []string // sent, and not yet waited for
	collect := func() {
		for _, id := range open {
			got = append(got, id+" "+w.reply(id))
		}
		open = nil
	}
	for range r.IntN(14) {
		switch n := r.IntN(20); {
		case n < 7:
			open = append(open, w.send(oneOf(r, "tools/list", "tools/list", "prompts/list", "resources/list", "resources/templates/list")))
		case n < 9:
			open = append(open, w.send("tools/call", fmt.Sprintf(`"name":%q,"arguments":{"n":%d}`, oneOf(r, "echo", "echo", "missing"), r.Int32())))
		case n < 10:
			open = append(open, w.send(oneOf(r, "prompts/get", "no/such/method", "tools/list"), `"name":"hello","cursor":"wrong"`))
		case n < 12 && isModern:
			w.send("subscriptions/listen", `"notifications":{"toolsListChanged":true,`+oneOf(r, `"promptsListChanged":true}`, `"resourcesListChanged":true}`))
			collect()
			w.pass(time.Second)
		case n < 12:
			open = append(open, w.send("logging/setLevel", oneOf(r, `"level":"debug"`, `"level":"error"`)))
		case n < 14 && isModern:
			meta := w.meta
			w.meta = modern(oneOf(r, revision, "2099-01-01"), oneOf(r, name, "third"), capabilities)
			open, w.meta = append(open, w.send(oneOf(r, "server/discover", "tools/list"))), meta
		case n < 14:
			open = append(open, w.send("ping"))
		case n < 17:
			collect()
		default:
			collect()
			w.pass(oneOf(r, time.Second, 2*time.Minute))
		}
	}
	collect()
	for _, note := range w.notes {
		var params map[string]map[string]json.RawMessage // which puts the members in order
		require.NoError(w.t, json.Unmarshal(note.Params, &params))
		got = append(got, fmt.Sprintf("%s %s", note.Method, params))
	}
	return got
}

func TestALazyServerRepliesAsABareOne(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := newSite(t)
			s.config = []config{{}, {spec: idling}, {Options: Options{Restart: true}}}[seed%3]
			warm := 0
			for round := range uint64(8) {
				var want []string
				runBare(t, sdkServer, func(w *world) { want = converse(w, seed, round) })
				s.session(sdkServer, func(w *world) {
					warm += 1 - w.starts
					require.Equal(w.t, want, converse(w, seed, round), "round %d", round)
				})
			}
			require.GreaterOrEqual(t, warm, 4, "few sessions began dormant")
		})
	}
}

func TestALazyServerRepliesAsABareOneWhileItsCodeIsEdited(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s, project, r := newSite(t), t.TempDir(), rand.New(rand.NewPCG(seed, 0))
			s.config = []config{{}, {spec: idling}, {Options: Options{Restart: true}}}[seed%3]
			require.NoError(t, os.Mkdir(filepath.Join(project, "lib"), 0o700))
			script, imported := filepath.Join(project, "main.js"), filepath.Join(project, "lib", "tools.js")
			require.NoError(t, os.WriteFile(script, nil, 0o600))
			s.args = []string{script}
			warm := 0
			for round := range uint64(8) {
				if edited := round%4 == 2 || r.IntN(6) == 0; edited && round > 2 && r.IntN(3) == 0 {
					require.NoError(t, os.RemoveAll(imported))
				} else if edited { // the size stays the same
					require.NoError(t, os.WriteFile(imported, fmt.Append(nil, "tool", round), 0o600))
					require.NoError(t, os.Chtimes(imported, time.Time{}, time.Unix(1e9+int64(round), 0)))
				}
				require.NoError(t, os.WriteFile(filepath.Join(project, "state.json"), make([]byte, round), 0o600))
				var want []string
				runBare(t, fromSource(imported), func(w *world) { want = converse(w, seed, round) })
				s.session(fromSource(imported), func(w *world) {
					warm += 1 - w.starts
					require.Equal(w.t, want, converse(w, seed, round), "round %d", round)
				})
			}
			require.Positive(t, warm, "no session began dormant")
		})
	}
}
