// Package check tries a server once, from start to stop, and judges how it behaved.
package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/engine/gosdk"
	"github.com/mcplc/mcplc/internal/catalogue"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/version"
)

// scope holds every checked server, so that none counts toward a real client's cap.
const scope = "mcplc-check"

// legacyVersion is the last revision of MCP that begins with initialize.
const legacyVersion = "2025-11-25"

// Options say how servers are tried.
type Options struct {
	Dir      string // the state directory
	Timeout  time.Duration
	Grace    time.Duration
	Spare    []string
	Calls    []Call
	Stderr   io.Writer         // gets the servers' stderr, if set
	Progress func(step string) // is told of each step as it begins
}

// Checker tries servers, one at a time.
type Checker struct {
	Options
	engine *engine.Engine
}

// Open returns a checker that neither heeds nor starts cooldowns.
func Open(ctx context.Context, options Options) (*Checker, error) {
	eng, err := engine.Open(ctx, engine.Options{
		Dir: options.Dir, Grace: options.Grace,
		Cooldown: engine.CooldownPolicy{Disabled: true}, Recovery: engine.RecoverInBackground,
	})
	if err != nil {
		return nil, err
	}
	return &Checker{options, eng}, nil
}

// Close ends the checker's run.
func (c *Checker) Close() error { return c.engine.Close() }

// Check tries one target. An error is not the server's fault: the log failed, or ctx ended.
func (c *Checker) Check(ctx context.Context, target Target) (Report, error) {
	if target.Skip != "" || target.Problem != nil {
		report := newReport(target)
		if target.Problem != nil {
			report.find(BadEntry, "%v", target.Problem)
		}
		return report, nil
	}
	c.Progress(target.Name + ": starting")
	first, err := c.runTrial(ctx, target, "")
	if err != nil || !first.exitedBeforeReply {
		return first.Report, err
	}
	c.Progress(target.Name + ": exited without a reply; starting again for the older handshake")
	second, err := c.runTrial(ctx, target, legacyVersion)
	if err != nil || second.Protocol == "" {
		return first.Report, err
	}
	second.find(DiesOnDiscover, "exited when asked server/discover, as newer clients do first; it should answer with an error")
	return second.Report, nil
}

// trial is one life of a server.
type trial struct {
	Report
	exitedBeforeReply bool // it exited unasked before its first reply
}

func (c *Checker) runTrial(ctx context.Context, target Target, protocol string) (trial, error) {
	t := trial{Report: newReport(target)}
	spec := target.spec
	spec.Scope, spec.Spare, spec.Stderr = scope, c.Spare, c.Stderr
	subscription := c.engine.Subscribe()
	defer subscription.Close()

	server, err := c.engine.Spawn(ctx, spec)
	if errors.Is(err, engine.ErrLog) || err != nil && ctx.Err() != nil {
		return t, err
	} else if err != nil {
		t.find(NoStart, "%v", err)
		return t, nil
	}
	t.Instance = server.ID()
	// An interrupt also cuts short a stop that the SDK began.
	defer context.AfterFunc(ctx, func() { _ = server.Stop(ctx) })()

	var stray strayLines
	transport := &gosdk.Transport{Server: server, Stray: stray.add}
	session, failure := c.use(ctx, spec, transport, protocol, &t.Report)
	if session != nil {
		defer session.Close()
		c.Progress(target.Name + ": stopping")
	}
	_ = server.Stop(ctx) // survivors are in the events
	if ctx.Err() != nil {
		return t, ctx.Err()
	}
	exit, exitErr := server.Wait(ctx)
	history, err := historyOf(subscription, server.ID())
	if err != nil {
		return t, err
	}
	t.read(history, exit)
	if t.Lazy != nil && t.Lazy.Possible {
		t.Lazy.Start = t.Ready
	}

	died := exitErr == nil && exit.Cause == ""
	t.exitedBeforeReply = died && t.Ready == 0
	if died {
		t.find(Crashed, "the server %s", text.DescribeExit(exit.Code, exit.Signal))
	} else if failure != nil {
		t.find(BadAnswer, "%v", failure)
	}
	if len(t.Findings) > 0 {
		t.Stderr = exit.Stderr
	}
	stray.judge(&t.Report)
	t.judgeEnd(c.Grace)
	return t, nil
}

// use connects, lists the tools, makes the calls and measures the tree.
func (c *Checker) use(outer context.Context, spec engine.Spec, transport *gosdk.Transport, protocol string, report *Report) (*mcp.ClientSession, error) {
	ctx, cancel := context.WithTimeout(outer, c.Timeout)
	defer cancel()
	failed := func(step string, err error) error {
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("%s: no answer within %s; --timeout allows more", step, c.Timeout)
		}
		return fmt.Errorf("%s: %w", step, err)
	}

	// With no capabilities, the server has no question of its own open when it is stopped.
	client := mcp.NewClient(&mcp.Implementation{Name: "mcplc-check", Version: version.String()},
		&mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	session, err := client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: protocol})
	if err != nil {
		return nil, failed("handshake", err)
	}
	defer c.measure(transport.Server, report)
	watch := catalogue.NewWatch(transport.Server, catalogue.Activity{})
	var tools []*mcp.Tool
	greeting := session.InitializeResult()
	report.Protocol = greeting.ProtocolVersion
	if greeting.Capabilities != nil && greeting.Capabilities.Tools != nil {
		c.Progress(report.Name + ": listing tools")
		for tool, err := range session.Tools(ctx, nil) {
			if err != nil {
				return session, failed("listing tools", err)
			}
			tools, report.Tools = append(tools, tool), append(report.Tools, tool.Name)
		}
	}
	deadline, _ := ctx.Deadline()
	left := time.Until(deadline)
	report.Lazy = c.judgeLazy(outer, spec, transport.Server, session, tools, watch)
	ctx, cancel = context.WithTimeout(outer, left) // the watch is not the server's time
	defer cancel()
	for _, call := range c.Calls {
		c.Progress(report.Name + ": calling " + call.Tool)
		if err := call.make(ctx, session); err != nil {
			return session, failed("tool "+call.Tool, err)
		}
	}
	return session, nil
}

// measure leaves the figures at zero if the server is gone or cannot be seen.
func (c *Checker) measure(server *engine.Server, report *Report) {
	status, _ := engine.Inspect(context.Background(), c.Dir)
	for _, instance := range status.Active {
		if instance.ID == server.ID() {
			report.Processes, report.Memory = instance.Count, instance.Memory
		}
	}
}
