package gosdk

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/usage"
)

// maxBrokenServers is how many servers may fail before they have taken one call, for an
// engine whose cooldowns would not end that.
const maxBrokenServers = 3

// CallTool calls a tool of the server that [Pool.Session] would give. If that server is stopped
// before the call is sent, as by an eviction or a new spec, the call goes to the next. A call
// that was sent is never repeated: if its server ends, it fails with an [*ExitError].
//
// A call that is still unsent when its scope is shut down fails with [engine.ErrStopped], and
// starts nothing. The params are not changed.
func (p *Pool) CallTool(ctx context.Context, spec engine.Spec, params *mcp.CallToolParams) (*mcp.CallToolResult, error) {
	if err := p.validate(); err != nil {
		return nil, err
	} else if params == nil {
		return nil, fmt.Errorf("%w: a call needs params with the name of a tool", engine.ErrInvalid)
	}
	scope, release := p.private.UntilShutdown(spec.Scope)
	defer release()
	var sent atomic.Bool
	ctx = context.WithValue(ctx, sentMark{}, &sent)
	call := usage.Call{Time: time.Now(), Method: frames.MethodCallTool, Tool: text.Clip(params.Name, 128)}
	for broken := 0; ; {
		m, err := p.borrowForCall(ctx, scope, spec, call)
		if err != nil {
			return nil, err
		}
		own := *params // the SDK adds what its session has agreed on
		own.Meta = maps.Clone(params.Meta)
		result, err := m.session.CallTool(ctx, &own)
		switch cause := m.conn.frames.StopCause(); {
		case !errors.Is(err, engine.ErrStopped):
			return result, err
		case sent.Load():
			return nil, errBetweenRounds
		case cause == "" || cause.Failure():
			broken++
		}
		if broken == maxBrokenServers {
			return nil, err
		}
	}
}

// sentMark is the key of a context's *atomic.Bool, which is set once a server may have had its call.
type sentMark struct{}

func markSent(ctx context.Context) {
	if sent, ok := ctx.Value(sentMark{}).(*atomic.Bool); ok {
		sent.Store(true)
	}
}

// errBetweenRounds is for a call that the SDK sends more than once, as it does with the input that
// a server has asked for. It must not match [engine.ErrStopped].
var errBetweenRounds = fmt.Errorf("%w: the server was stopped after a first round of the call", mcp.ErrConnectionClosed)
