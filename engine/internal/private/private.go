// Package private gives the packages conn and gosdk what they need of an engine beyond the public API.
package private

import (
	"context"
	"io"

	"github.com/mcplc/mcplc/engine/internal/lifecycle"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/npx"
	"github.com/mcplc/mcplc/internal/usage"
)

// Engine is the unexported side of an engine.
type Engine struct {
	// Dir is the state directory, and empty if there is none.
	Dir string
	// Client and ClientPID are those of its options.
	Client    string
	ClientPID int
	// Environ returns the environment that a spec with these fields gives its server.
	Environ func(env, allowEnv []string, dir string) []string
	// Warn tells the engine's logger something about a server.
	Warn func(scope, name, message string)
	// RecordUnserved records a call that ended without a server.
	RecordUnserved func(Callee, usage.Call)
	// RecordWait records a call that waits long for a server. Over is called when that wait ends.
	RecordWait func(Callee, usage.Call) (over func())
	// UntilShutdown returns a context that ends with the scope's next shutdown or with Close,
	// before any server is stopped. Its cause is ErrStopped or ErrClosed.
	UntilShutdown func(scope string) (context.Context, context.CancelFunc)
}

// Callee is what the record of a call needs of its server's spec.
type Callee struct {
	Scope, Name string
	Env, Args   []string
	NoCallLog   bool
}

// Of takes an *engine.Engine, which this package cannot name. Package engine sets it.
var Of func(eng io.Closer) Engine

// Standby is an *engine.Standby.
type Standby interface{ Release() }

// SkipNpx has a standby leave npx out of its server. It comes before the first start or sleep.
// Package engine sets it.
var SkipNpx func(Standby) *npx.Starter

// Server is the unexported side of a server.
type Server interface {
	// Conn is its stdin and stdout, with all that is known of the requests on them.
	Conn() *frames.Conn
	// Input tells its lifecycle something.
	Input(lifecycle.Input)
	// Follows says how the last process of its standby ended.
	Follows() lifecycle.End
	// AddStderr takes bytes as if the server had written them to its stderr.
	AddStderr([]byte)
}

// ServerOf takes the Stdin of an *engine.Server.
func ServerOf(stdin io.Writer) Server { return stdin.(Server) }
