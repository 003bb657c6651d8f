package mcpgo_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcplc/mcplc/engine"
)

// connect takes the place of client.NewStdioMCPClient.
func connect(ctx context.Context, server *engine.Server) (*client.Client, error) {
	c := client.NewClient(transport.NewIO(server.Stdout(), server.Stdin(), nil)) // the engine drains stderr
	err := c.Start(context.WithoutCancel(ctx))
	if err == nil {
		_, err = c.Initialize(ctx, mcp.InitializeRequest{Params: mcp.InitializeParams{
			ClientInfo: mcp.Implementation{Name: "gateway", Version: "1.0.0"},
		}})
	}
	if err != nil {
		return nil, errors.Join(err, server.Fail(ctx, err)) // starts its cooldown
	}
	return c, nil
}

func Example() {
	ctx := context.Background()
	eng, err := engine.Open(ctx, engine.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()

	server, err := eng.Spawn(ctx, engine.Spec{Name: "time", Command: "uvx", Args: []string{"mcp-server-time"}})
	if err != nil {
		log.Print(err)
		return
	}
	defer server.Stop(ctx) //nolint:errcheck // survivors stay in the ledgers
	c, err := connect(ctx, server)
	if err != nil {
		log.Print(err)
		return
	}
	defer c.Close() // only closes stdin; Stop makes sure of the end

	fmt.Println(c.ListTools(ctx, mcp.ListToolsRequest{}))
}
