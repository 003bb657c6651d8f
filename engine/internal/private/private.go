// Package private gives package gosdk what it needs of an engine beyond the public API.
package private

import (
	"context"
	"io"
)

// Engine is the unexported side of an engine.
type Engine struct {
	// Dir is the state directory, and empty if there is none.
	Dir string
	// Environ returns the environment that a spec with these fields gives its server.
	Environ func(env, allowEnv []string, dir string) []string
	// Warn tells the engine's logger something about a server.
	Warn func(scope, name, message string)
	// UntilShutdown returns a context that ends with the scope's next shutdown or with Close,
	// before any server is stopped. Its cause is ErrStopped or ErrClosed.
	UntilShutdown func(scope string) (context.Context, context.CancelFunc)
}

// Of takes an *engine.Engine, which this package cannot name. Package engine sets it.
var Of func(eng io.Closer) Engine
