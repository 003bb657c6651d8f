package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/mcplc/mcplc/cmd/mcplc/internal/relay"
	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/frames"
)

// bare is a server without the engine, for a restart that cannot be recorded.
// By then the connection is the relay's, and can no longer be handed over whole.
// Like a client, it ends only its own child.
type bare struct {
	*frames.Tracker
	cmd           *exec.Cmd
	grace         time.Duration
	stdin, stdout *os.File
	stopping      chan struct{}
	exited        chan struct{}
	stop          sync.Once

	mu   sync.Mutex
	exit relay.Exit
}

func startBare(spec engine.Spec) (relay.Server, error) {
	b := &bare{
		Tracker: frames.NewTracker(), cmd: exec.Command(spec.Command, spec.Args...), grace: spec.Grace,
		stopping: make(chan struct{}), exited: make(chan struct{}),
	}
	theirIn, stdin, inErr := os.Pipe()
	stdout, theirOut, outErr := os.Pipe()
	defer theirIn.Close()
	defer theirOut.Close()
	b.stdin, b.stdout = stdin, stdout
	b.cmd.Stdin, b.cmd.Stdout, b.cmd.Stderr = theirIn, theirOut, os.Stderr
	err := errors.Join(inErr, outErr)
	if err == nil {
		err = b.cmd.Start()
	}
	if err != nil {
		_, _ = stdin.Close(), stdout.Close()
		return nil, cannotStart(err)
	}
	go b.wait()
	return b, nil
}

func cannotStart(err error) error { return fmt.Errorf("%w: %w", engine.ErrStart, err) }

func (b *bare) wait() {
	_ = b.cmd.Wait() // the status tells all
	b.stop.Do(func() { close(b.stopping) })
	b.mu.Lock()
	b.exit.Status = shellStatus(b.cmd.ProcessState.Sys().(syscall.WaitStatus))
	b.exit.Account = fmt.Sprint("exited with status ", b.exit.Status)
	b.mu.Unlock()
	_ = b.stdin.Close()
	_ = b.stdout.SetReadDeadline(time.Now().Add(b.grace)) // a descendant may hold it open
	close(b.exited)
}

func shellStatus(ws syscall.WaitStatus) int {
	if ws.Signaled() {
		return 128 + int(ws.Signal())
	}
	return ws.ExitStatus()
}

func (b *bare) Stdin() io.WriteCloser     { return bareStdin{b} }
func (b *bare) Stdout() io.ReadCloser     { return bareStdout{b} }
func (b *bare) Stopping() <-chan struct{} { return b.stopping }

func (b *bare) End(cause events.Cause, signal events.Signal, _ string) error {
	b.stop.Do(func() {
		b.mu.Lock()
		b.exit.Cause = cause
		b.mu.Unlock()
		close(b.stopping)
		_ = b.stdin.Close()
		go b.escalate()
	})
	if signal != "" {
		b.signal(syscall.Signal(signalNumber(signal)))
	}
	<-b.exited
	return nil
}

func (b *bare) escalate() {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		select {
		case <-b.exited:
			return
		case <-time.After(b.grace):
			b.signal(signal)
		}
	}
}

func (b *bare) signal(signal syscall.Signal) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.cmd.Process.Signal(signal) == nil {
		b.exit.Signalled = true
	}
}

func (b *bare) Exit(context.Context) (relay.Exit, error) {
	<-b.exited
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.exit, nil
}

type bareStdin struct{ *bare }

func (b bareStdin) Close() error { return b.stdin.Close() }

func (b bareStdin) Write(p []byte) (int, error) {
	b.Sent(p)
	return b.stdin.Write(p)
}

type bareStdout struct{ *bare }

func (b bareStdout) Close() error { return b.stdout.Close() }

func (b bareStdout) Read(p []byte) (int, error) {
	n, err := b.stdout.Read(p)
	b.Received(p[:n])
	return n, err
}
