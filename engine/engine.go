// Package engine starts stdio MCP servers and makes sure that they end.
//
// Every spawn, exit, orphan, cooldown and kill goes into a log that any number of
// processes share. [Open] replays it and reaps what crashed runs left behind.
//
// # For a gateway
//
// Open one [Engine], describe each server with a [Spec], and call [Engine.Close] at the end.
// There are three ways to reach a server:
//
//   - [github.com/mcplc/mcplc/engine/gosdk.Pool] hands out sessions of the official Go SDK.
//   - [github.com/mcplc/mcplc/engine/conn.Dial] gives any other client a byte stream that outlives
//     its servers, with lazy start, idle stop and restart.
//   - [Engine.Spawn] starts one process, a [Server], and nothing after it.
//
// [Engine.ShutdownScope] ends one tenant's servers. [Engine.Servers] and [Engine.Subscribe] show
// what runs and what happens. [Engine.Adopt] and [Engine.Track] take over children that another
// library has started.
//
// # For wrappers and tools
//
// A gateway needs none of the rest. [Engine.Supervise], [Policy] and [Standby.Next] are the loop
// that decides what follows a process, for a holder of your own. [Host] runs a whole gateway or
// client, as mcplc guard does. [Inspect], [Engine.Ledgers], [Engine.StopInstances],
// [Engine.RestartInstances], [Engine.Reap] and [Engine.ClearCooldowns] see and act on the servers
// of every process that shares the state directory.
//
// # In your process
//
// The engine is a good guest: it installs no signal handler, waits for no child but
// its own, prints nothing, and never exits. On Unix it starts the host's executable
// again as each server's keeper, which takes over in an init function and never
// reaches main. All methods are safe for concurrent use.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/internal/redact"
	"github.com/mcplc/mcplc/internal/statedir"
	"github.com/mcplc/mcplc/internal/text"
	"github.com/mcplc/mcplc/internal/version"
	"github.com/mcplc/mcplc/internal/wait"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// Engine is one run: it owns the servers that it starts until Close.
type Engine struct {
	opts Options
	// dirChosen is set unless the state directory is the default one.
	dirChosen bool
	sys       system
	log       journal
	// ledgers is read only inside the log's callbacks.
	ledgers  *projector.Ledgers
	started  events.Event
	redactor *redact.Redactor
	notices  *notices
	pending  pendingCooldowns
	// unlockRun releases the lock by which others know that the run lives. LockFailed is set
	// while that could not be taken.
	unlockRun  atomic.Pointer[func(remove bool)]
	lockFailed atomic.Bool
	// recorded is set once the run's start has been offered to the log.
	recorded  atomic.Bool
	lastCheck atomic.Int64
	// failuresPruned is in whole hours since the run began.
	failuresPruned atomic.Int64
	// startSlots bounds the keepers that are starting at once, so that each of a
	// thousand still says hello in time.
	startSlots chan struct{}
	key        atomic.Pointer[[]byte]
	keyFetch   singleflight.Group
	line       line
	tallies    tallies

	// life ends when Close begins.
	life context.Context
	end  context.CancelFunc
	// graceCtx ends when Close is running out of time.
	graceCtx      context.Context
	killNow       context.CancelFunc
	stopListening func()
	calls         sync.WaitGroup
	close         func() error

	mu       sync.Mutex
	closed   bool
	servers  map[events.InstanceID]*Server
	awaited  []events.InstanceID // the ending copies that the next spawn waits for
	standbys []*Standby
	stuck    []*Server
	draining map[string]int // how many shutdowns with a drain each scope is in
	// unserved is nil once the run is over.
	unserved map[subject]*unserved
	// closingCalls counts the files of unserved calls that are being closed.
	closingCalls sync.WaitGroup
	scopes       map[string]bool
	scopesKept   int // by the last pruning
	tracking     map[*tracking]bool
	tasks        map[*task]bool
	subs         map[*Subscription]bool
	waiters      map[*waiter]bool
}

// Open starts a run. It replays the log and, by default, reaps what dead runs left.
// What cannot be reaped stays in the orphans ledger, and is no error here.
func Open(ctx context.Context, opts Options) (*Engine, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	if opts.NoLog {
		sys, err := newLocal(os.DevNull)
		if err != nil {
			return nil, err
		}
		opts.Dir, opts.Recovery = "", RecoverOnRequest
		return open(ctx, opts, noDir{sys}, func(l *projector.Ledgers, o store.Options) (journal, error) {
			return &noLog{ledgers: l, committed: o.Committed}, nil
		})
	}
	dirChosen := cmp.Or(opts.Dir, os.Getenv("MCPLC_DIR")) != ""
	opts.Dir, err = statedir.Resolve(opts.Dir)
	if err != nil {
		return nil, logError(err)
	}
	limit := max(opts.LockTimeout, minDiskLimit)
	err = withTimeout(limit, func() error { return statedir.Create(opts.Dir, opts.TrustGroup) })
	if opts.ServeUnrecorded && outOfSpace(err) { // a directory that appeared later could be anybody's
		opts.NoLog = true
		e, openErr := Open(ctx, opts)
		if openErr == nil {
			e.warnOfNoLog(err)
		}
		return e, openErr
	} else if err != nil {
		return nil, logError(err)
	}
	sys, err := localAt(opts.Dir, opts.OwnDir)
	if err != nil {
		return nil, err
	}
	sys.limit = limit
	opts.History, err = sys.history(opts.History)
	if err != nil {
		return nil, err
	}
	e, err := open(ctx, opts, sys, func(l *projector.Ledgers, o store.Options) (journal, error) {
		return store.Open(opts.Dir, l, o)
	})
	if err != nil {
		return nil, err
	}
	e.dirChosen = dirChosen
	return e, nil
}

