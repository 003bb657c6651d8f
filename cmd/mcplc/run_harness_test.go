package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

// runSite is a state directory and the servers that wrappers start from it.
type runSite struct {
	t    *testing.T
	dir  string
	tree *fixture.Tree
}

func newRunSite(t *testing.T) *runSite {
	s := &runSite{t: t, dir: filepath.Join(t.TempDir(), "state"), tree: fixture.NewTree(t)}
	t.Cleanup(func() {
		if _, err := os.Stat(s.dir); err == nil {
			logtest.Verify(t, s.dir)
		}
	})
	return s
}

// words are the arguments of mcplc that run a fixture, with a short grace unless the flags give another.
func (s *runSite) words(flags []string, shape fixture.Shape, opts ...fixture.Option) []string {
	command, args := s.tree.Command(shape, opts...)
	words := append([]string{"run", "--name=fixture", "--grace=200ms"}, flags...)
	return append(append(words, "--", command), args...)
}

// patiently is for servers that must get to exit by themselves, however busy the machine.
func patiently(flags ...string) []string { return append(flags, "--grace=1m") }

func (s *runSite) command(program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*fixture.Patience)
	s.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), "MCPLC_DIR="+s.dir, "GORACE=atexit_sleep_ms=0")
	return cmd
}

func (s *runSite) run(flags []string, shape fixture.Shape, opts ...fixture.Option) *runWrapper {
	return s.start(s.command("mcplc", s.words(flags, shape, opts...)...))
}

// start gives a command pipes for the streams that it lacks.
func (s *runSite) start(cmd *exec.Cmd) *runWrapper {
	w := &runWrapper{t: s.t, cmd: cmd}
	pipe := func() (r, w *os.File) {
		r, w, err := os.Pipe()
		require.NoError(s.t, err)
		s.t.Cleanup(func() { _, _ = r.Close(), w.Close() })
		return r, w
	}
	var theirs *os.File
	if cmd.Stdin == nil {
		theirs, w.stdin = pipe()
		cmd.Stdin = theirs
		defer theirs.Close()
	}
	if cmd.Stdout == nil {
		w.stdout, theirs = pipe()
		cmd.Stdout = theirs
		defer theirs.Close()
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &w.stderr
	}
	require.NoError(s.t, cmd.Start())
	w.Client = fixture.NewClient(w.stdin, w.stdout)
	return w
}

// events returns the log's events of one kind.
func (s *runSite) events(kind events.Kind) []events.Event {
	return slices.DeleteFunc(logtest.Events(s.t, s.dir), func(e events.Event) bool { return e.Kind != kind })
}

func (s *runSite) await(n int, kind events.Kind) {
	s.t.Helper()
	require.True(s.t, fixture.Eventually(func() bool {
		_, err := os.Stat(filepath.Join(s.dir, "events.db"))
		return err == nil && len(s.events(kind)) >= n
	}), "waiting for %d of %s", n, kind)
}

// runWrapper is a started mcplc run, seen from its client.
type runWrapper struct {
	*fixture.Client
	t             *testing.T
	cmd           *exec.Cmd
	stdin, stdout *os.File
	stderr        runOutput
}

func (w *runWrapper) greeted() *runWrapper {
	w.t.Helper()
	require.NoError(w.t, w.Initialize(), &w.stderr)
	return w
}

func (w *runWrapper) echo(text string) string {
	w.t.Helper()
	result, err := w.Call("echo", text)
	require.NoError(w.t, err, &w.stderr)
	return result
}

func (w *runWrapper) send(text string) {
	_, err := io.WriteString(w.stdin, text)
	require.NoError(w.t, err)
}

func (w *runWrapper) hangUp() *runWrapper {
	require.NoError(w.t, w.stdin.Close())
	return w
}

func (w *runWrapper) exits(status int) {
	w.t.Helper()
	_ = w.cmd.Wait()
	require.Equal(w.t, status, w.cmd.ProcessState.ExitCode(), &w.stderr)
}

// runOutput can be read while a process still writes to it.
type runOutput struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *runOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *runOutput) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
