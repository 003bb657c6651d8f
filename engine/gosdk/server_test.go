package gosdk_test

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

// serverArg makes the test binary a go-sdk server, with the trait that follows it.
const serverArg = "gosdk-server"

type trait string

const (
	modern          trait = "modern"
	legacy          trait = "legacy"
	ignoresDiscover trait = "ignores-discover"
	ignoresPing     trait = "ignores-ping"
	diesOnDiscover  trait = "dies-on-discover"
	slowModern      trait = "slow-modern" // reads nothing until two messages wait, and refuses initialize
	slowLegacy      trait = "slow-legacy"
	gated           trait = "gated" // starts once the file $GATE exists
	noisy           trait = "noisy"
	refuses         trait = "refuses"
	alien           trait = "alien" // answers initialize with a version that nobody knows
	farewell        trait = "farewell"
	rooted          trait = "rooted"     // asks for roots a little after its handshake
	listens         trait = "listens"    // on a port
	fillsLate       trait = "fills-late" // adds a tool a little after its handshake
)

var noise = []string{"Starting up...", "[INFO] listening", `{"level":"info"}`, "{broken", "42"}

func sdkSpec(tr trait) engine.Spec {
	return engine.Spec{Name: string(tr), Command: fixture.Executable(), Args: []string{serverArg, string(tr)}}
}

// peer is the server's side of the connection, where its trait shows.
type peer struct {
	mcp.Connection
	trait   trait
	serial  sync.Mutex // while it is held, the server reads nothing
	pings   atomic.Int64
	queries atomic.Int64 // of server/discover
	root    atomic.Pointer[string]
}

func (p *peer) Connect(context.Context) (mcp.Connection, error) { return p, nil }

func (p *peer) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		msg, err := p.Connection.Read(ctx)
		req, ok := msg.(*jsonrpc.Request)
		if !ok {
			return msg, err
		}
		p.serial.Lock()
		p.serial.Unlock() //nolint:staticcheck // only waits for a blocking tool
		if !p.intercept(ctx, req) {
			return msg, nil
		}
	}
}

func (p *peer) intercept(ctx context.Context, req *jsonrpc.Request) bool {
	switch req.Method {
	case "ping":
		p.pings.Add(1)
		return p.trait == ignoresPing
	case "server/discover":
		p.queries.Add(1)
		if p.trait == diesOnDiscover {
			fixture.Exit(1)
		}
		return p.trait == ignoresDiscover
	case "initialize":
		switch p.trait {
		case refuses, slowModern:
			fixture.Must(p.Write(ctx, &jsonrpc.Response{ID: req.ID, Error: &jsonrpc.Error{Code: -32600, Message: "not today"}}))
			return true
		case alien:
			fixture.Must(p.Write(ctx, &jsonrpc.Response{ID: req.ID, Result: []byte(`{"protocolVersion":"1999-01-01"}`)}))
			return true
		}
	}
	return false
}

func (p *peer) Write(ctx context.Context, msg jsonrpc.Message) error {
	if p.trait == noisy {
		fmt.Print(strings.Join(noise, "\r\n") + "\n\n" + `{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"?"}}` + "\n")
	}
	return p.Connection.Write(ctx, msg)
}

type toolInput struct {
	Text string `json:"text,omitempty"`
}

func awaitFile(path string) {
	fixture.Eventually(func() bool { _, err := os.Stat(path); return err == nil })
}

