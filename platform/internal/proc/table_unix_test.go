//go:build unix

package proc

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/ptr"
	"github.com/mcplc/mcplc/platform/internal/portable"
	"github.com/mcplc/mcplc/platform/internal/tree"
)

// doorbell is a Notifier that the test rings.
type doorbell chan chan<- struct{}

func (d doorbell) Notify(_ int, _ Note, c chan<- struct{}) (func(), error) {
	if d == nil {
		return nil, errors.ErrUnsupported
	}
	d <- c
	return func() {}, nil
}

func newSource() Source {
	return portable.Source{Start: func(pid int) (uint64, error) {
		p, err := tree.Lookup(Table, pid)
		return p.Start, err
	}}
}

// startShell starts a shell that exits with status 7 once its stdin is closed.
func startShell(t *testing.T) (p tree.Info, stdin *os.File) {
	theirs, stdin, err := os.Pipe()
	require.NoError(t, err)
	defer theirs.Close()
	ready, signal, err := os.Pipe()
	require.NoError(t, err)
	defer ready.Close()
	defer signal.Close()
	p, _, err = Start(Command{Path: "/bin/sh", Args: []string{"sh", "-c", script}, Env: []string{tree.MarkerVariable + "=ID"}}, []*os.File{theirs, signal}, "")
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = stdin.Close()
		assert.NoError(t, tree.Await(context.Background(), Table, p.Identity))
		Collect(p.Identity)
	})
	_, err = ready.Read(make([]byte, 1))
	require.NoError(t, err)
	return p, stdin
}

const script = "echo; read line; exit 7"

func eachTable(t *testing.T, test func(*testing.T, tree.Table)) {
	t.Run("native", func(t *testing.T) { test(t, Table) })
	if runtime.GOOS == "linux" {
		t.Run("portable", func(t *testing.T) { test(t, Bare(newSource(), doorbell(nil))) })
	}
}

func TestTableFollowsAProcessThroughItsLife(t *testing.T) {
	eachTable(t, func(t *testing.T, table tree.Table) {
		child, stdin := startShell(t)
		p, err := tree.Reread(table, child.Identity)
		require.NoError(t, err)
		assert.Equal(t, []int{os.Getpid(), p.PID, p.PID}, []int{p.PPID, p.PGID, p.SID})
		assert.False(t, p.Ended || p.Exiting)
		assert.NotEmpty(t, p.Name)
		assert.True(t, filepath.IsAbs(table.Program(p.PID).Path))
		assert.Equal(t, []string{"sh", "-c", script}, table.Program(p.PID).Args)
		if runtime.GOOS != "darwin" { // which hides its own programs' environment
			assert.EqualValues(t, "ID", table.Variable(p.PID, tree.MarkerVariable))
		}
		census, err := table.Scan()
		require.NoError(t, err)
		assert.True(t, slices.ContainsFunc(census.Children(os.Getpid()), func(c tree.Info) bool { return c.Same(p.Identity) }))
		_, err = tree.Reread(table, events.Identity{PID: p.PID, Start: p.Start + 1})
		require.ErrorIs(t, err, tree.ErrGone)
		over, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, tree.Await(over, table, p.Identity), context.Canceled)

		require.NoError(t, stdin.Close())
		require.NoError(t, tree.Await(t.Context(), table, p.Identity))
		p, err = tree.Reread(table, p.Identity)
		require.NoError(t, err)
		assert.True(t, p.Ended)
		assert.Equal(t, Status{Code: ptr.To(7)}, ChildStatus(p.Identity))
		Collect(p.Identity)
		_, err = tree.Reread(table, p.Identity)
		require.ErrorIs(t, err, tree.ErrGone)
	})
}

func TestTableSignalsAndKnowsItsCaller(t *testing.T) {
	eachTable(t, func(t *testing.T, table tree.Table) {
		child, _ := startShell(t)
		h, err := table.Pin(child.PID)
		require.NoError(t, err)
		defer h.Close()
		require.ErrorIs(t, h.Signal("SIGNOTHING"), errors.ErrUnsupported)
		require.NoError(t, h.Signal(events.SIGKILL))
		require.NoError(t, h.Await(t.Context()))
		assert.Equal(t, Status{Signal: events.SIGKILL}, ChildStatus(child.Identity))

		self := ancestry(table)[0]
		assert.Equal(t, os.Getpid(), self.PID)
		assert.Positive(t, self.Memory)
	})
}

type unreadable struct{ Source }

func (unreadable) Read(int) (tree.Info, error) { return tree.Info{}, tree.ErrGone }

func TestAnUnreadableProcessIsNotGone(t *testing.T) {
	_, err := Bare(unreadable{}, doorbell(nil)).Pin(os.Getpid())
	require.ErrorContains(t, err, "exists, but cannot be read")
	require.NotErrorIs(t, err, tree.ErrGone)
}

type native struct{ Source }

func (native) Read(pid int) (tree.Info, error) { return tree.Lookup(Table, pid) }

func TestAnAnnouncementAloneEndsNoWait(t *testing.T) {
	child, _ := startShell(t)
	bell := make(doorbell)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- tree.Await(ctx, Bare(native{}, bell), child.Identity) }()
	c := <-bell
	c <- struct{}{}
	c <- struct{}{} // there is room again once the first was taken
	cancel()
	require.ErrorIs(t, <-done, context.Canceled)
}

func TestPlaceAndUptime(t *testing.T) {
	place, err := Place()
	require.NoError(t, err)
	assert.NotEmpty(t, place.Boot)
	assert.NotEmpty(t, place.Machine)
	again, err := Place()
	require.NoError(t, err)
	assert.Equal(t, place, again)
	assert.Positive(t, Uptime())
}
