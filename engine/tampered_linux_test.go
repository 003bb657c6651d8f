package engine

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/logtest"
	"github.com/mcplc/mcplc/platform"
	"github.com/mcplc/mcplc/projector"
	"github.com/mcplc/mcplc/store"
)

// tampered is the real machine, seen through another process table.
type tampered struct {
	system
	processes platform.Table
}

func (s tampered) table() platform.Table { return s.processes }

func openOn(t *testing.T, table platform.Table) *Engine {
	opts, err := Options{Dir: t.TempDir(), Grace: 50 * time.Millisecond, NoCgroup: true, LockTimeout: 200 * time.Millisecond}.withDefaults()
	require.NoError(t, err)
	machine, err := newLocal(opts.Dir)
	require.NoError(t, err)
	eng, err := open(t.Context(), opts, tampered{machine, table}, func(l *projector.Ledgers, o store.Options) (journal, error) {
		return store.Open(opts.Dir, l, o)
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = eng.Close() // tests that care have looked
		logtest.Verify(t, opts.Dir)
	})
	return eng
}

// powerless may send no signal while denied is set.
type powerless struct {
	platform.Table
	denied *atomic.Bool
}

type powerlessHandle struct{ platform.Handle }

func (powerless) KillGroup(int) error { return errors.ErrUnsupported }

func (p powerless) Pin(pid int) (platform.Handle, error) {
	h, err := p.Table.Pin(pid)
	if err == nil && p.denied.Load() {
		h = powerlessHandle{h}
	}
	return h, err
}

func (powerlessHandle) Signal(events.Signal) error { return platform.ErrDenied }

// lockLog holds the log's lock until the returned function is called.
func lockLog(t *testing.T, dir string) (unlock func()) {
	log, err := store.Open(dir, new(projector.Ledgers), store.Options{LockTimeout: fixture.Patience})
	require.NoError(t, err)
	held := make(chan struct{})
	holding, release := context.WithCancel(t.Context())
	log.Post(func(store.Emit) {
		close(held)
		<-holding.Done()
	})
	<-held
	return func() {
		release()
		require.NoError(t, log.Close())
	}
}

// strand fails to stop a server whose daemon is born when no sample of it can be recorded.
// It leaves the log locked, and signals allowed again.
func strand(t *testing.T) (srv *Server, tree *fixture.Tree, unlock func()) {
	denied := new(atomic.Bool)
	eng := openOn(t, powerless{platform.Local(), denied})
	tree = fixture.NewTree(t)
	command, args := tree.Command(fixture.Daemon)
	srv, err := eng.Spawn(t.Context(), Spec{Name: "x", Command: "sh", Args: append([]string{"-c", `read go; exec "$@"`, "sh", command}, args...)})
	require.NoError(t, err)

	unlock = lockLog(t, eng.opts.Dir)
	_, err = srv.Stdin().Write([]byte("\n"))
	require.NoError(t, err)
	tree.Await(2)
	denied.Store(true)
	require.ErrorIs(t, srv.Stop(t.Context()), ErrSurvivors)
	denied.Store(false)
	return srv, tree, unlock
}

func TestAKeeperStaysUntilItsSurvivorsAreOnRecord(t *testing.T) {
	t.Parallel()
	srv, tree, unlock := strand(t)
	keeper, err := platform.Reread(platform.Local(), srv.cleanup.Keeper)
	require.NoError(t, err, "the only proof of the daemon is gone")
	require.False(t, keeper.Ended)

	unlock()
	patience, cancel := context.WithTimeout(t.Context(), fixture.Patience)
	defer cancel()
	require.NoError(t, platform.Await(patience, keeper.Identity))
	require.NoError(t, srv.eng.Close())
	require.Empty(t, tree.Alive())
}

func TestCloseDismissesAKeeperThatWasHeldForTheRecord(t *testing.T) {
	t.Parallel()
	srv, tree, unlock := strand(t)
	srv.eng.end() // as Close begins: nothing else will dismiss it
	unlock()
	require.True(t, fixture.Eventually(func() bool { return srv.eng.flush(t.Context()) == nil }))
	require.NoError(t, srv.eng.Close())
	require.Empty(t, tree.Alive())
	for _, e := range logtest.Events(t, srv.eng.opts.Dir) {
		require.False(t, e.Kind == events.KillSent && e.PID == srv.cleanup.Keeper.PID, "the keeper was killed, not stdinClosed")
	}
}

func TestCloseNamesSurvivorsThatItCannotRecord(t *testing.T) {
	t.Parallel()
	srv, _, unlock := strand(t)
	defer srv.release()
	defer unlock()
	require.ErrorIs(t, srv.eng.Close(), ErrSurvivors)
}

// counted counts the scans of all the machine's processes.
type counted struct {
	platform.Table
	scans *atomic.Int64
}

func (c counted) Scan() (*platform.Census, error) {
	c.scans.Add(1)
	return c.Table.Scan()
}

// The catalogue asks twice a second after each start.
func TestProcessesListsTheTreeWithoutAScan(t *testing.T) {
	t.Parallel()
	table := counted{platform.Local(), new(atomic.Int64)}
	tree := fixture.NewTree(t)
	command, args := tree.Command(fixture.Daemon)
	srv, err := openOn(t, table).Spawn(t.Context(), Spec{Name: "x", Command: command, Args: args})
	require.NoError(t, err)
	require.NoError(t, fixture.NewClient(srv.Stdin(), srv.Stdout()).Initialize())

	before := table.scans.Load()
	require.True(t, fixture.Eventually(func() bool {
		processes, err := srv.Processes()
		require.NoError(t, err)
		return len(processes) == fixture.Daemon.Size()
	}))
	require.Equal(t, before, table.scans.Load())
}
