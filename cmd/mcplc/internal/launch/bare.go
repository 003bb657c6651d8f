package launch

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/relay"
	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
	"github.com/mcplc/mcplc/platform"
)

// bare is a server without the engine, for when its start cannot be recorded and
// this process cannot become it: on Windows, or once the connection is the relay's.
// It has no keeper, and nobody else can find it.
type bare struct {
	*frames.Tracker
	leader *platform.Leader
	grace  time.Duration

	stopping, exited, done chan struct{}
	hurried                context.Context
	hurry                  context.CancelFunc
	stop                   sync.Once
	cause                  events.Cause // set before stopping is closed
	exit                   relay.Exit   // set before exited is closed
}

func startBare(ctx context.Context, spec engine.Spec) (relay.Server, error) {
	dir, _ := os.Getwd() // only a relative command needs it
	path, err := platform.Resolve(spec.Command, dir)
	if err != nil {
		return nil, cannotStart(err)
	}
	claim := platform.Claim{
		Instance: events.InstanceID(uuid.NewString()),
		Cleanup:  events.Cleanup{Grace: spec.Grace, Spare: spec.Spare, NoDefaultSpare: spec.NoDefaultSpare},
	}
	child, err := platform.Prepare(platform.Plan{Instance: claim.Instance, NoKeeper: true, NoCgroup: true})
	if err != nil {
		return nil, cannotStart(err)
	}
	_, claim.Cleanup.Box = child.Holders()
	command := platform.Command{Path: path, Args: append([]string{spec.Command}, spec.Args...), Env: os.Environ()}
	leader, err := child.Start(ctx, platform.Order{Command: command, Claim: claim})
	if err != nil {
		child.Release()
		return nil, cannotStart(err)
	}
	claim.Leader = leader.Process()
	b := &bare{
		Tracker: frames.NewTracker(), leader: leader, grace: spec.Grace,
		stopping: make(chan struct{}), exited: make(chan struct{}), done: make(chan struct{}),
	}
	b.hurried, b.hurry = context.WithCancel(context.Background())
	go b.supervise(child, platform.NewTree(platform.Local(), claim, nil))
	return b, nil
}

func cannotStart(err error) error { return fmt.Errorf("%w: %w", engine.ErrStart, err) }

func (b *bare) supervise(child platform.Child, tree *platform.Tree) {
	defer close(b.done)
	defer child.Release()
	said := make(chan struct{})
	go func() {
		defer close(said)
		_, _ = io.Copy(os.Stderr, b.leader.Stderr)
	}()
	go func() {
		status := <-b.leader.Exited
		b.begin("")
		b.exit = exitOf(status.Code, status.Signal, b.cause)
		b.exit.Signalled = b.hurried.Err() != nil
		close(b.exited)
	}()

	<-b.stopping
	_ = b.leader.Stdin.Close()
	select {
	case <-b.exited:
	case <-b.hurried.Done():
	case <-time.After(b.grace):
	}
	b.hurry()
	tree.End(context.Background(), false, func(events.Event) {})
	b.leader.Stdout.Finish()
	b.leader.Stderr.Finish()
	select {
	case <-said:
	case <-time.After(time.Second): // nobody reads stderr
	}
}

func (b *bare) begin(cause events.Cause) {
	b.stop.Do(func() {
		b.cause = cause
		close(b.stopping)
	})
}

// End takes any signal for SIGTERM.
func (b *bare) End(cause events.Cause, signal events.Signal, _ string) error {
	b.begin(cause)
	if signal != "" && platform.HasSignals {
		b.hurry()
	}
	<-b.done
	return nil
}

func (b *bare) Exit(context.Context) (relay.Exit, error) {
	select {
	case <-b.exited:
		return b.exit, nil
	case <-b.done:
	}
	select {
	case <-b.exited:
		return b.exit, nil
	case <-time.After(platform.KillLimit):
		return relay.Exit{Account: "could not be ended"}, fmt.Errorf("the server is %w", engine.ErrSurvivors)
	}
}

func (b *bare) Stdin() io.WriteCloser     { return bareStdin{b} }
func (b *bare) Stdout() io.ReadCloser     { return bareStdout{b} }
func (b *bare) Stopping() <-chan struct{} { return b.stopping }

type bareStdin struct{ *bare }

func (b bareStdin) Close() error { return b.leader.Stdin.Close() }

func (b bareStdin) Write(p []byte) (int, error) {
	b.Sent(p)
	return b.leader.Stdin.Write(p)
}

type bareStdout struct{ *bare }

func (b bareStdout) Close() error { return b.leader.Stdout.Close() }

func (b bareStdout) Read(p []byte) (int, error) {
	n, err := b.leader.Stdout.Read(p)
	b.Received(p[:n])
	return n, err
}
