package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

func init() { programs["project-server"] = serveProject }

// serveProject is a server whose project folder says what it does. Its tools are the words in
// tools.js, which the catalogue's key sees, and in login, which it does not. Other files make it
// fail (down), print to stdout (banner), or rewrite a source file at each start (generates).
func serveProject() {
	fixture.SelfDestruct()
	path := func(name string) string { return filepath.Join(filepath.Dir(os.Args[1]), name) }
	read := func(name string) string {
		content, _ := os.ReadFile(path(name)) // each is optional
		return string(content)
	}
	tools := strings.Fields(read("tools.js") + " " + read("login"))
	switch {
	case slices.Contains(tools, "broken"):
		fmt.Fprintf(os.Stderr, "%s:2\nbroken (\n       ^\n\nSyntaxError: Unexpected token '('\n    at compile (node:internal/modules:1:1)\n\nNode.js v24.0.0\n", path("tools.js"))
		fixture.Exit(1)
	case read("down") != "":
		fmt.Fprintln(os.Stderr, "Error: "+read("down"))
		fixture.Exit(1)
	case read("generates") != "":
		fixture.Must(os.WriteFile(path("generated.js"), fmt.Append(nil, os.Getpid()), 0o600))
	}
	fmt.Print(read("banner"))
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var r struct {
			ID     json.RawMessage
			Method string
			Params struct{ Name string }
		}
		fixture.Must(json.Unmarshal(lines.Bytes(), &r))
		result := `{}`
		switch {
		case r.ID == nil:
			continue
		case r.Method == "initialize":
			result = `{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"project","version":"1"}}`
		case r.Method == "tools/list":
			result = `{"tools":[{"inputSchema":{"type":"object"},"name":"` + strings.Join(tools, `"},{"inputSchema":{"type":"object"},"name":"`) + `"}]}`
		case r.Params.Name == "crash":
			fmt.Fprintln(os.Stderr, "Error: crashing as asked")
			fixture.Exit(1)
		case r.Method == "tools/call":
			fmt.Print(read("banner"))
			if r.Params.Name == "slow" {
				fixture.Must(os.WriteFile(path("begun"), []byte("yes"), 0o600))
				fixture.Eventually(func() bool { return read("finish") != "" })
			}
			result = fmt.Sprintf(`{"content":[{"type":"text","text":"%d"}],"structuredContent":%s}`, os.Getpid(), structured)
		}
		fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", r.ID, result)
	}
}

// structured would not survive being decoded and encoded again.
const structured = `{"z": 1.0,"a":"<\u0041>","content":[]}`

// project is a site whose server is project-server.
type project struct {
	*runSite
	folder string
}

func newProject(t *testing.T) *project {
	t.Parallel()
	p := &project{newRunSite(t), t.TempDir()}
	p.write("package.json", "{}")
	p.write("tools.js", "work crash slow")
	return p
}

func (p *project) write(name, content string) {
	path := filepath.Join(p.folder, name)
	require.NoError(p.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(p.t, os.WriteFile(path, []byte(content), 0o600))
}

func (p *project) words(flags ...string) []string {
	return slices.Concat([]string{"run", "--name=project", "--grace=1m"}, flags, []string{"--", "project-server", filepath.Join(p.folder, "tools.js")})
}

// connect begins a session, and shakes hands.
func (p *project) connect(flags ...string) *talk {
	return talkTo(p.start(p.command("mcplc", p.words(flags...)...)))
}

// visit plays a session with no call, and returns the tools.
func (p *project) visit(flags ...string) []string {
	c := p.connect(flags...)
	defer c.leave()
	return c.tools()
}

func (p *project) starts() int { return len(p.events(events.Spawned)) }

// mends returns the reasons for which a rule has mended something.
func (p *project) mends(mend events.Mend) (reasons []string) {
	for _, e := range p.events(events.Mended) {
		if e.Mend == mend {
			reasons = append(reasons, e.Reason)
		}
	}
	return reasons
}

// talk is a client that takes nothing but JSON-RPC.
type talk struct {
	*runWrapper
	lines *bufio.Reader
	id    int
	// told counts the notifications.
	told int
}

type reply struct {
	ID     int
	Result struct {
		Tools             []struct{ Name string }
		Content           []struct{ Text string }
		StructuredContent json.RawMessage
		IsError           bool
	}
	Error struct{ Message string }
}

// failure is what a call that failed says, or "".
func (r reply) failure() string {
	if r.Result.IsError {
		return r.Result.Content[0].Text
	}
	return r.Error.Message
}

func talkTo(w *runWrapper) *talk {
	w.t.Helper()
	c := &talk{runWrapper: w, lines: bufio.NewReader(w.stdout)}
	r := c.ask("initialize", `{"protocolVersion":"2025-06-18","clientInfo":{"name":"editor","version":"1"},"capabilities":{}}`)
	require.Empty(w.t, r.failure())
	c.send(initializedLine)
	return c
}

func (c *talk) begin(method, params string) {
	c.id++
	c.send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", c.id, method, params))
}

func (c *talk) next() (r reply) {
	c.t.Helper()
	line, err := c.lines.ReadString('\n')
	require.NoError(c.t, err, &c.stderr)
	require.Contains(c.t, line, `"jsonrpc":"2.0"`)
	require.NoError(c.t, json.Unmarshal([]byte(line), &r), line)
	if r.ID == 0 {
		c.told++
	}
	return r
}

func (c *talk) finish() reply {
	c.t.Helper()
	for {
		r := c.next()
		if r.ID != 0 {
			require.Equal(c.t, c.id, r.ID)
			return r
		}
	}
}

func (c *talk) ask(method, params string) reply {
	c.t.Helper()
	c.begin(method, params)
	return c.finish()
}

// awaitNews waits until the client has had so many notifications.
func (c *talk) awaitNews(n int) {
	c.t.Helper()
	for c.told < n {
		require.Zero(c.t, c.next().ID)
	}
}

func (c *talk) tools() (names []string) {
	c.t.Helper()
	for _, tool := range c.ask("tools/list", "{}").Result.Tools {
		names = append(names, tool.Name)
	}
	return names
}

func (c *talk) call(tool string) reply {
	c.t.Helper()
	return c.ask("tools/call", `{"name":"`+tool+`"}`)
}

// work makes a call that must succeed, and returns the server's pid and any text that was added.
func (c *talk) work() (pid int, added string) {
	c.t.Helper()
	r := c.call("work")
	require.Empty(c.t, r.failure())
	require.Equal(c.t, structured, string(r.Result.StructuredContent))
	pid, err := strconv.Atoi(r.Result.Content[0].Text)
	require.NoError(c.t, err)
	for _, more := range r.Result.Content[1:] {
		added += more.Text
	}
	return pid, added
}

func (c *talk) leave() { c.hangUp().exits(0) }

// leaveAfterFailure accepts any status: while a failed server is still ending, it is that server's.
func (c *talk) leaveAfterFailure() { _ = c.hangUp().cmd.Wait() }
