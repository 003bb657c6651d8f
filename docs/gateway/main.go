// Command gateway is the program of docs/running-a-gateway.md. It serves the tools of a stdio
// server over HTTP, with a copy of the server for each tenant.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/gosdk"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: gateway SERVER [ARG...]")
	}
	listener, err := net.Listen("tcp", "localhost:8080")
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = serve(ctx, listener, os.Args[1:])
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context, listener net.Listener, command []string) error {
	eng, err := engine.Open(ctx, engine.Options{MaxServers: 50, Drain: 20 * time.Second})
	if err != nil {
		return err
	}
	pool := gosdk.NewPool(eng, mcp.NewClient(&mcp.Implementation{Name: "gateway", Version: "1.0.0"}, nil), nil)

	mux := http.NewServeMux()
	mux.HandleFunc("POST /{tenant}/{tool}", func(w http.ResponseWriter, r *http.Request) {
		var arguments map[string]json.RawMessage
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&arguments); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		spec := engine.Spec{
			Name: "tools", Scope: r.PathValue("tenant"), Command: command[0], Args: command[1:],
			AllowEnv: []string{"PATH", "HOME"}, IdleTimeout: 10 * time.Minute,
		}
		result, err := pool.CallTool(r.Context(), spec, &mcp.CallToolParams{Name: r.PathValue("tool"), Arguments: arguments})
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		_ = json.NewEncoder(w).Encode(result.Content)
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go server.Serve(listener) //nolint:errcheck // it runs until Shutdown

	<-ctx.Done()
	return errors.Join(eng.Close(), server.Shutdown(context.WithoutCancel(ctx)))
}