func serve(tr trait) {
	fixture.SelfDestruct()
	var stdin io.Reader = os.Stdin
	options := &mcp.ServerOptions{SupportedProtocolVersions: []string{"2025-06-18"}}
	switch tr {
	case modern, slowModern, noisy, gated:
		options.SupportedProtocolVersions = []string{"2026-07-28"}
	}
	switch tr {
	case gated:
		awaitFile(os.Getenv("GATE"))
	case slowModern, slowLegacy:
		lines := bufio.NewReader(os.Stdin)
		first, _ := lines.ReadString('\n')
		second, _ := lines.ReadString('\n')
		stdin = io.MultiReader(strings.NewReader(first+second), lines)
	}
	conn, err := (&mcp.IOTransport{Reader: io.NopCloser(stdin), Writer: keepOpen{os.Stdout}}).Connect(context.Background())
	fixture.Must(err)
	p := &peer{Connection: conn, trait: tr}
	var server *mcp.Server
	add := func(about *mcp.Tool, tool func(*mcp.CallToolRequest, string) string) {
		mcp.AddTool(server, about, func(_ context.Context, req *mcp.CallToolRequest, in toolInput) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: tool(req, in.Text)}}}, nil, nil
		})
	}
	ran := func(*mcp.CallToolRequest, string) string { return "ran" }
	options.PageSize = 8
	options.InitializedHandler = func(_ context.Context, req *mcp.InitializedRequest) {
		time.AfterFunc(300*time.Millisecond, func() {
			switch tr {
			case fillsLate:
				add(&mcp.Tool{Name: "late"}, ran)
			case rooted:
				if list, err := req.Session.ListRoots(context.Background(), nil); err == nil { //nolint:staticcheck // the old era has roots
					p.root.Store(&list.Roots[0].URI)
				}
			}
		})
	}
	server = mcp.NewServer(&mcp.Implementation{Name: "test"}, options)
	for name, tool := range p.tools() {
		add(&mcp.Tool{Name: name}, tool)
	}
	// The file $TOOLS, which no key sees, names more tools. A "!" makes one destructive.
	more, _ := os.ReadFile(os.Getenv("TOOLS"))
	for _, word := range strings.Fields(string(more)) {
		name, destructive := strings.CutSuffix(word, "!")
		if name == "crash" {
			fixture.Exit(3)
		}
		add(&mcp.Tool{Name: name, Annotations: &mcp.ToolAnnotations{DestructiveHint: &destructive}}, ran)
	}
	if tr == listens {
		port, err := net.Listen("tcp", "127.0.0.1:0")
		fixture.Must(err)
		defer port.Close()
	}
	_ = server.Run(context.Background(), p) // ends with stdin
	if tr == farewell {
		_, err := fmt.Print(strings.Repeat("goodbye\n", 1<<17))
		fixture.Must(err)
	}
	fixture.Exit(0)
}

type keepOpen struct{ io.Writer }

func (keepOpen) Close() error { return nil }

func (p *peer) tools() map[string]func(*mcp.CallToolRequest, string) string {
	type req = *mcp.CallToolRequest
	return map[string]func(req, string) string{
		"echo": func(_ req, text string) string { return text },
		"pid":  func(req, string) string { return strconv.Itoa(os.Getpid()) },
		"client": func(r req, _ string) string {
			return fmt.Sprint(r.ClientInfo().Name, " elicits: ", r.ClientCapabilities().Elicitation != nil)
		},
		"probes": func(req, string) string { return fmt.Sprint(p.pings.Load(), p.queries.Load()) },
		"secret": func(req, string) string { return os.Getenv("SECRET") },
		"root":   func(req, string) string { return *cmp.Or(p.root.Load(), ptr.To("none")) },
		"slow": func(_ req, duration string) string {
			pause, _ := time.ParseDuration(duration)
			time.Sleep(pause)
			return os.Getenv("SECRET")
		},
		// wait answers once the file exists, and after a request of its own to the client.
		"wait": func(r req, path string) string {
			awaitFile(path)
			return fmt.Sprint(os.Getenv("SECRET"), " ", r.Session.Ping(context.Background(), nil))
		},
		// block works like a server with one thread, until the file exists.
		"block": func(_ req, path string) string {
			p.serial.Lock()
			defer p.serial.Unlock()
			awaitFile(path)
			return "done"
		},
		// freeze answers, and then never reads again.
		"freeze": func(req, string) string { p.serial.Lock(); return "frozen" },
		// grow takes 160 MiB, and never answers.
		"grow": func(req, string) string {
			held := strings.Repeat("x", 160<<20)
			time.Sleep(fixture.Patience)
			return held[:1]
		},
		"hang-up": func(req, string) string {
			fixture.Must(os.Stdout.Close())
			time.Sleep(fixture.Patience)
			return ""
		},
	}
}
