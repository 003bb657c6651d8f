// Command gateway is the example of docs/reference/kubernetes.md. It gives each tenant its own copy of the
// server whose command it is given. It takes a caller's word for the tenant, where a real
// gateway would authenticate.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/gosdk"
	"github.com/mcplc/mcplc/engine/metrics"
)

const (
	// These three must fit into the pod's grace period, after its preStop pause.
	drain           = 20 * time.Second
	shutdownTimeout = 8 * time.Second
	lastAnswers     = 2 * time.Second

	maxArguments = 1 << 20
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: gateway SERVER [ARG...]")
	}
	if err := serve(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func serve(command []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The state directory, and what is declared about it, come from the pod's environment.
	eng, err := engine.Open(ctx, engine.Options{
		MaxServers: 8, Drain: drain, ShutdownTimeout: shutdownTimeout, ServeUnrecorded: true, Logger: slog.Default(),
	})
	if err != nil {
		return err
	}
	pool := gosdk.NewPool(eng, mcp.NewClient(&mcp.Implementation{Name: "gateway", Version: "1.0.0"}, nil), nil)

	mux := http.NewServeMux()
	mux.Handle("POST /tenants/{tenant}/tools/{tool}", callTool(pool, command))
	mux.Handle("GET /metrics", &metrics.Handler{})
	server := &http.Server{Addr: ":8080", Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	// Close lets the calls in flight finish and ends the servers. Shutdown sends the last answers.
	err = errors.Join(err, eng.Close())
	sending, cancel := context.WithTimeout(context.Background(), lastAnswers)
	defer cancel()
	return errors.Join(err, server.Shutdown(sending))
}

func callTool(pool *gosdk.Pool, command []string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var arguments map[string]json.RawMessage
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxArguments)).Decode(&arguments); err != nil {
			http.Error(w, "the body must be a JSON object with the tool's arguments: "+err.Error(), http.StatusBadRequest)
			return
		}
		spec := engine.Spec{
			Name: "everything", Scope: r.PathValue("tenant"), Command: command[0], Args: command[1:],
			AllowEnv: []string{"PATH", "HOME"}, IdleTimeout: 10 * time.Minute,
		}
		result, err := pool.CallTool(r.Context(), spec, &mcp.CallToolParams{Name: r.PathValue("tool"), Arguments: arguments})
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // the caller has left
	}
}
