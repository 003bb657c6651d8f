package gosdk_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/gosdk"
)

// All of a gateway's process handling: Open cleans up after a crashed run, the pool
// starts and restarts servers, and Close ends them with all that they started.
func Example_gateway() {
	ctx := context.Background()
	eng, err := engine.Open(ctx, engine.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	pool := gosdk.NewPool(eng, mcp.NewClient(&mcp.Implementation{Name: "gateway", Version: "1.0.0"}, nil), nil)

	spec := engine.Spec{Name: "everything", Command: "npx", Args: []string{"-y", "@modelcontextprotocol/server-everything"}}
	result, err := pool.CallTool(ctx, spec, &mcp.CallToolParams{Name: "echo", Arguments: map[string]string{"message": "hello"}})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(result.Content[0].(*mcp.TextContent).Text) // Echo: hello
}

// Each chat has its own copy of a server, which runs only while it is in use.
func ExamplePool_Session() {
	var pool *gosdk.Pool // from NewPool
	ctx, chat := context.Background(), "chat-42"

	session, err := pool.Session(ctx, engine.Spec{
		Name: "time", Scope: chat, Command: "uvx", Args: []string{"mcp-server-time"},
		IdleTimeout: 10 * time.Minute,
	})
	var cooldown *engine.CooldownError
	if errors.As(err, &cooldown) {
		log.Printf("try again in %s: %s", cooldown.Left, cooldown.Reason)
		return
	} else if err != nil {
		log.Print(err)
		return
	}

	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "get_current_time", Arguments: map[string]string{"timezone": "UTC"}})
	var ended *gosdk.ExitError
	if errors.As(err, &ended) {
		log.Printf("the server ended during the call; its stderr:\n%s", ended.Exit.Stderr)
		return
	}
	fmt.Println(result, err)
}

// A Transport takes the place of mcp.CommandTransport.
func ExampleTransport() {
	var eng *engine.Engine // from engine.Open
	ctx := context.Background()

	server, err := eng.Spawn(ctx, engine.Spec{Name: "time", Command: "uvx", Args: []string{"mcp-server-time"}})
	if err != nil {
		log.Fatal(err)
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "gateway", Version: "1.0.0"}, nil)
	session, err := client.Connect(ctx, &gosdk.Transport{Server: server}, nil)
	if err != nil {
		log.Fatal(err) // the server has been stopped
	}
	defer session.Close() // stops the server

	fmt.Println(session.ListTools(ctx, nil))
}
