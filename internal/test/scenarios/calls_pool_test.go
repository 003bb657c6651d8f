package scenarios

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/gosdk"
	"github.com/mcplc/mcplc/internal/test/fixture"
)

// poolArg makes the test binary a gateway. A state directory and a server's name follow it.
const poolArg = "pool-gateway"

// poolGateway stands where a wrapper would, and takes each of its client's calls to a pool.
type poolGateway struct {
	pool *gosdk.Pool
	spec engine.Spec
}

func servePool(dir, name string) {
	fixture.SelfDestruct()
	eng, err := engine.Open(context.Background(), engine.Options{Dir: dir, NoCgroup: true, Cooldown: engine.CooldownPolicy{Disabled: true}})
	fixture.Must(err)
	g := poolGateway{pool: gosdk.NewPool(eng, mcp.NewClient(&mcp.Implementation{Name: "gateway"}, nil), nil), spec: engine.Spec{Name: name}}
	g.spec.Command, g.spec.Args = fixture.Command(fixture.Polite)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var request struct {
			ID     int
			Method string
			Params struct{ Name string }
		}
		fixture.Must(json.Unmarshal(lines.Bytes(), &request))
		failure := ""
		if request.Method == "tools/call" {
			failure = g.call(request.Params.Name)
		}
		fixture.Must(json.NewEncoder(os.Stdout).Encode(map[string]any{"id": request.ID, "error": map[string]string{"message": failure}}))
	}
	fixture.Must(eng.Close())
	fixture.Exit(0)
}

// call returns the message of a failure, in a wrapper's words. It gives up a call of hang.
func (g poolGateway) call(tool string) string {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if tool == "hang" {
		session, err := g.pool.Session(ctx, g.spec)
		fixture.Must(err)
		server := g.pool.ServerOf(session)
		go func() {
			for len(server.InFlight()) == 0 {
				time.Sleep(time.Millisecond)
			}
			cancel()
		}()
		defer func() { <-server.Quiet() }() // the SDK cancels in the background
	}
	_, err := g.pool.CallTool(ctx, g.spec, &mcp.CallToolParams{Name: tool})
	var ended *gosdk.ExitError
	switch {
	case errors.As(err, &ended):
		return "the server ended before it answered"
	case err != nil:
		return err.Error()
	}
	return ""
}
