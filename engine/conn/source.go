package conn

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/internal/private"
	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/usage"
)

// cooldownWait is the longest cooldown that is waited out rather than reported.
const cooldownWait = 5 * time.Second

// source is what a session needs of an [engine.Standby].
type source interface {
	Next(context.Context, engine.Demand) (server, error)
	Stopped() <-chan struct{}
	Release()
}

// server is what a session needs of an [engine.Server].
type server interface {
	private.Server
	catalogue.Process
	Stdin() io.WriteCloser
	Stdout() io.ReadCloser
	StopWith(context.Context, engine.StopRequest) error
	Wait(context.Context) (engine.Exit, error)
}

type standby struct{ *engine.Standby }

func (b standby) Next(ctx context.Context, demand engine.Demand) (server, error) {
	started, err := b.Standby.Next(ctx, demand)
	if err != nil {
		return nil, err
	}
	return process{started, private.ServerOf(started.Stdin())}, nil
}

type (
	inside  = private.Server
	process struct {
		*engine.Server
		inside
	}
)

// config is all that a session is made of.
type config struct {
	Client
	Options
	source source
	// spec is only read for its name and its limits.
	spec engine.Spec
	// unserved, if set, records a call that no server has had. It is under the session's mutex.
	unserved func(usage.Call)
	// outlives is set if there may be more servers than one.
	outlives bool
	// catalogue, if set, answers what it can in place of a server, and learns from each.
	catalogue *catalogue.Catalogue
	// dormant begins with no server. Otherwise why is the reason for the first start.
	dormant bool
	why     string
}

// NewSession prepares a wrapper's session. With no option and no IdleTimeout it has one
// server, whose bytes pass as they come.
func NewSession(eng *engine.Engine, spec engine.Spec, opts Options, client Client) (*Session, error) {
	return newSession(eng, spec, opts, client, opts != Options{} || spec.IdleTimeout > 0)
}

func newSession(eng *engine.Engine, spec engine.Spec, opts Options, client Client, outlives bool) (*Session, error) {
	if eng == nil || spec.Host != nil || spec.IdleTimeout < 0 {
		return nil, fmt.Errorf("%w: a connection needs an engine, and a spec with no Host and no negative IdleTimeout", engine.ErrInvalid)
	}
	c := config{Client: client, Options: opts, spec: spec, outlives: outlives}
	policy := engine.Policy{
		Lasting: outlives, Retry: opts.Auto.has(RuleRetry), Restart: opts.Restart, CooldownWait: cooldownWait,
		Warn: client.Warn, OnLogFailure: client.OnLogFailure,
	}
	policy.Prepare = func(context.Context, *engine.Spec) error {
		if client.Running != nil {
			client.Running(true)
		}
		if c.catalogue != nil {
			_ = c.catalogue.Refresh() // the start says what is wrong with the command
		}
		return nil
	}
	spec.IdleTimeout = 0 // until a process has had the requests that it was started for
	b, err := eng.Supervise(spec, policy)
	if err != nil {
		return nil, err
	}
	c.source = standby{b}
	record := private.Of(eng).RecordUnserved
	callee := private.Callee{Scope: spec.Scope, Name: spec.Name, Env: spec.Env, Args: spec.Args, NoCallLog: spec.NoCallLog}
	c.unserved = func(call usage.Call) { record(callee, call) }
	if opts.Lazy {
		c.consult(private.Of(eng))
	}
	if c.dormant {
		b.Sleep()
	}
	return c.newSession(), nil
}

// consult asks the catalogue whether the server can wait for a request. Whatever stands in the
// way of that is left for an immediate start to report.
func (c *config) consult(eng private.Engine) {
	spec := c.spec
	if eng.Dir == "" {
		return
	}
	known, err := catalogue.Open(eng.Dir, catalogue.Server{
		Name: spec.Name, Scope: spec.Scope, Command: spec.Command, Args: spec.Args, Dir: spec.Dir,
		Env: eng.Environ(spec.Env, spec.AllowEnv, spec.Dir),
	})
	if err != nil {
		return
	}
	why, _ := known.MustStart()
	c.catalogue, c.why, c.dormant = known, why, why == ""
}
