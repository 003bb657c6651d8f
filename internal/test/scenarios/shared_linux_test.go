package scenarios

import (
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/rig"
	"github.com/mcplc/mcplc/internal/text"
)

// socketPath is short, as a socket's must be.
func socketPath(t *testing.T) string {
	dir, err := os.MkdirTemp("", "mcplc")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "socket")
}

// detaches returns a server that first starts a program in a session of its own.
func detaches(program, server engine.Spec) engine.Spec {
	return inShell(`setsid -f '`+program.Command+`' '`+strings.Join(program.Args, `' '`)+`' </dev/null >/dev/null 2>&1; exec "$@"`, server)
}

// sharing is a server that is a client of its own back end, which is behind a launcher.
type sharing struct {
	spec            engine.Spec
	server, backEnd *fixture.Tree
	socket          string
}

func newSharing(t *testing.T, r *rig.Rig) (s sharing) {
	s.socket = socketPath(t)
	var backEnd engine.Spec
	backEnd, s.backEnd = r.Spec(fixture.Launcher, fixture.Listen(s.socket))
	s.spec, s.server = r.Spec(fixture.Grandchild, fixture.Dial(s.socket))
	s.spec = detaches(backEnd, s.spec)
	return s
}

// use connects from outside the tree, once all of that is set up.
func (s sharing) use(t *testing.T) net.Conn {
	s.server.Await(2)
	s.backEnd.Await(2)
	conn, err := fixture.Connect(s.socket)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (s sharing) requireShared(t *testing.T, r *rig.Rig, id events.InstanceID) {
	t.Helper()
	reaped := r.Await(id, events.Reaped)
	require.True(t, reaped.Shares())
	assert.Empty(t, s.server.Alive())
	status, err := engine.Inspect(r.Context(), r.Options.Dir)
	require.NoError(t, err)
	assert.Empty(t, status.Orphans)
	require.Len(t, status.Shared, 1)
	assert.Equal(t, id, status.Shared[0].ID)
	assert.False(t, status.Shared[0].Abandoned)
	require.Len(t, s.backEnd.Alive(), 2)
}

func (s sharing) requireEnded(t *testing.T, r *rig.Rig, id events.InstanceID) events.Event {
	t.Helper()
	ended := r.Await(id, events.SharedEnded)
	assert.Empty(t, s.backEnd.Alive())
	assert.Empty(t, r.Log().Ledgers().Shared)
	assert.Empty(t, r.Log().Only(events.ReapFailed))
	r.RequireSettled()
	return ended
}

func TestASharedBackEndEndsWithItsLastUser(t *testing.T) {
	t.Parallel()
	for _, ending := range []string{"closed", "killed"} {
		for held, noCgroup := range map[string]bool{"keeper": true, "cgroup if any": false} {
			t.Run(ending+" with "+held, func(t *testing.T) {
				t.Parallel()
				r := rig.New(t)
				r.Options.NoCgroup = noCgroup
				s, o := newSharing(t, r), r.Owner()
				id := o.MustSpawn(s.spec).ID
				first, second := s.use(t), s.use(t)

				if ending == "closed" {
					require.NoError(t, o.Close())
				} else {
					o.Kill()
					r.Recover()
				}
				s.requireShared(t, r, id)

				// Neither a reap nor a new copy, even the only one allowed, concerns it.
				require.NoError(t, first.Close())
				warnings := warningsOf(r)
				eng := r.Open()
				next, _ := r.Spec(fixture.Polite)
				next.Name, next.Max = s.spec.Name, 1
				require.NoError(t, r.Spawn(eng, next).Stop(r.Context()))
				reaped, err := eng.Reap(r.Context(), engine.ReapOptions{})
				require.NoError(t, err)
				assert.Empty(t, reaped)
				require.NoError(t, eng.Close())
				assert.NotContains(t, warnings.String(), string(id))
				s.requireShared(t, r, id)

				require.NoError(t, second.Close())
				assert.Equal(t, events.ActorKeeper, s.requireEnded(t, r, id).Actor)
				assert.Len(t, r.Log().Only(events.RunCrashed), map[string]int{"killed": 1}[ending])
			})
		}
	}
}

func TestASharedBackEndCanStillLogToItsServersOutput(t *testing.T) {
	t.Parallel()
	for _, ending := range []string{"closed", "killed"} {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			s, o := sharing{socket: socketPath(t)}, r.Owner()
			var backEnd engine.Spec
			backEnd, s.backEnd = r.Spec(fixture.Launcher, fixture.Listen(s.socket))
			s.spec, s.server = r.Spec(fixture.Grandchild)
			s.spec = inShell(`setsid -f `+text.Command(append([]string{backEnd.Command}, backEnd.Args...)...)+` </dev/null; exec "$@"`, s.spec)
			id := o.MustSpawn(s.spec).ID
			user := s.use(t)
			if ending == "closed" {
				require.NoError(t, o.Close())
			} else {
				o.Kill()
				r.Recover()
			}
			s.requireShared(t, r, id)

			moreThanAPipeHolds := make([]byte, 2<<20)
			r.Until("the back end has logged a request and answered it", func() bool {
				conn := s.use(t)
				defer conn.Close()
				require.NoError(t, conn.SetDeadline(time.Now().Add(10*time.Second)))
				go func() { _, _ = conn.Write(moreThanAPipeHolds) }()
				_, err := io.CopyN(io.Discard, conn, int64(len(moreThanAPipeHolds)))
				return err == nil
			})
			require.NoError(t, user.Close())
			s.requireEnded(t, r, id)
		})
	}
}

