package gosdk_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/gosdk"
)

// gateway runs a copy of one server for each tenant, at most 50 at a time. When it closes, calls in
// flight get 20 s to finish.
type gateway struct {
	eng     *engine.Engine
	pool    *gosdk.Pool
	command []string
}

//nolint:staticcheck // roots are deprecated, and most servers still ask for them
func openGateway(ctx context.Context, stateDir string, command ...string) (*gateway, error) {
	eng, err := engine.Open(ctx, engine.Options{Dir: stateDir, MaxServers: 50, Drain: 20 * time.Second})
	if err != nil {
		return nil, err
	}
	pool := gosdk.NewPoolFunc(eng, func(spec engine.Spec) *mcp.Client {
		client := mcp.NewClient(&mcp.Implementation{Name: "gateway", Version: "1.0.0"}, nil)
		client.AddRoots(&mcp.Root{URI: "file:///srv/" + spec.Scope})
		return client
	}, nil)
	return &gateway{eng, pool, command}, nil
}

func (g *gateway) spec(tenant, secret string) engine.Spec {
	return engine.Spec{
		Name: "notes", Scope: tenant, Command: g.command[0], Args: g.command[1:],
		AllowEnv:    []string{"PATH", "HOME"},
		Env:         []string{"SECRET=" + secret},
		IdleTimeout: 10 * time.Minute,
		Replace:     true,
	}
}

func (g *gateway) callTool(ctx context.Context, tenant, secret string, params *mcp.CallToolParams) (*mcp.CallToolResult, error) {
	return g.pool.CallTool(ctx, g.spec(tenant, secret), params)
}

// A gateway for many tenants, whose secrets change while it runs.
func Example_tenants() {
	ctx := context.Background()
	g, err := openGateway(ctx, "", "npx", "-y", "@modelcontextprotocol/server-memory")
	if err != nil {
		log.Fatal(err)
	}
	defer g.eng.Close()

	tools, err := g.pool.Tools(ctx, g.spec("ann", "first secret")) // starts nothing, once it is known
	fmt.Println(tools, err)
	fmt.Println(g.callTool(ctx, "ann", "second secret", &mcp.CallToolParams{Name: "read_graph"}))

	for _, server := range g.eng.Servers() {
		memory, cpu := server.Usage()
		fmt.Println(server.Scope(), server.Name(), memory, cpu)
	}
}
