package conn

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/internal/private"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/npx"
	"github.com/mcplc/mcplc/internal/usage"
)

// cooldownWait is the longest cooldown that is waited out rather than reported.
const cooldownWait = 5 * time.Second

// source is what a session needs of an [engine.Standby].
type source interface {
	Next(context.Context, engine.Demand) (server, error)
	Stopped() <-chan struct{}
	TryAgain(why string)
	Mended(mend events.Mend, reason string)
	Release()
	// LiftCooldown is for a failure whose cause is gone.
	LiftCooldown()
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

type standby struct {
	*engine.Standby
	eng    *engine.Engine
	filter engine.Filter
}

func (b standby) LiftCooldown() {
	_, _ = b.eng.ClearCooldowns(context.Background(), b.filter) // else it is waited out
}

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
	// unserved, if set, records a call that no server has had, and recordWait one that waits for a
	// server. They are under the session's mutex.
	unserved   func(usage.Call)
	recordWait func(usage.Call) (over func())
	// lasting is set if there may be more servers than one.
	lasting bool
	// catalogue, if set, answers what it can in place of a server, and learns from each.
	catalogue *catalogue.Catalogue
	// npx, if set, leaves npx out of the server.
	npx *npx.Starter
	// dormant begins with no server. Otherwise why is the reason for the first start.
	dormant bool
	why     string
}

// NewSession prepares a wrapper's session. With no option and no IdleTimeout it has one
// server, whose bytes pass as they come.
func NewSession(eng *engine.Engine, spec engine.Spec, opts Options, client Client) (*Session, error) {
	return newSession(eng, spec, opts, client, opts != Options{} || spec.IdleTimeout > 0)
}

func newSession(eng *engine.Engine, spec engine.Spec, opts Options, client Client, lasting bool) (*Session, error) {
	if eng == nil || spec.Host != nil || spec.IdleTimeout < 0 {
		return nil, fmt.Errorf("%w: a connection needs an engine, and a spec with no Host and no negative IdleTimeout", engine.ErrInvalid)
	}
	s := config{Client: client, Options: opts, spec: spec, lasting: lasting}.newSession()
	spec.IdleTimeout = 0 // until a process has had the requests that it was started for
	b, err := eng.Supervise(spec, engine.Policy{
		Lasting: lasting, Retry: opts.Auto.has(RuleRetry), Restart: opts.Restart, CooldownWait: cooldownWait,
		Prepare: s.prepare, Warn: client.Warn, OnLogFailure: client.OnLogFailure,
	})
	if err != nil {
		s.cancelClient()
		return nil, err
	}
	s.source = standby{b, eng, engine.Filter{Scope: &spec.Scope, Server: spec.Name}}
	inside := private.Of(eng)
	callee := private.Callee{Scope: spec.Scope, Name: spec.Name, Env: spec.Env, Args: spec.Args, NoCallLog: spec.NoCallLog}
	s.unserved = func(call usage.Call) { inside.RecordUnserved(callee, call) }
	s.recordWait = func(call usage.Call) func() { return inside.RecordWait(callee, call) }
	if opts.Auto.has(RulePath) {
		s.fallBackOn(func() *shellPath { return findShellPath(inside, spec) })
	}
	if opts.Auto.has(RuleNpx) {
		s.npx = private.SkipNpx(b)
	}
	if opts.Lazy {
		s.consult(inside)
		s.visit(inside.Client, inside.ClientPID)
	}
	if s.dormant {
		b.Sleep()
	} else if s.habit != nil && s.habit.Reconnect && opts.Auto.has(RuleReconnect) {
		s.npx.Reconnected()
	}
	return s, nil
}

// prepare comes before each attempt at a start.
func (s *Session) prepare(_ context.Context, spec *engine.Spec) error {
	s.starting()
	if s.Running != nil {
		s.Running(true)
	}
	if other := s.path.Load(); other != nil {
		other.apply(spec)
	}
	if s.catalogue != nil {
		_ = s.catalogue.Refresh() // the start says what is wrong with the command
	}
	return nil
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
	if c.Auto.has(RuleWiden) {
		known.Widen()
	}
	why, _ := known.MustStart()
	c.catalogue, c.why, c.dormant = known, why, why == ""
}
