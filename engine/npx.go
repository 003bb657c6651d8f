package engine

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/mcplc/mcplc/engine/internal/private"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/npx"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/usage"
	"github.com/mcplc/mcplc/internal/wait"
)

// A helper that asks npx comes here. Like a keeper, it runs the host's executable and must never reach main.
func init() {
	npx.Serve(func(helper npx.Helper, job npx.Job) error {
		e := &helperEngine{helper: helper, job: job}
		defer e.close()
		return job.Do(context.Background(), e)
	})
	private.SkipNpx = func(b private.Standby) *npx.Starter { return b.(*Standby).skipNpx() }
}

// skipNpx has the standby start the program that npx would, if its command is npx.
func (b *Standby) skipNpx() *npx.Starter {
	opts := b.eng.opts
	helper := npx.Helper{
		Executable: opts.KeeperPath, Detach: b.eng.wraps(),
		NoKeeper: opts.NoKeeper, NoCgroup: opts.NoCgroup, NoStderrLog: b.spec.NoStderrLog, History: opts.History,
	}
	starter := &npx.Starter{StateDir: opts.Dir, Do: helper.Do}
	if !opts.NoLog {
		b.npx = starter
	}
	return starter
}

func (s Spec) forNpx() npx.Server {
	return npx.Server{Name: s.Name, Scope: s.Scope, Command: s.Command, Args: s.Args, Dir: s.Dir, Env: s.environ("")}
}

// prepareNpx finds what the next start is to run in place of npx. Whatever stands in the way of
// that leaves the command as it is, so it fails only if no process is to start any more.
func (b *Standby) prepareNpx(ctx context.Context, spec Spec) error {
	b.direct = nil
	if b.npx == nil || spec.forNpx().Check() != nil {
		return nil
	}
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		select {
		case <-b.stopped:
		case <-b.eng.life.Done():
		case <-waiting.Done():
		}
	}()
	_, err := b.eng.fingerprintKey(waiting) // which the notes need too
	if err == nil {
		b.direct, err = b.npx.Prepare(waiting, spec.forNpx())
	}
	interruption := b.interrupted(ctx)
	if err != nil && interruption == nil {
		message := "runs through npx: " + err.Error()
		if b.policy.Warn != nil {
			b.warn("the server " + message)
		} else {
			private.Of(b.eng).Warn(spec.Scope, spec.Name, message)
		}
	}
	return interruption
}

// leaveOutNpx replaces the command. The log and the cooldown go on knowing it as it was given.
func (l *launch) leaveOutNpx() {
	spec := Spec{Env: slices.Concat(l.command.Env, l.direct.Env), Dir: l.spec.Dir}
	l.command.Args, l.command.Env = l.direct.Command, spec.environ(l.id)
}

// packageStarted returns what runs in place of npx, or nil.
func (s *Server) packageStarted() *events.Package {
	if s.direct == nil || s.direct.Failed {
		return nil
	}
	return ptr.To(s.direct.Package)
}

// settleNpx tells, once, how a start without npx has gone.
func (s *Server) settleNpx() {
	if s.direct != nil {
		s.settled.Do(func() { s.direct.Settled(wait.Closed(s.frames.Ready())) })
	}
}

// maxAnswer bounds what is kept of npx's stdout.
const maxAnswer = 8 << 20

const outOfTime = "npx has had its ten minutes"

// helperEngine is a helper's [npx.Engine]. It opens the log only if its job has something to run.
type helperEngine struct {
	helper npx.Helper
	job    npx.Job
	eng    *Engine
}

func (h *helperEngine) open(ctx context.Context) (err error) {
	if h.eng == nil {
		h.eng, err = Open(ctx, Options{
			Dir: h.job.StateDir, KeeperPath: h.helper.Executable, NoKeeper: h.helper.NoKeeper, NoCgroup: h.helper.NoCgroup,
			History: h.helper.History, Recovery: RecoverOnRequest, Cooldown: CooldownPolicy{Disabled: true},
		})
	}
	return err
}

func (h *helperEngine) close() {
	if h.eng != nil {
		_ = h.eng.Close() // survivors stay in the ledgers
	}
}

func (h *helperEngine) Run(ctx context.Context, command []string, why string, mayFail bool) (string, error) {
	if err := h.open(ctx); err != nil {
		return "", err
	}
	// An exit with 0 is no crash once stdin has closed, so the shell waits for that.
	script := `read _; exec "$@"`
	if mayFail {
		script = `read _; "$@" || true`
	}
	entry := h.job.Server
	server, err := h.eng.spawn(ctx, Spec{
		Name: entry.Name + usage.NpxSuffix, Scope: entry.Scope, Env: entry.Env, Dir: entry.Dir, NoStderrLog: h.helper.NoStderrLog, NoCallLog: true,
		Command: "/bin/sh", Args: append([]string{"-c", script, "sh"}, command...),
	}, nil, why, always)
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, func() {
		_ = server.StopWith(context.Background(), StopRequest{Cause: events.CauseLifetime, Signal: events.SIGTERM, Reason: outOfTime})
	})()
	_ = server.Stdin().Close()
	var output strings.Builder
	_, _ = io.Copy(&output, io.LimitReader(server.Stdout(), maxAnswer)) // what is cut short is no answer
	_ = server.Stdout().Close()
	exit, err := server.Wait(context.Background())
	<-server.Done()
	if err == nil && (exit.Code == nil || *exit.Code != 0) {
		err = npxFailure(exit)
	}
	return output.String(), err
}

func npxFailure(exit Exit) error {
	if exit.Cause == events.CauseLifetime {
		return errors.New(outOfTime)
	}
	message := "npx " + exit.describe()
	if said := text.LastLines(exit.Stderr); said != "" {
		message += ": " + said
	}
	if exit.Code == nil {
		return errors.New(message)
	}
	return &npx.Failure{Message: message, Stderr: exit.Stderr, Status: *exit.Code}
}

func (h *helperEngine) Running(ctx context.Context) (running bool) {
	err := h.open(ctx)
	if err == nil {
		err = h.eng.log.View(ctx, func() {
			running = len(slices.Collect(h.eng.ledgers.Copies(h.job.Server.Scope, h.job.Server.Name))) > 0
		})
	}
	return running || err != nil
}
