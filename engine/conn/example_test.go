package conn_test

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/conn"
)

// A client needs no SDK: it writes a line and reads one.
func ExampleDial() {
	ctx := context.Background()
	eng, err := engine.Open(ctx, engine.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()

	spec := engine.Spec{Name: "time", Command: "uvx", Args: []string{"mcp-server-time"}, IdleTimeout: 10 * time.Minute}
	stream, err := conn.Dial(ctx, eng, spec, conn.Options{Lazy: true, Restart: true})
	if err != nil {
		log.Print(err)
		return
	}
	defer stream.Close()

	replies := bufio.NewReader(stream)
	fmt.Fprintln(stream, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"gateway","version":"1"}}}`)
	fmt.Println(replies.ReadString('\n'))
	fmt.Fprintln(stream, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	fmt.Fprintln(stream, `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`)
	fmt.Println(replies.ReadString('\n'))
}
