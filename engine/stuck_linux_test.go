package engine

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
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

// forbidding is the real machine for somebody who may signal nothing.
type forbidding struct {
	system
	tries *atomic.Int32
}

type forbiddingTable struct {
	platform.Table
	tries *atomic.Int32
}

type forbiddenHandle struct {
	platform.Handle
	tries *atomic.Int32
}

func (f forbidding) table() platform.Table  { return forbiddingTable{f.system.table(), f.tries} }
func (forbiddingTable) KillGroup(int) error { return platform.ErrDenied }

func (t forbiddingTable) Pin(pid int) (platform.Handle, error) {
	h, err := t.Table.Pin(pid)
	return forbiddenHandle{h, t.tries}, err
}

func (h forbiddenHandle) Signal(events.Signal) error {
	h.tries.Add(1)
	return platform.ErrDenied
}

// stuckSite is a state directory with one instance that its user cannot end.
type stuckSite struct {
	t        *testing.T
	dir      string
	id       events.InstanceID
	survivor fixture.Process
	tree     *fixture.Tree
	tries    atomic.Int32
	warnings bytes.Buffer
}

func newStuckSite(t *testing.T) *stuckSite {
	s := &stuckSite{t: t, dir: filepath.Join(t.TempDir(), "state"), tree: fixture.NewTree(t)}
	require.NoError(t, platform.PrivateDir(s.dir))
	eng := s.open()
	command, args := s.tree.Command(fixture.Stubborn)
	srv, err := eng.Spawn(t.Context(), Spec{Name: "stuck", Command: command, Args: args})
	require.NoError(t, err)
	s.id, s.survivor = srv.ID(), s.tree.Await(1)[0]
	require.ErrorIs(t, eng.Close(), ErrSurvivors)
	return s
}

func (s *stuckSite) open() *Engine {
	opts, err := Options{
		Dir: s.dir, Grace: 10 * time.Millisecond, NoKeeper: true, NoCgroup: true, Logger: slog.New(slog.NewTextHandler(&s.warnings, nil)),
	}.withDefaults()
	require.NoError(s.t, err)
	machine, err := newLocal(s.dir)
	require.NoError(s.t, err)
	eng, err := open(s.t.Context(), opts, forbidding{machine, &s.tries}, func(l *projector.Ledgers, o store.Options) (journal, error) {
		return store.Open(s.dir, l, o)
	})
	require.NoError(s.t, err)
	return eng
}

// triedByNextRun opens and closes an engine, and reports whether it sent any signal.
func (s *stuckSite) triedByNextRun() bool {
	s.tries.Store(0)
	require.NoError(s.t, s.open().Close())
	return s.tries.Load() > 0
}

func (s *stuckSite) story() (story []events.Event) {
	for _, e := range logtest.Events(s.t, s.dir) {
		if e.Instance == s.id {
			story = append(story, e)
		}
	}
	return story
}

func TestRetriesBackOffAndAddNothingUntilSomethingChanges(t *testing.T) {
	t.Parallel()
	s := newStuckSite(t)
	before := s.story()
	s.warnings.Reset()

	require.True(t, s.triedByNextRun(), "the first retry is free")
	require.False(t, s.triedByNextRun())
	note, longAgo := stateDir{path: s.dir}.lockPath(retryNote(s.id)), time.Now().Add(-2*time.Minute)
	require.NoError(t, os.Chtimes(note, longAgo, longAgo))
	require.True(t, s.triedByNextRun())
	require.False(t, s.triedByNextRun())

	eng := s.open()
	reapings, err := eng.Reap(t.Context(), ReapOptions{})
	require.ErrorIs(t, err, ErrSurvivors, "a reap that is asked for always tries")
	require.Len(t, reapings[0].Survivors, 1)
	require.NoError(t, eng.Close())
	require.Equal(t, before, s.story())
	require.Empty(t, s.warnings.String())

	require.NoError(t, s.survivor.Signal(os.Kill))
	s.tree.AwaitGone()
	s.triedByNextRun()
	story := s.story()
	require.Equal(t, events.Reaped, story[len(story)-1].Kind, "its end is noticed without waiting for a retry")
	require.NoFileExists(t, note)
}

func TestForgettingSignalsNothing(t *testing.T) {
	t.Parallel()
	s := newStuckSite(t)
	eng, err := Open(t.Context(), Options{Dir: s.dir, Recovery: RecoverOnRequest})
	require.NoError(t, err)
	defer eng.Close()
	running, err := eng.Spawn(t.Context(), Spec{Name: "running", Command: "cat"})
	require.NoError(t, err)
	_, err = eng.Forget(t.Context(), running.ID())
	require.ErrorIs(t, err, ErrInvalid)

	reaping, err := eng.Forget(t.Context(), s.id)
	require.NoError(t, err)
	require.Equal(t, events.EvidenceUnverified, reaping.Evidence)
	reapings, err := eng.Reap(t.Context(), ReapOptions{})
	require.NoError(t, err)
	require.Empty(t, reapings)
	require.True(t, s.survivor.Alive())
	require.Empty(t, s.survivor.Signals())
	_, err = eng.Forget(t.Context(), s.id)
	require.ErrorIs(t, err, ErrInvalid)
}