func TestBackEndsThatOnlyUseEachOtherEnd(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	eng := r.Open()
	sockets := []string{socketPath(t), socketPath(t), socketPath(t)}
	var servers []*engine.Server
	var backEnds []*fixture.Tree
	for i, socket := range sockets {
		backEnd, tree := r.Spec(fixture.Deaf, fixture.Listen(socket), fixture.Dial(sockets[(i+1)%len(sockets)]))
		spec, _ := r.Spec(fixture.Polite)
		spec.Name = "server" + strconv.Itoa(i)
		servers = append(servers, r.Spawn(eng, detaches(backEnd, spec)))
		backEnds = append(backEnds, tree)
	}
	for _, tree := range backEnds {
		tree.Await(1)
	}
	user, err := fixture.Connect(sockets[0])
	require.NoError(t, err)
	defer user.Close()
	for _, srv := range servers {
		require.NoError(t, srv.Stop(r.Context()))
		reaped := r.Await(srv.ID(), events.Reaped)
		require.True(t, reaped.Shares())
	}

	// A back end that is shared later, and ends, shows that the keepers have had time to judge.
	later := newSharing(t, r)
	srv := r.Spawn(eng, later.spec)
	laterUser := later.use(t)
	require.NoError(t, srv.Stop(r.Context()))
	require.NoError(t, laterUser.Close())
	r.Await(srv.ID(), events.SharedEnded)
	for _, tree := range backEnds {
		require.Len(t, tree.Alive(), 1, "one user keeps the whole ring")
	}

	require.NoError(t, user.Close())
	for i, srv := range servers {
		r.Await(srv.ID(), events.SharedEnded)
		assert.Empty(t, backEnds[i].Alive())
	}
}

func TestAStopEndsASharedBackEndUnderItsUsers(t *testing.T) {
	t.Parallel()
	withAndWithoutKeeper(t, func(t *testing.T, r *rig.Rig) {
		s, eng := newSharing(t, r), r.Open()
		srv := r.Spawn(eng, s.spec)
		s.use(t)
		require.NoError(t, srv.Stop(r.Context()))
		s.requireShared(t, r, srv.ID())

		stopped, err := eng.StopInstances(r.Context(), srv.ID())
		require.NoError(t, err)
		require.Len(t, stopped, 1)
		assert.Equal(t, events.SIGTERM, stopped[0].Signal)
		s.requireEnded(t, r, srv.ID())
	})
}

func TestWithoutAKeeperTheNextRunEndsAnUnusedBackEnd(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	s, o := newSharing(t, r), r.Owner()
	id := o.MustSpawn(s.spec).ID
	user := s.use(t)
	r.KillWithKeeper(o, id)
	r.Recover()
	s.requireShared(t, r, id)
	r.Recover()
	s.requireShared(t, r, id)

	require.NoError(t, user.Close())
	r.Until("a reap would take it", func() bool {
		status, err := engine.Inspect(r.Context(), r.Options.Dir)
		return err == nil && status.Shared[0].Abandoned
	})
	r.Recover()
	assert.Equal(t, events.ActorRecovery, s.requireEnded(t, r, id).Actor)
}

func TestWhatIsNoSharedBackEnd(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(*testing.T, *rig.Rig) (engine.Spec, *fixture.Tree, func()){
		"one that only its own server uses": func(t *testing.T, r *rig.Rig) (engine.Spec, *fixture.Tree, func()) {
			s := newSharing(t, r)
			return s.spec, s.backEnd, func() { s.backEnd.Await(2) }
		},
		"one in use, with the defaults off": func(t *testing.T, r *rig.Rig) (engine.Spec, *fixture.Tree, func()) {
			s := newSharing(t, r)
			s.spec.NoDefaultSpare = true
			return s.spec, s.backEnd, func() { s.use(t) }
		},
		"a server with a dashboard, behind a launcher": func(t *testing.T, r *rig.Rig) (engine.Spec, *fixture.Tree, func()) {
			socket := socketPath(t)
			spec, tree := r.Spec(fixture.Launcher, fixture.Listen(socket))
			return spec, tree, func() { sharing{server: tree, backEnd: tree, socket: socket}.use(t) }
		},
		"a client of somebody else's": func(t *testing.T, r *rig.Rig) (engine.Spec, *fixture.Tree, func()) {
			socket := socketPath(t)
			display, _ := r.Spec(fixture.Deaf, fixture.Listen(socket))
			r.Start(exec.Command(display.Command, display.Args...))
			client, tree := r.Spec(fixture.Deaf, fixture.Dial(socket))
			spec, _ := r.Spec(fixture.Polite)
			return detaches(client, spec), tree, func() { tree.Await(1) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			spec, tree, await := setUp(t, r)
			srv := r.Spawn(r.Open(), spec)
			r.Greet(srv)
			await()
			require.NoError(t, srv.Stop(r.Context()))
			assert.Empty(t, tree.Alive())
			assert.Empty(t, r.Await(srv.ID(), events.Reaped).Processes)
		})
	}
}