func open(ctx context.Context, opts Options, sys system, openLog func(*projector.Ledgers, store.Options) (journal, error)) (*Engine, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	e := &Engine{
		opts: opts, sys: sys, ledgers: &projector.Ledgers{}, redactor: redact.New(os.Environ(), os.Args),
		unserved:   map[subject]*unserved{},
		startSlots: make(chan struct{}, 32), line: line{changed: make(chan struct{}, 1)},
		tallies: tallies{open: map[tallyKey]*tally{}}, draining: map[string]int{},
		servers: map[events.InstanceID]*Server{}, scopes: map[string]bool{}, tracking: map[*tracking]bool{},
		tasks: map[*task]bool{}, subs: map[*Subscription]bool{}, waiters: map[*waiter]bool{},
	}
	// The log may call back before openLog has returned, as when it repairs damage.
	e.started, e.notices = e.describeRun(), newNotices(opts.Logger)
	log, err := openLog(e.ledgers, store.Options{
		LockTimeout: opts.LockTimeout, History: opts.History, Committed: e.publish, Restate: e.restate,
	})
	if err != nil {
		e.notices.close()
		return nil, logError(err)
	}
	e.log, e.close = newGate(log, e.ledgers, e.redactor), sync.OnceValue(e.finish)
	e.life, e.end = context.WithCancel(context.Background())

	e.graceCtx, e.killNow = context.WithCancel(context.Background())

	if err := e.begin(ctx); errors.Is(err, os.ErrDeadlineExceeded) {
		go e.Close() // it would wait for the same disk
		return nil, err
	} else if err != nil {
		_ = e.Close() // it would repeat err
		return nil, err
	}
	return e, nil
}

func (e *Engine) describeRun() events.Event {
	lineage := e.sys.table().Lineage()
	dir, _ := os.Getwd() // it may have been deleted
	now := time.Now()
	started := events.Event{
		Kind: events.RunStarted, Time: now, Run: events.RunID(e.sys.newID()), PID: lineage[0].PID,
		Place: ptr.To(e.sys.place()), Owner: ptr.To(lineage[0].Process()),
		Command: abridge(e.redactor.Args(os.Args)), Dir: dir,
		Zone: now.Format("MST -07:00"), Version: version.String(), Module: version.Host(),
		Client: e.opts.Client, ClientPID: e.opts.ClientPID,
	}
	for _, ancestor := range lineage[1:] {
		started.Ancestors = append(started.Ancestors, ancestor.Identity)
	}
	return started
}

// begin records the run, and recovers as the options say. No clean-up waits longer than
// a moment for that record, or depends on it.
func (e *Engine) begin(ctx context.Context) error {
	var lockErr error
	locked := make(chan struct{})
	e.stopListening = func() {}
	// The lock and the bell come first, so that no reader finds the run without them.
	e.calls.Go(func() {
		defer close(locked)
		lockErr = e.lockRun(ctx)
		stop, err := e.sys.listen(e.Run(), e.catchUp)
		if err == nil {
			e.stopListening = stop
		} else if lockErr == nil { // that one fails the start. Without a bell, others end our running servers themselves
			e.notices.say(slog.LevelWarn, "other processes cannot restart this one's servers, or stop a dormant one: "+err.Error())
		}
	})
	wait.Within(diskWait, locked)
	if e.opts.Recovery == RecoverOnRequest {
		// A stop is to share this transaction. On a slow disk it then holds the log's
		// lock before it kills, so the owner reads the request before it judges the exit.
		e.calls.Go(func() {
			wait.Within(diskWait, e.life.Done())
			e.log.Post(e.recordRun)
		})
		return ctx.Err()
	}
	posted := e.log.Post(e.recordRun)
	if e.opts.Recovery == RecoverAtOpen && ctx.Err() == nil {
		e.recoverAll(ctx, context.Background())
	}
	<-locked
	if lockErr != nil && ctx.Err() == nil {
		lockErr = fmt.Errorf("%w; make the state directory writable, or name another with --dir or MCPLC_DIR", lockErr)
		if err := e.unlessUnrecorded(lockErr); err != nil {
			return err
		}
	}
	if e.opts.Recovery == RecoverInBackground {
		e.calls.Go(func() { e.recoverAll(e.graceCtx, e.life) })
		return ctx.Err() // the first intent is queued behind the record, and meets the same faults
	}
	select {
	case err := <-posted:
		if err := e.unlessUnrecorded(err); err != nil {
			return err
		}
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (e *Engine) lockRun(ctx context.Context) error {
	unlock, err := e.sys.lock(ctx, runLock(e.Run()))
	if err == nil {
		e.unlockRun.Store(&unlock)
	}
	e.lockFailed.Store(err != nil)
	return err
}

// recordRun comes before all else that the run records.
func (e *Engine) recordRun(emit store.Emit) {
	e.recorded.Store(true)
	if e.opts.ServeUnrecorded && e.lockFailed.Load() {
		_ = e.lockRun(e.graceCtx) // without it, others go by the owner's pid
	}
	if _, ok := e.ledgers.Run(e.Run()); !ok {
		emit(e.started)
	}
}

// Run returns the id of this engine's run.
func (e *Engine) Run() events.RunID { return e.started.Run }

// enter admits a call that Close must wait for. The caller defers e.calls.Done.
func (e *Engine) enter() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return ErrClosed
	}
	e.calls.Add(1)
	return nil
}

