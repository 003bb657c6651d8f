package engine_test

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mcplc/mcplc/engine"
	"github.com/mcplc/mcplc/events"
	"github.com/mcplc/mcplc/internal/test/fixture"
	"github.com/mcplc/mcplc/internal/test/fixture/owner"
	"github.com/mcplc/mcplc/internal/test/logtest"
)

func TestMain(m *testing.M) {
	fixture.Main()
	owner.Main()
	goleak.VerifyTestMain(m)
}

// forever is a grace or a pause that no test sits out.
const forever = time.Hour

// rig is an engine on a state directory of its own.
type rig struct {
	*engine.Engine
	t   *testing.T
	dir string
}

func newRig(t *testing.T, opts engine.Options) *rig {
	t.Helper()
	if opts.Dir == "" {
		opts.Dir = filepath.Join(t.TempDir(), "state")
	}
	if opts.Grace == 0 {
		opts.Grace = 200 * time.Millisecond
	}
	eng, err := engine.Open(t.Context(), opts)
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = eng.Close() // tests that care have looked
		logtest.Verify(t, opts.Dir)
	})
	return &rig{eng, t, opts.Dir}
}

// server is a running fixture, with its tree set up.
type server struct {
	*engine.Server
	*fixture.Tree
	client *fixture.Client
}

func (r *rig) spec(spec engine.Spec, shape fixture.Shape, opts ...fixture.Option) (engine.Spec, *fixture.Tree) {
	tree := fixture.NewTree(r.t)
	spec.Command, spec.Args = tree.Command(shape, opts...)
	if spec.Name == "" {
		spec.Name = string(shape)
	}
	return spec, tree
}

func (r *rig) spawn(spec engine.Spec, shape fixture.Shape, opts ...fixture.Option) server {
	r.t.Helper()
	spec, tree := r.spec(spec, shape, opts...)
	srv, err := r.Spawn(r.t.Context(), spec)
	require.NoError(r.t, err)
	tree.Await(shape.Size())
	return server{srv, tree, fixture.NewClient(srv.Stdin(), srv.Stdout())}
}

// events returns the log's events of one kind.
func (r *rig) events(kind events.Kind) []events.Event {
	return slices.DeleteFunc(logtest.Events(r.t, r.dir), func(e events.Event) bool { return e.Kind != kind })
}

// story returns the kinds of an instance's events, but for the samples.
func (r *rig) story(id events.InstanceID) (kinds []events.Kind) {
	for _, e := range logtest.Events(r.t, r.dir) {
		if e.Instance == id && e.Kind != events.DescendantsSeen && e.Kind != events.UsageSeen {
			kinds = append(kinds, e.Kind)
		}
	}
	return kinds
}
