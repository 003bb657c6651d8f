package mcpgo_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/conn"
)

// connect is for one process, with nothing after it.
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

// dial is for a server that starts at its first call, sleeps when idle and comes back after a crash.
func dial(ctx context.Context, eng *engine.Engine, spec engine.Spec) (*client.Client, error) {
	stream, err := conn.Dial(ctx, eng, spec, conn.Options{Lazy: true, Restart: true})
	if err != nil {
		return nil, err
	}
	c := client.NewClient(transport.NewIO(stream, stream, nil)) // closing c closes the stream
	err = c.Start(context.WithoutCancel(ctx))
	if err == nil {
		_, err = c.Initialize(ctx, mcp.InitializeRequest{Params: mcp.InitializeParams{
			ClientInfo: mcp.Implementation{Name: "gateway", Version: "1.0.0"},
		}})
	}
	if err != nil {
		return nil, errors.Join(err, stream.Close())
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

	c, err := dial(ctx, eng, engine.Spec{Name: "time", Command: "uvx", Args: []string{"mcp-server-time"}, IdleTimeout: 10 * time.Minute})
	if err != nil {
		log.Print(err)
		return
	}
	defer c.Close()

	fmt.Println(c.ListTools(ctx, mcp.ListToolsRequest{}))
}

func Example_oneProcess() {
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