// Ledgers returns the ledgers as the log has them now, other processes' entries
// included. [Inspect] adds what only the process table knows.
func (e *Engine) Ledgers(ctx context.Context) (projector.View, error) {
	if err := e.enter(); err != nil {
		return projector.View{}, err
	}
	defer e.calls.Done()
	if !e.recorded.Load() && e.opts.Recovery == RecoverOnRequest {
		_ = e.waitDurable(e.log.Post(e.recordRun)) // a log that cannot be written can still be read
	}
	var view projector.View
	if err := e.log.View(ctx, func() { view = e.ledgers.View() }); err != nil {
		return projector.View{}, logError(err)
	}
	return view, nil
}

// serversWhere needs e.mu held.
func (e *Engine) serversWhere(matches func(*Server) bool) (found []*Server) {
	for _, s := range e.servers {
		if matches(s) {
			found = append(found, s)
		}
	}
	return found
}

func (e *Engine) find(matches func(*Server) bool) []*Server {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.serversWhere(matches)
}

// server returns nil for an instance that is over, or not this engine's.
func (e *Engine) server(id events.InstanceID) *Server {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.servers[id]
}

// stuckServers returns those that are over with survivors.
func (e *Engine) stuckServers() []*Server {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.stuck)
}

func everyServer(*Server) bool { return true }

// runs reports whether the server has had a leader.
func (s *Server) runs() bool { return wait.Closed(s.started) && s.leader != nil }

// Servers returns this engine's servers that have started and are not yet gone, by scope,
// name and age. It reads neither the log nor the process table.
func (e *Engine) Servers() []*Server {
	servers := e.find((*Server).runs)
	slices.SortFunc(servers, func(a, b *Server) int {
		return cmp.Or(cmp.Compare(a.scope, b.scope), cmp.Compare(a.name, b.name), a.born.Compare(b.born))
	})
	return servers
}

type task struct {
	name string
	done chan struct{}
}

// Go runs a task that the engine owns, such as a server's reconnect loop. Its context
// ends when Close begins, and the log stays open until it returns or 3 s have passed.
// Its error or panic goes to the log and the logger, and harms nothing else.
func (e *Engine) Go(name string, run func(context.Context) error) error {
	if name == "" || run == nil {
		return fmt.Errorf("%w: a task needs a name and a function", ErrInvalid)
	}
	t := &task{name, make(chan struct{})}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return ErrClosed
	}
	e.tasks[t] = true
	go func() {
		defer func() {
			if p := recover(); p != nil {
				e.taskFailed(name, fmt.Sprint("panicked: ", p), slog.String("stack", string(debug.Stack())))
			}
			e.mu.Lock()
			defer e.mu.Unlock()
			delete(e.tasks, t)
			close(t.done)
		}()
		if err := run(e.life); err != nil && (e.life.Err() == nil || !errors.Is(err, context.Canceled) && !errors.Is(err, ErrClosed)) {
			e.taskFailed(name, "failed: "+err.Error())
		}
	}()
	return nil
}

func (e *Engine) taskFailed(name, what string, attrs ...slog.Attr) {
	what = text.Clip(e.redactor.Text(what), 1024)
	e.notices.say(slog.LevelError, fmt.Sprintf("task %q %s", name, what), attrs...)
	failed := events.Event{Kind: events.TaskFailed, Time: time.Now(), Run: e.Run(), Task: name, Reason: what}
	e.log.Post(func(emit store.Emit) { emit(failed) })
}
