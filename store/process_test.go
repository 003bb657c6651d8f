package store_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

const childFlag = "-store-child"

// roles are what the test binary can do to a log as a process of its own.
var roles = map[string]func(l *store.Log, ledgers *projector.Ledgers, count int) error{
	// compete tries for one of three places, and then writes count numbered events.
	"compete": func(l *store.Log, ledgers *projector.Ledgers, count int) error {
		err := l.Update(context.Background(), func(emit store.Emit) error {
			if len(ledgers.View().Active) < 3 {
				emit(spawn(events.InstanceID(strconv.Itoa(os.Getpid()))))
			}
			return nil
		})
		for i := 0; i < count && err == nil; i++ {
			e := note(strings.Repeat("x", 700))
			e.PID, e.Failures = os.Getpid(), i
			err = l.Update(context.Background(), updating(e))
		}
		return err
	},
	// fill writes count batches and prints the last event of each once it is durable.
	"fill": func(l *store.Log, ledgers *projector.Ledgers, count int) error {
		for range count {
			if err := l.Update(context.Background(), updating(filler()...)); err != nil {
				return err
			}
			l.Peek(func() { fmt.Println(ledgers.View().Seq) })
		}
		return nil
	},
	// post writes count numbered events and prints the errors of first attempts.
	"post": func(l *store.Log, _ *projector.Ledgers, count int) error {
		for i := range count {
			if err := <-l.Post(emitting(note(strconv.Itoa(i)))); err != nil {
				fmt.Println(err)
			}
		}
		for range 10 { // an update comes after every post
			if l.Update(context.Background(), updating()) == nil {
				break
			}
		}
		return nil
	},
	// hold keeps the lock until its stdin ends.
	"hold": func(l *store.Log, _ *projector.Ledgers, _ int) error {
		return l.Update(context.Background(), func(emit store.Emit) error {
			emit(note("held"))
			fmt.Println("holding")
			_, err := io.Copy(io.Discard, os.Stdin)
			return err
		})
	},
}

func TestMain(m *testing.M) {
	if len(os.Args) == 5 && os.Args[1] == childFlag {
		if err := play(os.Args[2], os.Args[3], os.Args[4]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	// The fuzzing engine keeps its signal handler.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"))
}

func play(role, dir, count string) error {
	n, err := strconv.Atoi(count)
	if err != nil {
		return err
	}
	var ledgers pinning
	l, err := store.Open(dir, &ledgers, store.Options{History: smallHistory, LockTimeout: patience})
	if err != nil {
		return err
	}
	// strace counts calls by thread, so the Log's goroutine must keep to one.
	if err := <-l.Post(func(store.Emit) { runtime.LockOSThread() }); err != nil {
		return err
	}
	if err := roles[role](l, &ledgers.Ledgers, n); err != nil {
		return err
	}
	return l.Close()
}

// pinning keeps the Log's goroutine to its thread also in a repair, which comes before
// any decision and begins with a snapshot.
type pinning struct{ projector.Ledgers }

func (p *pinning) Snapshot() ([]byte, error) {
	runtime.LockOSThread()
	return p.Ledgers.Snapshot()
}

// child returns the command for a role, behind any words that wrap it.
func child(t *testing.T, role, dir string, count int, wrapper ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	words := slices.Concat(wrapper, []string{self, childFlag, role, dir, strconv.Itoa(count)})
	cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "GORACE=atexit_sleep_ms=0"), os.Stderr
	return cmd
}

func TestManyProcessesAndAReaderShareOneLog(t *testing.T) {
	t.Parallel()
	processes := 20
	if testing.Short() {
		processes = 5
	}
	writes := 100 / processes
	dir := stateDir(t)
	ended := make(chan error, processes)
	for range processes {
		cmd := child(t, "compete", dir, writes)
		go func() { ended <- cmd.Run() }()
	}
	for range processes {
		logtest.Verify(t, dir)
		require.NoError(t, <-ended)
	}
	require.Len(t, load(t, dir, 0).Active, 3, "a cap holds across processes")
	require.NotEmpty(t, archives(t, dir))
	all, next := logtest.Events(t, dir), map[int]int{}
	require.Len(t, all, 3+processes*writes)
	for _, e := range all {
		if e.PID != 0 {
			require.Equal(t, next[e.PID], e.Failures)
			next[e.PID]++
		}
	}
}

func TestAStuckProcessIsNamedAndItsDeathFreesTheLog(t *testing.T) {
	t.Parallel()
	dir := stateDir(t)
	logtest.Write(t, dir, spawn("one"))
	holder := child(t, "hold", dir, 0)
	_, err := holder.StdinPipe()
	require.NoError(t, err)
	out, err := holder.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, holder.Start())
	require.True(t, bufio.NewScanner(out).Scan())

	l := open(t, dir, store.Options{LockTimeout: 1})
	err = <-l.Post(emitting(note("posted")))
	require.ErrorIs(t, err, store.ErrLocked)
	require.ErrorContains(t, err, fmt.Sprint("pid ", holder.Process.Pid))
	require.Len(t, l.view(t).Active, 1)
	require.Len(t, load(t, dir, 0).Active, 1)

	require.NoError(t, holder.Process.Kill())
	require.Error(t, holder.Wait())
	awaitReason(t, dir, "posted")
	require.Equal(t, []string{"", "posted"}, reasons(logtest.Events(t, dir)))
}
