// Package gosdk connects the official MCP Go SDK to servers that an engine runs.
//
// A [Pool] starts servers on demand and hands out connected sessions. A
// [Transport] connects a client to one server that the caller has spawned.
package gosdk

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
)

const (
	defaultDiscoverTimeout = 2 * time.Second
	defaultMaxMessage      = 128 << 20
)

// Transport is an [mcp.Transport] to one server, for one call of [mcp.Client.Connect].
// It takes over the server's stdin and stdout.
//
// Closing the session stops the server, and reads its output until it has
// ended, so that last words meet no broken pipe. A handshake that fails counts
// toward the server's cooldown, unless its context was cancelled. When the
// server ends, calls in flight fail with an [*ExitError].
type Transport struct {
	Server *engine.Server

	// DiscoverTimeout is how long server/discover may go unanswered before initialize
	// is tried as well, since some older servers ignore what they do not know. A
	// server that is only slow to start still connects. The default is 2 s.
	DiscoverTimeout time.Duration

	// MaxMessage is the longest line, in bytes, that the server may write. A longer
	// one ends it as failed. The default is 128 MiB.
	MaxMessage int

	// Stray, if set, gets each line of stdout that is not JSON-RPC. Such lines are
	// skipped in any case. It must not block.
	Stray func(line string)
}

// Connect implements [mcp.Transport].
func (t *Transport) Connect(context.Context) (mcp.Connection, error) {
	if t.Server == nil {
		return nil, fmt.Errorf("%w: the transport has no Server; set it to what Spawn returned", engine.ErrInvalid)
	}
	if err := t.validate(); err != nil {
		return nil, err
	}
	return t.open(), nil
}

func (t Transport) validate() error {
	if t.DiscoverTimeout < 0 || t.MaxMessage < 0 {
		return fmt.Errorf("%w: DiscoverTimeout or MaxMessage is negative; leave it zero for the default", engine.ErrInvalid)
	}
	return nil
}

func (t Transport) open() *conn {
	t.DiscoverTimeout = cmp.Or(t.DiscoverTimeout, defaultDiscoverTimeout)
	t.MaxMessage = cmp.Or(t.MaxMessage, defaultMaxMessage)
	return newConn(t)
}
